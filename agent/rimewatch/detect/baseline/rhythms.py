# cython: language_level=3, cdivision=True, wraparound=False, auto_pickle=False
# mypy: disable-error-code="valid-type, operator, index, arg-type, attr-defined"
"""Follows each host's contacts with public addresses, and tells of the few that keep a rhythm."""

import mmap
from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.detect.baseline.prefilter import address_key, host_key
from cython.cimports.rimewatch.meter.core.addresses import is_group, is_private
from cython.cimports.rimewatch.meter.core.cache import Budget, Cache, CacheEntry, afford, mix
from cython.cimports.rimewatch.meter.core.protocol import ICMP, ICMP6, SECOND, TCP, UDP
from cython.cimports.rimewatch.meter.core.rows import first_row
from cython.cimports.rimewatch.meter.layout import Sample

from rimewatch.detect.baseline.beat import Beat
from rimewatch.meter import layout

REQUEST = cython.declare(cython.int, layout.Opening.REQUEST)
BUCKETS = cython.declare(cython.int, 2048)
WAYS = cython.declare(cython.int, 4)
NEW_PER_MINUTE = cython.declare(int64_t, 200)  # for one host, so that it takes 40 minutes to turn the table over

SHORTEST_GAP_S = cython.declare(uint32_t, 15)  # longer than the time between snapshots of a flow that goes on
BREAK = cython.declare(cython.float, 6)  # a gap of this many times the usual one starts the count afresh
LASTING_S = cython.declare(uint32_t, 300)  # a contact is learned sooner and more readily than it would be reported
PERSISTENT_S = cython.declare(uint32_t, 840)  # longer than a look at a camera, or an update
AGAIN_S = cython.declare(uint32_t, 60)

BUSY_PACKETS = cython.declare(uint32_t, 1000)  # in one record of two minutes: a call, a stream or a download
BUSY_BYTES = cython.declare(uint64_t, 500_000)
PAGE_BYTES = cython.declare(uint64_t, 30_000)
PAGE_SERVERS = cython.declare(uint64_t, 4)  # turning to this many new ones ...
PAGE_TIME = cython.declare(int64_t, 3 * SECOND)  # ... within this time is the loading of a page

Series = cython.struct(began=uint32_t, last=uint32_t, gaps=cython.float, total=cython.float, squares=cython.float)
Rhythm = cython.struct(
    key=uint64_t,
    peer_hi=uint64_t,
    peer_lo=uint64_t,
    service=uint32_t,  # a digest of the host, protocol and port
    record=uint32_t,  # a digest of the last snapshot, as a stalled flow is looked at again without a packet
    connections=Series,
    sendings=Series,
    told=uint32_t,
    flows=uint16_t,  # since then
    previous=uint16_t,  # the place of the contact that its host began before this one
    opened=uint8_t,
    browsed=uint8_t,
    offered=uint8_t,  # for learning
    settled=uint8_t,
)


@cython.cfunc
@cython.exceptval(check=False)
def _beat(series: cython.pointer[Series], now: uint32_t) -> cython.bint:
    gap: cython.float = now - series.last
    if series.last and gap < SHORTEST_GAP_S:
        return False
    if not series.last or (series.gaps and gap * series.gaps > BREAK * series.total):
        series.began, series.gaps, series.total, series.squares = now, 0, 0, 0
    else:
        kept: cython.float = 1 if series.gaps < 32 else 31.0 / 32  # so that a ragged start is forgotten
        series.gaps, series.total = series.gaps * kept + 1, series.total * kept + gap
        series.squares = series.squares * kept + gap * gap
    series.last = now
    return True


@cython.cfunc
@cython.exceptval(check=False)
def _is_lasting(series: cython.pointer[Series]) -> cython.bint:
    return series.gaps >= 2 and series.last - series.began >= LASTING_S


@cython.cfunc
@cython.exceptval(check=False)
def _is_regular(series: cython.pointer[Series]) -> cython.bint:
    """Gaps drawn by chance deviate by as much as their mean, and a timer's by 0.58 of it even with full jitter.

    The fewer the gaps, the closer they must be.
    """
    if series.gaps < 3 or series.last - series.began < PERSISTENT_S:
        return False
    most: cython.float = 0.65 if series.gaps >= 12 else 0.45 if series.gaps >= 6 else 0.3 if series.gaps >= 4 else 0.15
    return series.squares * series.gaps <= (1 + most * most) * series.total * series.total


