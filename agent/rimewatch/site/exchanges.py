# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="valid-type, index, operator, arg-type, attr-defined"
"""Counts the unicast exchanges that reach the sensor in both directions and in one, and tells whose they are."""

from collections.abc import Callable, Iterable
from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.core.addresses import is_group
from cython.cimports.rimewatch.meter.core.cache import Budget, Cache, CacheEntry, afford, mix
from cython.cimports.rimewatch.meter.core.inside import Inside
from cython.cimports.rimewatch.meter.core.protocol import ARP, LINK, SECOND, TCP, UDP
from cython.cimports.rimewatch.meter.core.rows import first_row
from cython.cimports.rimewatch.meter.layout import Packet, Sample

from rimewatch.meter.layout import address, halves

# What one look at a flow shows. The last two only count.
UNANSWERED = cython.declare(cython.int, 0)  # one side sends; the other may be unheard, or have nothing to say
HALF = cython.declare(cython.int, 1)  # TCP makes progress with a side that is not heard
WHOLE = cython.declare(cython.int, 2)
OWN_WORK = cython.declare(cython.int, 3)
OWN_UPKEEP = cython.declare(cython.int, 4)

OWN = cython.declare(cython.int, 1)  # marks on addresses and ports: this machine's ...
HELPER = cython.declare(cython.int, 2)  # ... or of a server that any sensor needs
TRUSTED = cython.declare(int64_t, 60 * SECOND)  # a host that was heard both ways is so for this long, whatever else
RETELL = cython.declare(int64_t, 600 * SECOND)
PER_SECOND = cython.declare(int64_t, 200)  # hosts told of, for each kind of look
BUSY_LOOKS = cython.declare(cython.int, 3)  # in a row and one-sided, before a connection that was whole is half

Look = cython.struct(sent=uint16_t, received=uint16_t, was_whole=uint8_t, busy_looks=uint8_t)  # packets wrap around


