# cython: language_level=3, cdivision=True
"""Count the different requests for which a web server had no page: the sign of a web scanner."""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t
from cython.cimports.rimewatch.meter.core.sketch import clear, mark
from cython.cimports.rimewatch.meter.core.table import PROBATION, Link, Slot
from cython.cimports.rimewatch.meter.core.window import add, is_empty
from cython.cimports.rimewatch.meter.flow.context import Context
from cython.cimports.rimewatch.meter.flow.entries import HOUR, Channel, Links, Visitor, entry


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_miss(status: cython.int) -> cython.bint:
    """A server that has moved to HTTPS says 301 to everything. A call to log in or to slow down is no miss."""
    return status in (301, 501) or (400 <= status < 500 and status not in (401, 407, 408, 429))


def count_response(
    links: cython.pointer[Links], context: Context, now: int64_t, status: cython.int, request: uint32_t
) -> cython.void:
    """`request` is a hash of the method and path, or 0 if it is excused. Counting starts with a client's first miss."""
    channel = cython.cast(cython.pointer[Channel], entry(links.channel))
    if is_miss(status):
        if not request:
            return
        slot: cython.pointer[Slot] = context.visitors.find(cython.address(links.key))
        if slot:
            context.visitors.establish(slot)
        else:
            slot = context.visitors.insert(cython.address(links.key), PROBATION)
        channel.visitor = Link(slot=slot, serial=slot.serial)
    elif not channel.visitor.slot:
        return
    visitor = cython.cast(cython.pointer[Visitor], entry(channel.visitor))
    if 200 <= status < 300 or status == 304:
        add(cython.address(visitor.served_1h), HOUR, now, 1)
    elif is_miss(status):
        if is_empty(cython.address(visitor.misses_1h), HOUR, now):
            clear(cython.address(visitor.missed))
        add(cython.address(visitor.misses_1h), HOUR, now, 1)
        mark(cython.address(visitor.missed), request, True)
