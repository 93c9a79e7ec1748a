# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="valid-type, index, operator, arg-type, attr-defined"
"""Watches which MAC sends from which address, and tells Python only what is new.

Hosts outside the site count as their router, so the internet costs nothing. Each degree of proof has its own budget,
and each MAC a share of it, so forged senders cannot keep real ones from being told.
"""

import mmap
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.rimewatch.meter.core.addresses import is_host, is_link_local, is_private, same_campus, subnet_of
from cython.cimports.rimewatch.meter.core.bits import fetch
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.protocol import ARP, ICMP6, SECOND, TCP
from cython.cimports.rimewatch.meter.core.rows import first_row
from cython.cimports.rimewatch.meter.layout import Packet, Sample

from rimewatch.meter.layout import address


class Reach(IntEnum):
    """What a packet says about where its source address is."""

    FAR = 0  # nothing: the address is public, or there is none
    UNROUTED = 1  # public like its peer's, but its TTL is whole
    INSIDE = 2  # private, or in the same public /16 as its peer; perhaps behind a router
    NEAR = 3  # in its peer's subnet, or sent to all on the link
    VOUCHED = 4  # claimed in ARP or neighbour discovery, or link-local


class Proof(IntEnum):
    LONE = 1  # one packet, as any forged sender has
    REPEATED = 2
    TALKED = 3  # it held a real exchange, or has long been sending datagrams


FAR = cython.declare(cython.int, Reach.FAR)
UNROUTED = cython.declare(cython.int, Reach.UNROUTED)
INSIDE = cython.declare(cython.int, Reach.INSIDE)
NEAR = cython.declare(cython.int, Reach.NEAR)
VOUCHED = cython.declare(cython.int, Reach.VOUCHED)
LONE = cython.declare(cython.int, Proof.LONE)
REPEATED = cython.declare(cython.int, Proof.REPEATED)
TALKED = cython.declare(cython.int, Proof.TALKED)
SERVES = cython.declare(cython.int, 0)  # the budget for roles, beside those for each `Proof`

BITS = cython.declare(cython.int, 14)
WAYS = cython.declare(cython.int, 4)  # places that a key may have
AHEAD = cython.declare(cython.Py_ssize_t, 8)  # packets, whose senders are being fetched from memory
REFRESH_S = cython.declare(int64_t, 3600)  # a known sender is told again this often
LONG_S = cython.declare(int64_t, 10)
BURST = cython.declare(int64_t, 4096)  # a whole site may show itself at once, and after that ...
PER_SECOND = cython.declare(int64_t, 20)
MAC_BURST = cython.declare(int64_t, 512)  # of which one MAC gets this much, and one more a second
LONE_MAC_BURST = cython.declare(int64_t, 16)
LINK_GROUPS = cython.declare(uint64_t, 0xFFFFE00000)  # 224.0.0.0/24
HTTPS = cython.declare(cython.int, 443)
BROWSING_NETWORKS = cython.declare(cython.int, 16)  # /16s of HTTPS servers; an appliance has a handful ...
BROWSING_WINDOW = cython.declare(int64_t, 600 * SECOND)  # ... in this time

