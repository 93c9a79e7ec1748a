# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""DHCP: who asks for an address, what they call themselves, and what servers offer and grant."""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.link.harmless import harmless_dhcp
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.app.statements import is_unsaid, text_of
from cython.cimports.rimewatch.meter.core.cache import Cache, mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND, UDP
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    be32,
    be48,
    copy,
    digest,
    first,
    has,
    label,
    part,
    u8,
    until,
)

from rimewatch.meter.app.names.local_names import address_text, addresses_in
from rimewatch.meter.app.statements import Statement
from rimewatch.meter.layout import AppEvent

WHOLE_SITE = 2048  # clients that may start together, as after a power cut
ROUND = cython.declare(int64_t, SECOND // 2)  # repeats of a lease are passed on this far apart
REFRESH = cython.declare(int64_t, 600 * SECOND)  # and those of a name or a request this far
PATIENCE = cython.declare(int64_t, 20 * SECOND)  # from a client's search for servers to its choice of one
MAGIC_COOKIE = cython.declare(uint32_t, 0x63825363)
BOOTREQUEST = cython.declare(cython.int, 1)
ROUTERS = cython.declare(cython.int, 3)
RESOLVERS = cython.declare(cython.int, 6)
HOST_NAME = cython.declare(cython.int, 12)
REQUESTED_ADDRESS = cython.declare(cython.int, 50)
MESSAGE_TYPE = cython.declare(cython.int, 53)
SERVER_ID = cython.declare(cython.int, 54)
REQUEST_LIST = cython.declare(cython.int, 55)
VENDOR_CLASS = cython.declare(cython.int, 60)
CLIENT_ID = cython.declare(cython.int, 61)
CLIENT_FQDN = cython.declare(cython.int, 81)
CLASSLESS_ROUTES = cython.declare(cython.int, 121)  # RFC 3442; they override ROUTERS
MICROSOFT_ROUTES = cython.declare(cython.int, 249)  # the same
DISCOVER = cython.declare(cython.int, 1)
OFFER = cython.declare(cython.int, 2)
REQUEST = cython.declare(cython.int, 3)
ACK = cython.declare(cython.int, 5)
NAK = cython.declare(cython.int, 6)
WIRE_FORMAT = cython.declare(cython.int, 4)  # a flag of CLIENT_FQDN


class Lease(AppEvent):
    mac: int
    address: int  # IPv4


class HostName(AppEvent):
    mac: int
    name: str  # may be empty
    client_id: int  # a digest of its identifier; 0 if that is just its MAC


class Discover(AppEvent):
    """A client without an address asks for one."""

    mac: int
    relayed: bool


class Offer(AppEvent):
    """A server offers or grants an address, and with it the way to everything else."""

    server: str
    mac: int  # the client's
    transaction: int
    address: str
    relayed: bool
    routers: tuple[str, ...]
    resolvers: tuple[str, ...]
    next_hops: tuple[str, ...]  # of its static routes


class Refusal(AppEvent):
    """A server tells a client that it may not have the address that it asked for."""

    server: str
    mac: int  # the client's
    transaction: int
    relayed: bool


class Choice(AppEvent):
    """A client that was looking for servers tells everyone whose offer it takes."""

    server: str
    mac: int
    transaction: int
    address: str


@cython.cfunc
@cython.exceptval(check=False)
def option(data: Span, code: cython.int) -> Span:
    """The value of a whole option, or nothing."""
    rest: Span = after(data, 240 if be32(data, 236) == MAGIC_COOKIE else -1)
    while has(rest, 0, 2) and u8(rest, 0) != 255:
        if u8(rest, 0) == code and has(rest, 2, u8(rest, 1)):
            return part(rest, 2, u8(rest, 1))
        rest = after(rest, 2 + u8(rest, 1) if u8(rest, 0) else 1)
    return first(rest, 0)


@cython.cfunc
@cython.exceptval(check=False)
def client_id(data: Span) -> uint32_t:
    """Type 255 is a number for the interface, and then the DUID that all of the host's interfaces share (RFC 4361)."""
    value: Span = option(data, CLIENT_ID)
    value = after(value, 5) if u8(value, 0) == 255 else value
    return digest(0, value) if value.size >= 8 else 0


@cython.cfunc
@cython.exceptval(check=False)
def host_name(data: Span) -> Span:
    name: Span = option(data, HOST_NAME)
    if not name.size:
        full: Span = option(data, CLIENT_FQDN)
        name = part(full, 4, u8(full, 3)) if u8(full, 0) & WIRE_FORMAT else after(full, 3)
    return until(name, b".")


@cython.cfunc
def next_hops(data: Span) -> tuple:
    """Each route is a prefix length, the bytes that it covers, and a router, which is blank for the link itself."""
    routes: Span = option(data, CLASSLESS_ROUTES)
    routes = routes if routes.size else option(data, MICROSOFT_ROUTES)
    hops: dict = {}
    while routes.size:
        at: cython.Py_ssize_t = 1 + (u8(routes, 0) + 7) // 8
        if be32(routes, at):
            hops[address_text(copy(part(routes, at, 4)))] = None
        routes = after(routes, at + 4)
    return tuple(hops)


@cython.cfunc
def server_of(message: cython.pointer[Message]) -> str:
    named: Span = option(message.data, SERVER_ID)
    return address_text(copy(named) if named.size == 4 else (message.packet.src_lo & 0xFFFFFFFF).to_bytes(4))


@cython.final
@cython.cclass
class Dhcp(Parser):
    protocols = (UDP,)
    opens_with = {0: b""}
    usual_ports = (67, 68)
    emits = (Lease, HostName, Statement, Discover, Offer, Refusal, Choice)

    names: Repeats
    requests: Repeats
    offers: Repeats
    leases: Repeats
    searching: Cache  # clients, and when each last looked for servers

    def __init__(self) -> None:
        self.names, self.requests = Repeats(burst=WHOLE_SITE), Repeats(burst=WHOLE_SITE)
        self.offers, self.leases = Repeats(burst=WHOLE_SITE), Repeats(burst=WHOLE_SITE)
        self.searching = Cache(9)

    def counters(self) -> dict[str, int]:
        return {"dhcp_events_shed": self.names.shed + self.requests.shed + self.offers.shed + self.leases.shed}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.packet.src_port in (67, 68) or message.packet.dst_port in (67, 68)

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        return harmless_dhcp(message.data)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        data: Span = message.data
        kind: cython.int = u8(option(data, MESSAGE_TYPE), 0)
        if not self.wanted or u8(data, 2) != 6:  # the length of a MAC
            return 0
        if u8(data, 0) == BOOTREQUEST:
            return self.read_request(message, kind)
        if kind == NAK and self.offers.is_news(message.packet, mix(be48(data, 28), be32(data, 4)), 4 * ROUND):
            self.emit(message, Refusal, (server_of(message), be48(data, 28), be32(data, 4), be32(data, 24) != 0))
        return self.read_reply(message, kind) if kind in (OFFER, ACK) and be32(data, 16) else 0

    @cython.cfunc
    def read_request(self, message: cython.pointer[Message], kind: cython.int) -> cython.int:
        data: Span = message.data
        client: uint64_t = be48(data, 28)
        name: Span = host_name(data)
        identifier: uint32_t = client_id(data)
        if (name.size or identifier) and self.names.is_news(message.packet, mix(client, digest(0, name)), REFRESH):
            self.emit(message, HostName, (client, label(name).rstrip("_"), identifier))
        vendor: Span = option(data, VENDOR_CLASS)
        asked: Span = first(option(data, REQUEST_LIST), 32)
        if (vendor.size or asked.size) and is_unsaid(
            self.names, message, mix(client, digest(digest(0, vendor), asked))
        ):
            options = f"; options {','.join(map(str, copy(asked)))}" if asked.size else ""
            self.emit(message, Statement, ("DHCP", text_of(vendor) + options, "", client))
        if (
            kind in (DISCOVER, REQUEST)
            and not be32(data, 12)
            and self.requests.is_news(message.packet, client, REFRESH)
        ):
            self.emit(message, Discover, (client, be32(data, 24) != 0))
        if kind == DISCOVER:
            self.searching.put(mix(1, client), 0, message.packet.time)
        elif kind == REQUEST and self.searching.holds(mix(1, client), message.packet.time - PATIENCE):
            self.read_choice(message, client)
        return 0

    @cython.cfunc
    def read_choice(self, message: cython.pointer[Message], client: uint64_t) -> cython.int:
        data: Span = message.data
        server: Span = option(data, SERVER_ID)
        wanted: Span = option(data, REQUESTED_ADDRESS)
        is_on_link: cython.bint = not (be32(data, 24) or cython.cast(uint32_t, message.packet.src_lo))
        if not (is_on_link and be32(server, 0) and server.size == wanted.size == 4):
            return 0
        if self.requests.is_news(message.packet, mix(client, be32(server, 0)), PATIENCE):
            self.emit(message, Choice, (server_of(message), client, be32(data, 4), address_text(copy(wanted))))
        return 0

    @cython.cfunc
    def read_reply(self, message: cython.pointer[Message], kind: cython.int) -> cython.int:
        data: Span = message.data
        client: uint64_t = be48(data, 28)
        address: uint32_t = be32(data, 16)
        server: Span = option(data, SERVER_ID)
        routers: Span = option(data, ROUTERS)
        resolvers: Span = option(data, RESOLVERS)
        content: uint64_t = digest(digest(digest(be32(data, 4), server), routers), resolvers)
        if self.offers.is_news(message.packet, mix(client, content), 4 * ROUND):
            offered = client, be32(data, 4), address_text(copy(part(data, 16, 4))), be32(data, 24) != 0
            ways = tuple(addresses_in(copy(routers), 4)), tuple(addresses_in(copy(resolvers), 4))
            self.emit(message, Offer, (server_of(message), *offered, *ways, next_hops(data)))
        if kind == ACK and self.leases.is_news(message.packet, mix(client, address), ROUND):
            self.emit(message, Lease, (client, address))
        return 0
