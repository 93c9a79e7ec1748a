# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
# mypy: disable-error-code="valid-type, index"
"""Advance each frame into a packet, or count it under the reason why not."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.core.addresses import is_group
from cython.cimports.rimewatch.meter.core.bits import fetch
from cython.cimports.rimewatch.meter.core.rows import first_row
from cython.cimports.rimewatch.meter.decode.carriers import Carriers
from cython.cimports.rimewatch.meter.decode.copies import Copies
from cython.cimports.rimewatch.meter.decode.cursor import (
    COPY,
    DECODED,
    GRE,
    MAX_TUNNELS,
    NOT_IP,
    OVERHEAD,
    PROTO_LINK,
    TCP,
    UDP,
    Cursor,
    Detail,
)
from cython.cimports.rimewatch.meter.decode.decoys import Decoys
from cython.cimports.rimewatch.meter.decode.fragments import Fragments
from cython.cimports.rimewatch.meter.decode.links import open_link, open_tags
from cython.cimports.rimewatch.meter.decode.network import open_network
from cython.cimports.rimewatch.meter.decode.overhead import Overhead
from cython.cimports.rimewatch.meter.decode.segments import Segments
from cython.cimports.rimewatch.meter.decode.tunnels import open_tunnel
from cython.cimports.rimewatch.meter.layout import Frame, Packet

from rimewatch.meter.layout import PACKET, Frames, Rows

SKIPS = ("not_ip", "truncated", "malformed", "unknown_link", "encrypted", "too_deep", "duplicate", "tunnel_overhead")

# All zeros. Copying them is faster than the string instruction that gcc makes of a memset.
NO_PACKET = cython.declare(Packet)
NO_DETAIL = cython.declare(Detail)

GROUP = cython.declare(cython.Py_ssize_t, 16)  # frames dissected before any is looked up, so that waits overlap
Dissected = cython.struct(
    packet=Packet,
    detail=Detail,
    outcome=cython.int,
    copy_key=uint64_t,
    pair_key=uint64_t,
    carrier_hi=uint64_t,  # the source of the outermost tunnel
    carrier_lo=uint64_t,
)


@cython.final
@cython.cclass
class Decoder:
    carriers = cython.declare(Carriers, visibility="readonly")
    repeats: cython.Py_ssize_t  # they lie at the end of `rows`
    cursor: Cursor
    group: Dissected[16]
    count: cython.Py_ssize_t  # of the packets in `rows`
    copies: Copies  # None when copies are kept
    segments: Segments
    fragments: Fragments
    decoys: Decoys
    overhead: Overhead
    rows: Any
    packets: Packet[::1]  # the same
    outcomes: uint64_t[9]  # frames that were decoded, then those under each skip
    tcp_packets: uint64_t
    udp_packets: uint64_t

    def __init__(self, drop_copies: bool = True, memory_mb: float = 4) -> None:
        memory = memory_mb * 2**20
        self.cursor = Cursor()
        self.copies = Copies(memory * 0.1) if drop_copies else None
        self.segments = Segments(memory * 0.33)
        self.fragments = Fragments(memory * 0.24)
        self.decoys = Decoys(memory * 0.01)
        self.overhead = Overhead()
        self.carriers = Carriers(memory * 0.3)
        self.rows = np.empty(0, PACKET)

    def decode(self, frames: Frames) -> Rows:
        """`PACKET` rows that point into `frames.data`. They are valid until the next call."""
        index = cython.cast(cython.pointer[Frame], first_row(frames.index, cython.sizeof(Frame)))
        if len(self.rows) < len(frames.index):
            self.packets = self.rows = np.empty(len(frames.index), PACKET)
        c: Cursor = self.cursor
        total: cython.Py_ssize_t = len(frames.index)
        start: cython.Py_ssize_t = 0
        i: cython.Py_ssize_t
        c.data, self.count, self.repeats = frames.data, 0, 0
        try:
            while start < total:
                size: cython.Py_ssize_t = min(GROUP, total - start)
                for i in range(size):
                    if start + i + GROUP < total and index[start + i + GROUP].offset < c.data.shape[0]:
                        fetch(cython.address(c.data[index[start + i + GROUP].offset]), 128)
                    self.dissect(c, index[start + i], self.group + i)
                for i in range(size):
                    self.segments.pairs.expect(self.group[i].pair_key)
                for i in range(size):
                    self.take(c, self.group + i)
                start += size
        finally:
            c.data = None  # a ring cannot be unmapped while a view of it is held
        return self.rows[: self.count]

    def repeated_broadcasts(self) -> Rows | None:
        """The last batch's copies of packets to a group, if it had any."""
        return self.rows[len(self.rows) - self.repeats :][::-1].copy() if self.repeats else None

    def counters(self) -> dict[str, Any]:
        """`packets` counts every frame. The TCP and UDP counts include copies, as Wireshark's do."""
        outcomes = list(self.outcomes)
        return {
            "packets": sum(outcomes),
            "tcp_packets": self.tcp_packets,
            "udp_packets": self.udp_packets,
            "skipped": {reason: count for reason, count in zip(SKIPS, outcomes[1:], strict=True) if count},
        }

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1)
    def take(self, c: Cursor, frame: cython.pointer[Dissected]) -> cython.int:
        c.packet, c.detail = cython.address(frame.packet), frame.detail
        outcome: cython.int = self.admit(c, frame) if frame.outcome == DECODED else frame.outcome
        self.outcomes[outcome - DECODED] += 1
        if outcome == DECODED or (outcome == NOT_IP and c.packet.proto == PROTO_LINK):
            self.packets[self.count] = frame.packet
            self.count += 1
            if c.packet.tunnelled:
                self.carriers.note(c.packet, frame.carrier_hi, frame.carrier_lo)
        elif outcome == COPY and is_group(c.packet.dst_hi, c.packet.dst_lo, c.packet.dst_mac):
            self.repeats += 1
            self.packets[self.packets.shape[0] - self.repeats] = frame.packet
        return 0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def admit(self, c: Cursor, frame: cython.pointer[Dissected]) -> cython.int:
        packet: cython.pointer[Packet] = c.packet
        packet.ttl = c.detail.ttl
        self.tcp_packets += packet.proto == TCP
        self.udp_packets += packet.proto == UDP
        if self.copies is not None and self.copies.is_copy(c, frame.copy_key):
            if self.copies.original_segment != packet.segment:
                self.segments.link(packet, self.copies.original_segment)
            return COPY
        self.segments.reconcile(packet, frame.pair_key)
        if packet.fragment:
            self.fragments.join(c)
        return DECODED

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1)
    def dissect(self, c: Cursor, frame: Frame, into: cython.pointer[Dissected]) -> cython.int:
        c.packet, c.at = cython.address(into.packet), frame.offset
        c.end = c.at + frame.captured
        c.wire_end = c.at + max(frame.length, frame.captured)
        clear(c)
        outcome: cython.int = open_network(c, open_tags(c, open_link(c, frame.link), frame.vlan))
        c.packet.stamp = frame.stamp
        into.outcome = outcome if outcome != DECODED or c.packet.proto == TCP else self.unwrap(c, into)
        into.detail, into.pair_key = c.detail, self.segments.approach(c.packet)
        if self.copies is not None:
            into.copy_key = self.copies.approach(c)
        return 0

    @cython.cfunc
    @cython.exceptval(-1)
    def unwrap(self, c: Cursor, into: cython.pointer[Dissected]) -> cython.int:
        """Replace a tunnel's packet with the one inside it. The outer one stands unless that is read and believed."""
        _: cython.int
        for _ in range(MAX_TUNNELS):
            if self.overhead.any_opened and self.overhead.holds(c):
                return OVERHEAD
            if c.packet.proto not in (UDP, GRE):
                break
            outer: Packet = c.packet[0]
            detail: Detail = c.detail
            outcome: cython.int = open_tunnel(c)
            if outcome:
                segment: int64_t = c.packet.segment
                clear(c)
                c.packet.segment, c.packet.src_mac, c.packet.dst_mac = segment, outer.src_mac, outer.dst_mac
                outcome = open_network(c, open_tags(c, outcome, 0))
                c.packet.stamp, c.packet.tunnelled = outer.stamp, True
            if outcome in (DECODED, NOT_IP) and not self.carriers.believes(cython.address(outer)):
                outcome = 0
            elif not outer.tunnelled:
                into.carrier_hi, into.carrier_lo = outer.src_hi, outer.src_lo
            if outcome == NOT_IP:  # a mirror also carries spanning tree and the like
                self.overhead.note(cython.address(outer), detail.ident)
                return NOT_IP
            if outcome != DECODED or (outer.proto == GRE and self.decoys.is_decoy(cython.address(outer), c.packet)):
                c.packet[0], c.detail = outer, detail
                break
            self.overhead.note(cython.address(outer), detail.ident)
        return DECODED


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def clear(c: Cursor) -> cython.void:
    c.packet[0], c.detail = NO_PACKET, NO_DETAIL
