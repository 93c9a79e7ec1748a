# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""DHCPv6: that a client looks for a server, and the resolvers that a server hands out."""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.rimewatch.meter.app.link.harmless import harmless_dhcp6
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.app.statements import is_unsaid, text_of
from cython.cimports.rimewatch.meter.core.protocol import SECOND, UDP
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, copy, digest, first, has, part, u8

from rimewatch.meter.app.names.local_names import addresses_in
from rimewatch.meter.app.statements import Statement
from rimewatch.meter.layout import AppEvent

CLIENT_PORT = cython.declare(cython.int, 546)
SERVER_PORT = cython.declare(cython.int, 547)
REFRESH = cython.declare(int64_t, 600 * SECOND)
ROUND = cython.declare(int64_t, 10 * SECOND)
SOLICIT = cython.declare(cython.int, 1)
ADVERTISE = cython.declare(cython.int, 2)
REPLY = cython.declare(cython.int, 7)
LEASES = cython.declare(cython.int, 3)  # IA_NA, whose own options follow 12 bytes
ADDRESS = cython.declare(cython.int, 5)
VENDOR_CLASS = cython.declare(cython.int, 16)  # whose text follows 6 bytes
RESOLVERS = cython.declare(cython.int, 23)


class Solicit(AppEvent):
    pass


class Offer6(AppEvent):
    resolvers: tuple[str, ...]
    leases_link_local: bool


@cython.cfunc
@cython.exceptval(check=False)
def option(rest: Span, code: cython.int) -> Span:
    while has(rest, 4, be16(rest, 2)):
        if be16(rest, 0) == code:
            return part(rest, 4, be16(rest, 2))
        rest = after(rest, 4 + be16(rest, 2))
    return first(rest, 0)


@cython.final
@cython.cclass
class Dhcp6(Parser):
    protocols = (UDP,)
    opens_with = {0: b""}
    usual_ports = (CLIENT_PORT, SERVER_PORT)
    emits = (Solicit, Offer6, Statement)

    requests: Repeats
    offers: Repeats

    def __init__(self) -> None:
        self.requests, self.offers = Repeats(), Repeats()

    def counters(self) -> dict[str, int]:
        return {"dhcp6_events_shed": self.requests.shed + self.offers.shed}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.packet.src_hi != 0 and message.packet.dst_port in (CLIENT_PORT, SERVER_PORT)

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        return harmless_dhcp6(message.data)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        kind: cython.int = u8(message.data, 0) if self.wanted else 0
        vendor: Span = after(option(after(message.data, 4), VENDOR_CLASS), 6)
        is_client: cython.bint = kind and message.packet.src_port == CLIENT_PORT
        if is_client and vendor.size and is_unsaid(self.requests, message, digest(0, vendor)):
            self.emit(message, Statement, ("DHCP", text_of(vendor)))
        if kind == SOLICIT and self.requests.is_news(message.packet, 0, REFRESH):
            self.emit(message, Solicit, ())
        elif kind in (ADVERTISE, REPLY):
            resolvers: Span = option(after(message.data, 4), RESOLVERS)
            if self.offers.is_news(message.packet, digest(0, resolvers), ROUND):
                leased: Span = option(after(option(after(message.data, 4), LEASES), 12), ADDRESS)
                self.emit(message, Offer6, (tuple(addresses_in(copy(resolvers), 16)), be16(leased, 0) == 0xFE80))
        return 0