@cython.cfunc
@cython.exceptval(check=False)
def _worth(rhythm: cython.pointer[Rhythm], now: uint32_t) -> int64_t:
    """A contact is kept the longer for each time that it has come back."""
    series: cython.pointer[Series] = cython.address(rhythm.sendings)
    return series.last + cython.cast(int64_t, min(series.total, 86400)) - now


@cython.cfunc
@cython.exceptval(check=False)
def _service(host: uint64_t, proto: uint64_t, port: uint64_t) -> uint64_t:
    return mix(host, proto << 16 | port)


@cython.final
@cython.cclass
class Rhythms:
    learns = cython.declare(cython.bint, visibility="public")  # also tell of those that only last
    memory: object
    table: cython.pointer[Rhythm]
    bursts: Cache  # a host: how many contacts it has begun since `time`, and from bit 32 on the place of the latest
    shares: Budget[1024]

    def __init__(self) -> None:
        self.memory = mmap.mmap(-1, BUCKETS * WAYS * cython.sizeof(Rhythm), flags=mmap.MAP_PRIVATE)
        view: cython.uchar[::1] = self.memory
        self.table = cython.cast(cython.pointer[Rhythm], cython.address(view[0]))
        self.bursts = Cache(10)

    def read(self, snapshots: Any, beats: list) -> None:
        rows = cython.cast(cython.pointer[Sample], first_row(snapshots, cython.sizeof(Sample)))
        row = cython.declare(Sample)
        i: cython.Py_ssize_t
        for i in range(len(snapshots)):
            row = rows[i]
            is_ping: cython.bint = row.proto in (ICMP, ICMP6) and row.icmp_type in (8, 128)
            if not (is_ping or row.proto in (TCP, UDP)) or is_group(row.dst_hi, row.dst_lo, row.dst_mac):
                continue
            if is_private(row.dst_hi, row.dst_lo):
                if row.opening == REQUEST or not row.talked or is_private(row.src_hi, row.src_lo):
                    continue
                _turn_round(cython.address(row))  # it is older than the sensor, and the far end spoke first
            if row.proto == UDP and row.dst_port == 123 and _is_ntp(row.src_bytes, row.src_packets):
                continue
            if is_ping:
                row.src_port, row.dst_port = row.icmp_type, 0
            rhythm: cython.pointer[Rhythm] = self.find(cython.address(row))
            if rhythm and self.advance(rhythm, cython.address(row)):
                beats.append(self.told(rhythm, cython.address(row)))

    def settle(self, beat: Beat) -> None:
        """Tell of this contact no more."""
        place: cython.int = beat.place
        if self.table[place].key == beat.key:
            self.table[place].settled = True

    def peers_since(self, address: str, proto: int, port: int, time: int64_t) -> list[str]:
        """The public addresses to which a host has sent on this port since then."""
        service: uint32_t = _service(address_key(address), proto, port) >> 32
        peers: list = []
        i: cython.int
        for i in range(BUCKETS * WAYS):
            if self.table[i].service == service and self.table[i].sendings.last >= _seconds(time):
                peers.append(layout.address(self.table[i].peer_hi, self.table[i].peer_lo))
        return peers

    @cython.cfunc
    @cython.exceptval(check=False)
    def find(self, row: cython.pointer[Sample]) -> cython.pointer[Rhythm]:
        host: uint64_t = host_key(row.src_hi, row.src_lo)
        service: uint64_t = _service(host, row.proto, row.dst_port)
        key: uint64_t = mix(mix(mix(service, row.dst_hi), row.dst_lo), row.src_mac)
        bucket: cython.pointer[Rhythm] = self.table + WAYS * (key >> 32 & (BUCKETS - 1))
        least: cython.pointer[Rhythm] = bucket
        way: cython.int
        for way in range(WAYS):
            if bucket[way].key == key:
                return bucket + way
            if _worth(bucket + way, _seconds(row.time)) < _worth(least, _seconds(row.time)):
                least = bucket + way
        if not afford(cython.address(self.shares[mix(host, row.src_mac) >> 54]), row.time // 60, NEW_PER_MINUTE):
            return cython.NULL
        memset(least, 0, cython.sizeof(Rhythm))
        least.key, least.service, least.peer_hi, least.peer_lo = key, service >> 32, row.dst_hi, row.dst_lo
        if row.opening == REQUEST and row.dst_port in (80, 443):
            self.note_burst(host, least, row.time)
        return least

    @cython.cfunc
    @cython.exceptval(check=False)
    def note_burst(self, host: uint64_t, rhythm: cython.pointer[Rhythm], time: int64_t) -> cython.void:
        burst: cython.pointer[CacheEntry] = self.bursts.slot(host)
        count: uint64_t = 1
        if self.bursts.holds(host, time - PAGE_TIME):
            count, rhythm.previous, time = (burst.value & 0xFFFF) + 1, burst.value >> 32, burst.time
        self.bursts.put(host, cython.cast(uint64_t, rhythm - self.table) << 32 | count, time)
        for _ in range(PAGE_SERVERS if count == PAGE_SERVERS else count > PAGE_SERVERS):
            rhythm.browsed = True
            rhythm = self.table + rhythm.previous

    @cython.cfunc
    @cython.exceptval(check=False)
    def advance(self, rhythm: cython.pointer[Rhythm], row: cython.pointer[Sample]) -> cython.bint:
        """Take in a snapshot, and tell whether there is now something to say."""
        now: uint32_t = _seconds(row.time)
        record: uint32_t = mix(mix(row.flow, row.start), row.src_packets) >> 32
        if record == rhythm.record:
            return False
        begins: cython.bint = row.first and row.opening == REQUEST
        rhythm.record, rhythm.opened = record, rhythm.opened or begins
        rhythm.flows += begins and rhythm.flows < 0xFFFF
        rhythm.browsed |= row.dst_bytes > PAGE_BYTES
        fresh: cython.bint = _beat(cython.address(rhythm.sendings), now)
        fresh |= begins and row.proto in (TCP, UDP) and _beat(cython.address(rhythm.connections), now)
        if row.src_packets + row.dst_packets > BUSY_PACKETS or row.src_bytes + row.dst_bytes > BUSY_BYTES:
            rhythm.sendings.began = rhythm.sendings.last  # connections on a timer are a rhythm whatever they carry
        if rhythm.settled or not fresh or now - rhythm.told < AGAIN_S:
            return False
        if _is_regular(cython.address(rhythm.connections)) or _is_regular(cython.address(rhythm.sendings)):
            return True
        lasts: cython.bint = _is_lasting(cython.address(rhythm.connections)) or _is_lasting(
            cython.address(rhythm.sendings)
        )
        return self.learns and lasts and not rhythm.offered

    @cython.cfunc
    def told(self, rhythm: cython.pointer[Rhythm], row: cython.pointer[Sample]) -> object:
        reconnects: cython.bint = _is_regular(cython.address(rhythm.connections))
        series: cython.pointer[Series] = cython.address(rhythm.sendings)
        if reconnects or not series.gaps:
            series = cython.address(rhythm.connections)
        beat = Beat(
            time=row.time,
            stamp=row.stamp,
            segment=row.segment,
            src=layout.address(row.src_hi, row.src_lo),
            dst=layout.address(row.dst_hi, row.dst_lo),
            src_mac=row.src_mac,
            dst_mac=row.dst_mac,
            proto=row.proto,
            src_port=row.src_port,
            dst_port=row.dst_port,
            talked=bool(row.talked),
            flows=rhythm.flows,
            period_s=series.total / max(series.gaps, 1),
            lasted_s=series.last - series.began,
            regular=reconnects or _is_regular(series),
            reconnects=reconnects,
            opened=bool(rhythm.opened),
            browsed=bool(rhythm.browsed),
            key=rhythm.key,
            place=rhythm - self.table,
        )
        rhythm.offered, rhythm.told = True, _seconds(row.time)
        rhythm.flows = 0 if beat.regular else rhythm.flows
        return beat


@cython.cfunc
@cython.exceptval(check=False)
def _is_ntp(octets: uint64_t, packets: uint64_t) -> cython.bint:
    """Its 48 bytes, with or without a key's digest, or the longer extension fields of NTS."""
    size: uint64_t = octets // max(packets, 1)
    return size in (0, 48, 68, 72) or (size >= 188 and size % 4 == 0)


@cython.cfunc
@cython.exceptval(check=False)
def _seconds(time: int64_t) -> uint32_t:
    return cython.cast(uint32_t, time // SECOND)


@cython.cfunc
@cython.exceptval(check=False)
def _turn_round(row: cython.pointer[Sample]) -> cython.void:
    row.src_hi, row.src_lo, row.dst_hi, row.dst_lo = row.dst_hi, row.dst_lo, row.src_hi, row.src_lo
    row.src_mac, row.dst_mac, row.src_port, row.dst_port = row.dst_mac, row.src_mac, row.dst_port, row.src_port
    row.src_bytes, row.dst_bytes = row.dst_bytes, row.src_bytes
    row.src_packets, row.dst_packets = row.dst_packets, row.src_packets
