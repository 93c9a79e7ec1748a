# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""IPv6 neighbour discovery (RFC 4861): routers' advertisements, and addresses that two MACs claim."""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.link.harmless import harmless_ndp
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.protocol import ICMP6, SECOND
from cython.cimports.rimewatch.meter.core.span import Span, after, be32, be48, be64, copy, digest, first, has, part, u8
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.app.names.local_names import address_text, addresses_in
from rimewatch.meter.layout import AppEvent, address

ROUTER_ADVERTISEMENT = cython.declare(cython.int, 134)
NEIGHBOUR_SOLICITATION = cython.declare(cython.int, 135)
NEIGHBOUR_ADVERTISEMENT = cython.declare(cython.int, 136)
SOURCE_MAC = cython.declare(cython.int, 1)
TARGET_MAC = cython.declare(cython.int, 2)
PREFIX = cython.declare(cython.int, 3)
ROUTE = cython.declare(cython.int, 24)
RESOLVERS = cython.declare(cython.int, 25)
SOLICITED = cython.declare(uint32_t, 1 << 30)
OVERRIDE = cython.declare(uint32_t, 1 << 29)
MOST = cython.declare(cython.int, 8)  # prefixes and resolvers of one advertisement
ROUND = cython.declare(int64_t, SECOND // 2)
PATIENCE = cython.declare(int64_t, 5 * SECOND)  # a later advertisement is no answer
MEMORY = cython.declare(int64_t, 600 * SECOND)
HOLDER = cython.declare(cython.int, 1)  # topics in the cache
DISPUTE = cython.declare(cython.int, 2)
QUESTION = cython.declare(cython.int, 3)
ASKER = cython.declare(cython.int, 4)


class RouterAdvert(AppEvent):
    lifetime_s: int  # as a way to everywhere; 0 if it is none, as a Thread border router is not
    preference: int  # -1, 0 or 1
    prefixes: tuple[str, ...]
    resolvers: tuple[str, ...]


class NeighbourClaim(AppEvent):
    """Given only for an address that has lately changed hands, or that is pushed on a host that did not ask."""

    address: str
    mac: int
    before: int  # the MAC that claimed it last, or 0
    pushed: bool


@cython.cfunc
@cython.exceptval(check=False)
def whole_option(options: Span) -> Span:
    size: cython.int = 8 * u8(options, 1)
    return first(options, size if has(options, 0, size) else 0)


@cython.cfunc
@cython.exceptval(check=False)
def mac_in(options: Span, kind: cython.int) -> uint64_t:
    while whole_option(options).size:
        if u8(options, 0) == kind:
            return be48(options, 2)
        options = after(options, whole_option(options).size)
    return 0


@cython.cfunc
@cython.exceptval(check=False)
def key_of(topic: uint64_t, segment: uint64_t, hi: uint64_t, lo: uint64_t) -> uint64_t:
    return mix(mix(segment << 8 | topic, hi), lo)


@cython.cfunc
@cython.exceptval(check=False)
def preference_in(flags: cython.int) -> cython.int:
    return 1 if flags >> 3 & 3 == 1 else -1 if flags >> 3 & 3 == 3 else 0


@cython.final
@cython.cclass
class Ndp(Parser):
    protocols = (ICMP6,)
    emits = (RouterAdvert, NeighbourClaim)

    recent: Cache
    adverts: Repeats
    claims: Repeats

    def __init__(self) -> None:
        self.recent, self.adverts, self.claims = Cache(13), Repeats(), Repeats()

    def counters(self) -> dict[str, int]:
        return {"ndp_events_shed": self.adverts.shed + self.claims.shed}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return self.wanted and ROUTER_ADVERTISEMENT <= message.packet.icmp_type <= NEIGHBOUR_ADVERTISEMENT

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        return harmless_ndp(message.data, 8 if message.packet.icmp_type == ROUTER_ADVERTISEMENT else 16)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        """The four bytes after the checksum are in the packet's `seq`, and the data begins after them."""
        packet: cython.pointer[Packet] = message.packet
        data: Span = message.data
        if packet.icmp_type == ROUTER_ADVERTISEMENT:
            is_valid: cython.bint = (
                packet.src_hi >> 54 == 0x3FA and data.size == message.length
            )  # link-local, and whole
            return self.read_advert(message) if is_valid else 0
        if not has(data, 0, 16):
            return 0
        question: uint64_t = key_of(QUESTION, 0, be64(data, 0), be64(data, 8))
        mac: uint64_t
        if packet.icmp_type == NEIGHBOUR_SOLICITATION:
            self.recent.put(mix(question, packet.src_lo), 0, packet.time)
            self.recent.put(key_of(ASKER, 0, 0, packet.src_mac), 0, packet.time)
            mac = mac_in(after(data, 16), SOURCE_MAC)
            return self.claim(message, packet.src_hi, packet.src_lo, mac, False) if packet.src_hi and mac else 0
        mac = mac_in(after(data, 16), TARGET_MAC)
        # Without a MAC it only confirms that the sender can be reached. Proxies and anycast hosts do not override.
        if not mac or not packet.seq & OVERRIDE:
            return 0
        unasked: cython.bint = not packet.seq & SOLICITED or (
            self.recent.holds(key_of(ASKER, 0, 0, packet.dst_mac), packet.time - MEMORY)
            and not self.recent.holds(mix(question, packet.dst_lo), packet.time - PATIENCE)
        )
        return self.claim(message, be64(data, 0), be64(data, 8), mac, unasked and packet.dst_hi >> 56 != 0xFF)

    @cython.cfunc
    def claim(
        self, message: cython.pointer[Message], hi: uint64_t, lo: uint64_t, mac: uint64_t, pushed: cython.bint
    ) -> cython.int:
        packet: cython.pointer[Packet] = message.packet
        key: uint64_t = key_of(HOLDER, packet.segment, hi, lo)
        dispute: uint64_t = key_of(DISPUTE, packet.segment, hi, lo)
        holder: cython.pointer[CacheEntry] = self.recent.slot(key)
        before: uint64_t = holder.value if holder.key == key else 0
        self.recent.put(key, mac, packet.time)
        if before and before != mac:
            self.recent.put(dispute, 0, packet.time)
        telling: cython.bint = pushed or self.recent.holds(dispute, packet.time - MEMORY)
        if telling and self.claims.is_news(packet, mix(key, mac + pushed), ROUND):
            self.emit(message, NeighbourClaim, (address(hi, lo), mac, before, pushed))
        return 0

    @cython.cfunc
    def read_advert(self, message: cython.pointer[Message]) -> cython.int:
        packet: cython.pointer[Packet] = message.packet
        options: Span = after(message.data, 8)
        if not self.adverts.is_news(packet, digest(packet.seq, options), ROUND):
            return 0
        lifetime_s: uint32_t = packet.seq & 0xFFFF
        preference: cython.int = preference_in(packet.seq >> 16) if lifetime_s else -1
        prefixes: list = []
        resolvers: list = []
        while whole_option(options).size:
            option: Span = whole_option(options)
            if u8(option, 0) == PREFIX and option.size == 32 and be32(option, 4) and len(prefixes) < MOST:
                prefixes.append(address_text(copy(part(option, 16, 16))))
            elif u8(option, 0) == RESOLVERS and be32(option, 4) and len(resolvers) < MOST:
                resolvers.extend(addresses_in(copy(after(option, 8)), 16))
            elif u8(option, 0) == ROUTE and u8(option, 2) <= 3 and be32(option, 4):  # ::/0 or 2000::/3 is everywhere
                lifetime_s = max(lifetime_s, be32(option, 4))
                preference = max(preference, preference_in(u8(option, 3)))
            options = after(options, option.size)
        return self.emit(message, RouterAdvert, (lifetime_s, preference, tuple(prefixes), tuple(resolvers)))