Sender = cython.struct(
    key=uint64_t,
    time=int64_t,
    stamp=int64_t,
    due_s=uint32_t,  # when it is told again
    reach=uint8_t,
    proof=uint8_t,
)
Source = cython.struct(key=uint64_t, reach=cython.int)  # of a packet
End = cython.struct(time=int64_t, stamp=int64_t, segment=uint64_t, mac=uint64_t, hi=uint64_t, lo=uint64_t)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def reach_between(hi: uint64_t, lo: uint64_t, peer_hi: uint64_t, peer_lo: uint64_t) -> cython.int:
    if not is_host(hi, lo):
        return FAR
    if subnet_of(hi, lo) == subnet_of(peer_hi, peer_lo):
        return NEAR
    return INSIDE if same_campus(hi, lo, peer_hi, peer_lo) or is_private(hi, lo) else FAR


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def reach_of(packet: cython.pointer[cython.const[Packet]]) -> cython.int:
    hi: uint64_t = packet.src_hi
    lo: uint64_t = packet.src_lo
    if not is_host(hi, lo):
        return FAR
    reach: cython.int = reach_between(hi, lo, packet.dst_hi, packet.dst_lo)
    if packet.proto == ARP:  # a proxy answers for the whole internet, but asks only in its own name
        return VOUCHED if reach != FAR or packet.icmp_type == 1 else FAR
    if is_link_local(hi, lo) or (packet.proto == ICMP6 and 133 <= packet.icmp_type <= 136):
        return VOUCHED
    if packet.dst_mac >> 40 == 0xFF or packet.dst_hi >> 48 == 0xFF02 or packet.dst_lo >> 8 == LINK_GROUPS:
        return NEAR
    is_whole: cython.bint = packet.ttl in (64, 128, 255) or (hi != 0 and packet.ttl == 254)  # as hotspots advise
    if reach == FAR and is_whole and not is_private(packet.dst_hi, packet.dst_lo):
        return UNROUTED
    return reach


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def key_of(segment: uint64_t, mac: uint64_t, hi: uint64_t, lo: uint64_t) -> uint64_t:
    return mix(mix(mix(segment + 1, hi), mac), lo)


@cython.cfunc
def key_at(keys: bytes, at: cython.Py_ssize_t) -> uint64_t:
    key: uint64_t = 0
    memcpy(cython.address(key), cython.cast(cython.p_char, keys) + at, 8)
    return key


@cython.cfunc
def address_of(end: cython.pointer[End]) -> str:
    return address(end.hi, end.lo) if end.hi or cython.cast(uint32_t, end.lo) else ""


@cython.cfunc
@cython.exceptval(check=False)
def spend(paid_until: cython.pointer[int64_t], now: int64_t, cost: int64_t, burst: int64_t) -> cython.bint:
    """A token bucket, kept as the time at which it will be full again."""
    until: int64_t = max(paid_until[0], now) + cost
    if until - now > burst * cost:
        return False
    paid_until[0] = until
    return True