@cython.final
@cython.cclass
class Exchanges:
    """`tell(segment, mac, address, both_ways, proven)` returns whether it knew the host. An address may be empty."""

    inside: Inside
    tell: object
    flows: Cache  # a `Look` for each
    told: Cache  # a host and a kind of look
    whole: Cache  # a host: when it was first and last heard both ways
    marked: Cache
    ports: uint8_t[65536]
    counts: int64_t[5]
    budgets: Budget[3]
    shed = cython.declare(int64_t, visibility="readonly")

    def __init__(self, inside: Inside, tell: Callable[[int, int, str, bool, bool], bool]) -> None:
        self.inside, self.tell, self.flows, self.marked = inside, tell, Cache(12), Cache(2)
        self.forget()

    def forget(self) -> None:
        self.told, self.whole = Cache(13), Cache(13)

    def mark(
        self, own: Iterable[str], own_ports: Iterable[int], helpers: Iterable[str], helper_ports: Iterable[int]
    ) -> None:
        """Name this machine's addresses, and what it exchanges merely by being a sensor."""
        self.marked = Cache(10)
        for mark, addresses, ports in ((HELPER, helpers, helper_ports), (OWN, own, own_ports)):
            for hi, lo in map(halves, addresses):
                self.marked.put(host_key(hi, lo), mark, 0)
            for port in ports:
                self.ports[port] |= mark

    def take_counts(self) -> list[int]:
        """Since the last call: unanswered, half and whole exchanges, and this machine's own work and upkeep."""
        counts = [self.counts[look] for look in range(5)]
        self.counts = [0, 0, 0, 0, 0]
        return counts

    def was_whole(self, hi: uint64_t, lo: uint64_t, time: int64_t) -> bool:
        """Whether this address had been heard both ways by then."""
        entry: cython.pointer[CacheEntry] = self.whole.slot(host_key(hi, lo))
        return entry.key == host_key(hi, lo) and cython.cast(int64_t, entry.value) <= time

    def read(self, packets: Any, snapshots: Any) -> None:
        sent = cython.cast(cython.pointer[Packet], first_row(packets, cython.sizeof(Packet)))
        looks = cython.cast(cython.pointer[Sample], first_row(snapshots, cython.sizeof(Sample)))
        i: cython.Py_ssize_t
        for i in range(len(packets)):
            if sent[i].proto == LINK and not sent[i].dst_mac >> 40 & 1:
                self.take_frame(sent + i)
        for i in range(len(snapshots)):
            if looks[i].proto < ARP and not is_group(looks[i].dst_hi, looks[i].dst_lo, looks[i].dst_mac):
                self.take_snapshot(looks + i)

    @cython.cfunc
    def take_frame(self, frame: cython.pointer[Packet]) -> cython.int:
        """PROFINET and its like have no IP and so no flows. Each pair of MACs is looked at once a second."""
        key: uint64_t = mix(mix(2, frame.src_mac), frame.dst_mac)
        if not self.flows.holds(key, frame.time - SECOND):
            self.flows.put(key, 0, frame.time)
            answered = self.flows.holds(mix(mix(2, frame.dst_mac), frame.src_mac), frame.time - TRUSTED)
            self.counts[WHOLE if answered else UNANSWERED] += 1
            self.note(frame.time, frame.segment, frame.src_mac, 0, 0, WHOLE if answered else UNANSWERED)
        return 0

    @cython.cfunc
    def take_snapshot(self, row: cython.pointer[Sample]) -> cython.int:
        look: cython.int = self.look_at(row)
        source: cython.int = self.mark_of(row.src_hi, row.src_lo)
        target: cython.int = self.mark_of(row.dst_hi, row.dst_lo)
        if source == OWN or target == OWN:
            own_port, other_port = (row.src_port, row.dst_port) if source == OWN else (row.dst_port, row.src_port)
            helped: cython.bint = (source | target) & HELPER or self.ports[other_port] & HELPER
            if helped or self.ports[own_port] & OWN or not row.talked or row.proto not in (TCP, UDP):
                self.counts[OWN_UPKEEP] += look == WHOLE
                return 0
            self.counts[OWN_WORK if look == WHOLE else look] += 1
        else:
            self.counts[look] += 1
        self.note(row.time, row.segment, row.src_mac, row.src_hi, row.src_lo, look)
        if look != UNANSWERED:
            self.note(row.time, row.segment, row.dst_mac, row.dst_hi, row.dst_lo, look)
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def look_at(self, row: cython.pointer[Sample]) -> cython.int:
        """Go by what has come since the last look, as a mirror may be changed under a connection of months."""
        if row.proto != TCP or not row.talked:
            return WHOLE if row.src_packets and row.dst_packets else UNANSWERED
        key: uint64_t = mix(1, row.flow)
        entry: cython.pointer[CacheEntry] = self.flows.slot(key)
        last = cython.cast(cython.pointer[Look], cython.address(entry.value))
        has_past: cython.bint = entry.key != key and not row.first  # which may have been whole
        if entry.key != key:
            entry.key, entry.value = key, 0
        elif entry.time < row.start + row.time - row.stamp:  # each record of a connection counts from 0
            last.sent = last.received = 0
        sent: uint16_t = row.src_packets - last.sent
        received: uint16_t = row.dst_packets - last.received
        entry.time, last.sent, last.received = row.time, row.src_packets, row.dst_packets
        if sent and received:
            last.was_whole, last.busy_looks = True, 0
            return WHOLE
        # Retransmissions to a peer that has gone come in a burst, and then one at a time.
        last.busy_looks = min(last.busy_looks + 1, BUSY_LOOKS) if sent + received >= 2 else 0
        is_half: cython.bint = last.busy_looks == BUSY_LOOKS if last.was_whole or has_past else sent + received > 0
        return HALF if is_half else UNANSWERED

    @cython.cfunc
    @cython.exceptval(check=False)
    def mark_of(self, hi: uint64_t, lo: uint64_t) -> cython.int:
        entry: cython.pointer[CacheEntry] = self.marked.slot(host_key(hi, lo))
        return entry.value if entry.key == host_key(hi, lo) else 0

    @cython.cfunc
    def note(
        self, time: int64_t, segment: uint32_t, mac: uint64_t, hi: uint64_t, lo: uint64_t, look: cython.int
    ) -> cython.int:
        """A host outside the site counts as its router."""
        if not self.inside.holds(hi, lo):
            hi = lo = 0
        key: uint64_t = host_key(hi, lo) if hi or lo else mix(3, mac)
        whole: cython.pointer[CacheEntry] = self.whole.slot(key)
        if look == WHOLE:
            whole.key, whole.value, whole.time = key, whole.value if whole.key == key else time, time
        elif whole.key == key:
            if look == UNANSWERED or time - whole.time < TRUSTED:
                return 0
            whole.key = 0
            self.told.put(mix(mix(key, mac), WHOLE), 0, time - RETELL - 1)
        key = mix(mix(key, mac), look)
        if self.told.holds(key, time - RETELL):
            return 0
        if not afford(cython.address(self.budgets[look]), time, PER_SECOND):
            self.shed += 1
        elif self.tell(segment, mac, address(hi, lo) if hi or lo else "", look == WHOLE, look != UNANSWERED):
            self.told.put(key, 0, time)
        else:
            self.told.put(key, 0, time - RETELL + 5 * SECOND)
        return 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def host_key(hi: uint64_t, lo: uint64_t) -> uint64_t:
    return mix(mix(1, hi), lo)
