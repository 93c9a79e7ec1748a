# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
# mypy: disable-error-code="valid-type"
"""The recent past, frame by frame, so that an incident's evidence can begin before the incident did.

There are two rings. `spared` takes the first few packets of each conversation and host in each short while, and `bulk`
takes the rest. So a download or a flood churns `bulk`, and leaves the trace of a slow attack in `spared`.

So that it stores nobody's password, a frame is cut after its headers and whatever its parser found `harmless`.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.rimewatch.capture.evidence.history import Entry
from cython.cimports.rimewatch.meter.core.rows import first_row
from cython.cimports.rimewatch.meter.layout import Frame, Packet

from rimewatch.meter.layout import Frames, Rows

ENTRY = np.dtype(
    [
        ("serial", "i8"),  # from 1, in order of arrival
        ("stamp", "i8"),
        ("at", "i8"),  # how many bytes the ring had passed before this frame's
        *((name, "u4") for name in ("src", "dst", "src_mac")),  # each as `fold` gives it
        ("length", "u4"),  # of the frame on the wire
        *((name, "u2") for name in ("kept", "link", "vlan", "proto", "src_port", "dst_port")),
        ("bare", "u1"),  # it had no payload
        ("in_bulk", "u1"),  # which ring it is in
        ("offends", "u1"),  # only in what a `Selection` has found
    ],
    align=True,
)

RING_ENTRIES = cython.declare(int64_t, 1 << 14)  # as many as the largest live batch has
RING_BYTES = cython.declare(int64_t, 1 << 20)
MOST_KEPT = cython.declare(int64_t, 0xFFFF)

ROUND_BITS = cython.declare(cython.int, 24)  # allowances are renewed every 2**24 microseconds, which is 17 s
SPARED_OF_CONVERSATION = cython.declare(cython.int, 12)
SPARED_OF_HOST = cython.declare(cython.int, 128)  # as a source, and as many as a destination
ODD = cython.declare(uint64_t, 0x9E3779B97F4A7C15)


@cython.ccall
@cython.inline
@cython.exceptval(check=False)
def fold(hi: uint64_t, lo: uint64_t) -> uint32_t:
    """32 bits that stand for an address. No two IPv4 addresses share them."""
    return cython.cast(uint32_t, lo ^ ((hi + (lo >> 32) * ODD) * ODD >> 32))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def slot(key: uint64_t) -> cython.int:
    return key * ODD >> 52


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_padding(trailer: cython.pointer[cython.const[uint8_t]], size: int64_t) -> cython.bint:
    """Anything else after a packet may be another one, or what a driver left in its buffer."""
    while size and not trailer[size - 1]:
        size -= 1
    return not size


@cython.final
@cython.cclass
class Ring:
    rows: Any
    entries: Entry[::1]
    data: uint8_t[::1]
    count = cython.declare(int64_t, visibility="readonly")  # of all the entries that it ever took
    passed = cython.declare(int64_t, visibility="readonly")  # and of the bytes

    def __init__(self) -> None:
        self.rows = np.zeros(RING_ENTRIES, ENTRY)
        self.entries = self.rows
        self.data = np.zeros(RING_BYTES, np.uint8)

    def since(self, count: int64_t) -> list[Rows]:
        """The entries that came after the first `count`, as far as their frames are still here, in pieces."""
        count = max(count, self.count - RING_ENTRIES)
        while count < self.count and self.entries[count % RING_ENTRIES].at < self.passed - RING_BYTES:
            count += 1
        start: int64_t = count % RING_ENTRIES
        end: int64_t = start + self.count - count
        if end <= RING_ENTRIES:
            return [self.rows[start:end]]
        return [self.rows[start:], self.rows[: end - RING_ENTRIES]]

    def frame(self, at: int64_t, kept: int64_t) -> bytes:
        place: int64_t = at % RING_BYTES
        return cython.cast(cython.p_char, cython.address(self.data[place]))[: min(kept, RING_BYTES - place)]

    def churned(self, count: int64_t, passed: int64_t) -> bool:
        """Whether a quarter of the ring has been written since it stood there."""
        return 4 * (self.count - count) > RING_ENTRIES or 4 * (self.passed - passed) > RING_BYTES

    @cython.cfunc
    @cython.inline
    @cython.boundscheck(False)
    @cython.exceptval(check=False)
    def add(self, frame: cython.pointer[cython.const[uint8_t]], kept: int64_t) -> cython.pointer[Entry]:
        place: int64_t = self.passed & (RING_BYTES - 1)
        if place + kept > RING_BYTES:  # a frame is never split over the end
            self.passed += RING_BYTES - place
            place = 0
        memcpy(cython.address(self.data[place]), frame, kept)
        entry: cython.pointer[Entry] = cython.address(self.entries[self.count & (RING_ENTRIES - 1)])
        entry.at, entry.kept = self.passed, kept
        self.count += 1
        self.passed += kept
        return entry


@cython.final
@cython.cclass
class History:
    spared = cython.declare(Ring, visibility="readonly")
    bulk = cython.declare(Ring, visibility="readonly")
    payloads = cython.declare(cython.bint, visibility="readonly")
    serial: int64_t
    round: int64_t
    taken: uint8_t[3][4096]  # in this round, by `slot` of conversation, source and destination

    def __init__(self, payloads: bool) -> None:
        self.spared, self.bulk, self.payloads = Ring(), Ring(), payloads

    def keep(self, frames: Frames, decoded: Rows) -> None:
        """Take the frames that `decoded` came from. Those that the decoder skipped, copies among them, are left."""
        data: cython.const[uint8_t][::1] = frames.data
        index = cython.cast(cython.pointer[Frame], first_row(frames.index, cython.sizeof(Frame)))
        packets = cython.cast(cython.pointer[Packet], first_row(decoded, cython.sizeof(Packet)))
        number: cython.Py_ssize_t
        done: cython.Py_ssize_t = 0
        count: cython.Py_ssize_t = len(decoded)
        for number in range(len(frames.index)):
            if done == count:
                break
            frame: cython.pointer[cython.const[Frame]] = cython.address(index[number])
            packet: cython.pointer[cython.const[Packet]] = cython.address(packets[done])
            end: int64_t = cython.cast(int64_t, frame.offset) + frame.captured
            if frame.offset < packet.offset <= end <= data.shape[0]:
                self.add(cython.address(data[frame.offset]), frame, packet)
                done += 1

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def add(
        self,
        start: cython.pointer[cython.const[uint8_t]],
        frame: cython.pointer[cython.const[Frame]],
        packet: cython.pointer[cython.const[Packet]],
    ) -> cython.void:
        kept: int64_t = frame.captured
        if not self.payloads:
            kept = min(kept, packet.offset - frame.offset + min(packet.harmless, packet.captured))
            if packet.harmless >= packet.captured and is_padding(start + kept, frame.captured - kept):
                kept = frame.captured
        src: uint32_t = fold(packet.src_hi, packet.src_lo)
        dst: uint32_t = fold(packet.dst_hi, packet.dst_lo)
        kept = min(kept, MOST_KEPT)
        in_bulk: cython.bint = not self.spares(packet, src, dst)
        entry: cython.pointer[Entry] = self.bulk.add(start, kept) if in_bulk else self.spared.add(start, kept)
        self.serial += 1
        entry.in_bulk = in_bulk
        entry.serial, entry.stamp, entry.length = self.serial, frame.stamp, max(frame.length, frame.captured)
        entry.link, entry.vlan, entry.bare = frame.link, frame.vlan, packet.length == 0
        entry.src, entry.dst, entry.src_mac = src, dst, fold(0, packet.src_mac)
        entry.proto, entry.src_port, entry.dst_port = packet.proto, packet.src_port, packet.dst_port

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def spares(self, packet: cython.pointer[cython.const[Packet]], src: uint32_t, dst: uint32_t) -> cython.bint:
        if packet.stamp >> ROUND_BITS != self.round:
            self.round = packet.stamp >> ROUND_BITS
            memset(self.taken, 0, cython.sizeof(self.taken))
        service: uint16_t = min(packet.src_port, packet.dst_port)
        pair: uint64_t = cython.cast(uint64_t, min(src, dst)) << 32 | max(src, dst)
        conversation: cython.int = slot(pair * ODD + service + (packet.proto << 16))
        if self.taken[0][conversation] >= SPARED_OF_CONVERSATION:
            return False
        if self.taken[1][slot(src)] >= SPARED_OF_HOST or self.taken[2][slot(dst)] >= SPARED_OF_HOST:
            return False
        self.taken[0][conversation] += 1
        self.taken[1][slot(src)] += 1
        self.taken[2][slot(dst)] += 1
        return True