@cython.final
@cython.cclass
class Senders:
    """Tells the directory of sightings, services and browsing in mid-loop, when `latest` is as of that packet."""

    memory: object
    entries: cython.pointer[Sender]
    recent: Cache  # each MAC's budgets, services told, and browsing
    budgets: int64_t[4]
    served_ports: uint8_t[8192]
    listener: object
    sighted: object
    next_event: int64_t
    shed = cython.declare(int64_t, visibility="readonly")

    def __init__(self, served_ports: Iterable[int]) -> None:
        self.memory = mmap.mmap(-1, cython.sizeof(Sender) << BITS, flags=mmap.MAP_PRIVATE)
        view: cython.uchar[::1] = self.memory
        self.entries = cython.cast(cython.pointer[Sender], cython.address(view[0]))
        self.recent = Cache(13)
        for port in served_ports:
            self.served_ports[port >> 3] |= 1 << (port & 7)

    def read(self, packets: Any, snapshots: Any, listener: Any, next_event: int64_t) -> None:
        """Take a step's packets and snapshots in order of time, and let the listener `catch_up` on its events."""
        sent = cython.cast(cython.pointer[Packet], first_row(packets, cython.sizeof(Packet)))
        looks = cython.cast(cython.pointer[Sample], first_row(snapshots, cython.sizeof(Sample)))
        packet_count: cython.Py_ssize_t = len(packets)
        look_count: cython.Py_ssize_t = len(snapshots)
        look: cython.Py_ssize_t = 0
        i: cython.Py_ssize_t
        self.listener, self.sighted, self.next_event = listener, listener.identities.sighted, next_event
        sources = cython.declare(Source[8])
        for i in range(min(AHEAD, packet_count)):
            sources[i] = self.approach(sent + i)
        for i in range(packet_count):
            while look < look_count and looks[look].time <= sent[i].time:
                self.take_snapshot(cython.address(looks[look]))
                look += 1
            self.take_packet(sent + i, sources[i % 8].key, sources[i % 8].reach)
            if i + AHEAD < packet_count:
                sources[i % 8] = self.approach(sent + i + AHEAD)
        for i in range(look, look_count):
            self.take_snapshot(cython.address(looks[i]))
        self.listener = self.sighted = None

    def latest(self, keys: bytes) -> tuple[int, int]:
        """The time and stamp of the last packet from any of these senders, or zeros."""
        time: int64_t = 0
        stamp: int64_t = 0
        for at in range(0, len(keys), 8):
            key: uint64_t = key_at(keys, at)
            sender: cython.pointer[Sender] = self.place(key)
            if sender.key == key and sender.time >= time:
                time, stamp = sender.time, sender.stamp
        return time, stamp

    def remind(self, keys: bytes, time: int64_t) -> None:
        """Tell of these senders again at their first packet after `time`."""
        for at in range(0, len(keys), 8):
            key: uint64_t = key_at(keys, at)
            sender: cython.pointer[Sender] = self.place(key)
            if sender.key == key:
                sender.due_s = time // SECOND

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def place(self, key: uint64_t) -> cython.pointer[Sender]:
        """The entry under `key`, or else the one to replace: a lone packet's if possible, or the oldest."""
        places: cython.pointer[Sender] = self.places(key)
        way: cython.int
        for way in range(WAYS):
            if places[way].key == key:
                return places + way
        least: cython.pointer[Sender] = places
        for way in range(1, WAYS):
            firmer: cython.int = min(places[way].proof, REPEATED) - min(least.proof, REPEATED)
            if firmer < 0 or (not firmer and places[way].time < least.time):
                least = places + way
        return least

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def places(self, key: uint64_t) -> cython.pointer[Sender]:
        return self.entries + WAYS * (key >> (66 - BITS))

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def approach(self, packet: cython.pointer[cython.const[Packet]]) -> Source:
        reach: cython.int = reach_of(packet)
        key: uint64_t = key_of(
            packet.segment, packet.src_mac, packet.src_hi * (reach != 0), packet.src_lo * (reach != 0)
        )
        fetch(self.places(key), WAYS * cython.sizeof(Sender))
        return Source(key, reach)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1)
    def take_packet(self, packet: cython.pointer[cython.const[Packet]], key: uint64_t, reach: cython.int) -> cython.int:
        sender: cython.pointer[Sender] = self.place(key)
        proof: cython.int = max(sender.proof, REPEATED)
        if sender.key != key:
            sender.key, sender.reach, sender.proof, sender.due_s, proof = key, reach, LONE, 0, LONE
        elif sender.proof == REPEATED and reach and packet.proto != TCP and packet.proto != ARP:
            told_s: int64_t = sender.due_s - REFRESH_S
            proof = TALKED if packet.time >= (told_s + LONG_S) * SECOND else REPEATED
        sender.time, sender.stamp = packet.time, packet.stamp
        if proof > sender.proof or reach > sender.reach or packet.time >= cython.cast(int64_t, sender.due_s) * SECOND:
            end: End = End(packet.time, packet.stamp, packet.segment, packet.src_mac, packet.src_hi, packet.src_lo)
            if not reach:
                end.hi = end.lo = 0
            self.tell(sender, cython.address(end), reach, proof)
        return 0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1)
    def take_snapshot(self, row: cython.pointer[cython.const[Sample]]) -> cython.int:
        if not row.talked or row.proto >= ARP or not is_host(row.dst_hi, row.dst_lo) or row.dst_mac >> 40 & 1:
            return 0
        client: End = End(row.time, row.stamp, row.segment, row.src_mac, row.src_hi, row.src_lo)
        server: End = End(row.time, row.stamp, row.segment, row.dst_mac, row.dst_hi, row.dst_lo)
        if is_host(row.src_hi, row.src_lo):
            self.talked(client, reach_between(row.src_hi, row.src_lo, row.dst_hi, row.dst_lo))
        if self.talked(server, reach_between(row.dst_hi, row.dst_lo, row.src_hi, row.src_lo)):
            if self.served_ports[row.dst_port >> 3] >> (row.dst_port & 7) & 1:
                self.serves(cython.address(server), row.proto, row.dst_port)
        elif row.dst_port == HTTPS:
            self.visits(cython.address(client), row.dst_hi >> 32 or row.dst_lo >> 16)
        return 0

    @cython.cfunc
    def talked(self, end: End, reach: cython.int) -> cython.int:
        """Note one end of a real exchange, and tell whether it may be the site's."""
        key: uint64_t = key_of(end.segment, end.mac, end.hi, end.lo)
        sender: cython.pointer[Sender] = self.place(key)
        if sender.key != key:
            if reach == FAR:
                end.hi = end.lo = 0
                key = key_of(end.segment, end.mac, 0, 0)
                sender = self.place(key)
            if sender.key != key:  # its own packets do not reach the sensor
                sender[0] = Sender(key=key, time=end.time, stamp=end.stamp, due_s=0, reach=reach, proof=LONE)
        if sender.proof < TALKED:
            self.tell(sender, cython.address(end), reach, TALKED)
        return sender.reach != FAR

    @cython.cfunc
    def tell(
        self, sender: cython.pointer[Sender], end: cython.pointer[End], reach: cython.int, proof: cython.int
    ) -> cython.int:
        if end.mac >> 40 & 1 or not (end.mac or reach) or not self.affords(end, proof):
            return 0
        sender.reach, sender.proof, sender.due_s = max(reach, sender.reach), proof, end.time // SECOND + REFRESH_S
        if self.next_event < end.time:
            self.next_event = self.listener.catch_up(end.time)
        self.sighted(end.time, sender.stamp, end.segment, end.mac, address_of(end), sender.reach, proof, sender.key)
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def affords(self, end: cython.pointer[End], budget: cython.int) -> cython.bint:
        key: uint64_t = mix(mix(1, end.mac), budget)
        share: cython.pointer[CacheEntry] = self.recent.slot(key)
        paid_until: int64_t = share.time if share.key == key else 0
        fair = spend(cython.address(paid_until), end.time, SECOND, LONE_MAC_BURST if budget == LONE else MAC_BURST)
        if fair and spend(cython.address(self.budgets[budget]), end.time, SECOND // PER_SECOND, BURST):
            share.key, share.time = key, paid_until
            return True
        self.shed += 1
        return False

    @cython.cfunc
    def serves(self, end: cython.pointer[End], proto: cython.int, port: cython.int) -> cython.int:
        key: uint64_t = mix(key_of(end.segment, end.mac, end.hi, end.lo), proto << 16 | port)
        if not self.recent.holds(key, end.time - REFRESH_S * SECOND) and self.affords(end, SERVES):
            self.recent.put(key, 0, end.time)
            self.listener.serves(end.segment, end.mac, address_of(end), proto, port)
        return 0

    @cython.cfunc
    def visits(self, end: cython.pointer[End], network: uint64_t) -> cython.int:
        """Each network of servers sets one of 64 bits."""
        key: uint64_t = mix(key_of(end.segment, end.mac, end.hi, end.lo), 0)
        visited: cython.pointer[CacheEntry] = self.recent.slot(key)
        if visited.key != key or end.time - visited.time > BROWSING_WINDOW:
            visited.key, visited.value, visited.time = key, 0, end.time
        bits: uint64_t = visited.value | cython.cast(uint64_t, 1) << (mix(mix(1, network), 0) >> 58)
        if bits != visited.value:
            visited.value = bits
            count: cython.int = 0
            while bits:
                bits, count = bits & (bits - 1), count + 1
            if count == BROWSING_NETWORKS:
                self.listener.browses(end.segment, end.mac, address_of(end))
        return 0
