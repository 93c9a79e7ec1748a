# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""The names by which TLS and HTTP clients call their servers.

They are all that is left to go by where DNS is encrypted, or where a program is given its servers' addresses.
Such a name is only the client's claim, so it never replaces one from DNS, and a private address gets none.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.app.names.resolved_addresses import Named
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.app.web.greeting import server_name
from cython.cimports.rimewatch.meter.core.addresses import is_private
from cython.cimports.rimewatch.meter.core.cache import mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, label, u8, until

from rimewatch.meter.app.names.dns import Resolved
from rimewatch.meter.layout import address

REFRESH = cython.declare(int64_t, 600 * SECOND)
LONGEST_NAME = cython.declare(cython.int, 253)


@cython.cfunc
def text_of(name: Span) -> str:
    labels: list = []
    while name.size:
        labels.append(label(until(name, b".")))
        name = after(name, until(name, b".").size + 1)
    return ".".join(labels)


@cython.final
@cython.cclass
class ServerNames(Parser):
    opens_with = {0: b"\x16gphc"}
    emits = (Resolved,)

    named = cython.declare(Named, visibility="public")  # the flow table shares DNS's
    repeats: Repeats

    def __init__(self) -> None:
        self.named, self.repeats = Named(), Repeats(per_second=100)  # as for names from DNS

    def counters(self) -> dict[str, int]:
        return {"server_names_shed": self.repeats.shed}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        """The name is read here, so that an HTTP flow can go on to its own parser. Only TLS is claimed."""
        packet = message.packet
        if not message.from_client or message.session.looks != 1:
            return False
        hi: uint64_t = packet.dst_hi
        lo: uint64_t = packet.dst_lo
        if not (is_private(hi, lo) or self.named.by_dns(hi, lo, packet.time)):
            name: Span = server_name(message.data)
            if 0 < name.size <= LONGEST_NAME:
                self.named.add_claimed(hi, lo, packet.time)
                server: uint64_t = mix(mix(1, hi), lo)
                if self.wanted and self.repeats.is_news(packet, server, REFRESH):
                    self.emit(message, Resolved, (text_of(name), address(hi, lo), True))
        return be16(message.data, 0) == 0x1603 and u8(message.data, 5) == 1  # a handshake record, and a client's hello

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        message.session.done = True
        return 0
