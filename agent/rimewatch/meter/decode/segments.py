# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
"""Give both directions of a conversation one segment.

A mirror may tag one direction only, and a routed conversation enters in one VLAN and answers in another. So for each
pair of hosts, the one that spoke first sets the segment and the other's packets follow it. They do not follow where
a segment is seen to carry both directions itself, which keeps apart two VLANs that use the same addresses.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.libc.stdlib import llabs
from cython.cimports.rimewatch.meter.decode.entries import Pair
from cython.cimports.rimewatch.meter.decode.recent import Recent, mix, source_key, target_key
from cython.cimports.rimewatch.meter.layout import Packet

MEMORY = cython.declare(int64_t, 600_000_000)  # µs for which a packet is evidence
NEVER = cython.declare(int64_t, -600_000_000)


class Segments:
    def __init__(self, memory_bytes: float) -> None:
        self.pairs = Recent(cython.sizeof(Pair), memory_bytes)

    def approach(self, packet: cython.pointer[Packet]) -> uint64_t:
        """The key for `reconcile`, which is best called a few packets later."""
        key: uint64_t = pair_key(self.pairs, packet)
        self.pairs.approach(key)
        return key

    def reconcile(self, packet: cython.pointer[Packet], key: uint64_t) -> cython.void:
        found: cython.p_void = self.pairs.find(key)
        pair = cython.cast(cython.pointer[Pair], self.pairs.keep(found, key))
        if not found or not is_fresh(pair.asked, packet):
            pair.opener, pair.answered = direction(packet), NEVER
            pair.segment = pair.far_segment = packet.segment
            pair.asked = packet.stamp
        elif direction(packet) == pair.opener:
            if packet.segment not in (pair.segment, pair.far_segment):
                self.move(key, pair, packet)
                return
            pair.asked, packet.segment = packet.stamp, pair.segment
        elif packet.segment == pair.segment:
            pair.answered = packet.stamp
        elif packet.segment == pair.far_segment or not (
            is_fresh(pair.answered, packet) or self.has_own_opener(key, packet)
        ):
            packet.segment = pair.segment

    def link(self, copy: cython.pointer[Packet], original_segment: uint32_t) -> cython.void:
        """A copy in another segment proves that the two are legs of one path, even if the mirror then misses one."""
        pair = cython.cast(cython.pointer[Pair], self.pairs.find(pair_key(self.pairs, copy)))
        if pair and pair.segment in (copy.segment, original_segment):
            pair.far_segment = original_segment if pair.segment == copy.segment else copy.segment

    def move(self, key: uint64_t, pair: cython.pointer[Pair], packet: cython.pointer[Packet]) -> cython.void:
        """The opener speaks in another segment. File what is known of the last one, and take up this one."""
        left: Pair = pair[0]
        known = cython.cast(cython.pointer[Pair], self.pairs.find(mix(self.pairs, key, packet.segment)))
        pair.segment, pair.asked = packet.segment, packet.stamp
        pair.far_segment = known.far_segment if known else packet.segment
        pair.answered = known.answered if known else NEVER
        key = mix(self.pairs, key, left.segment)
        cython.cast(cython.pointer[Pair], self.pairs.keep(self.pairs.find(key), key))[0] = left

    def has_own_opener(self, key: uint64_t, packet: cython.pointer[Packet]) -> cython.bint:
        known = cython.cast(cython.pointer[Pair], self.pairs.find(mix(self.pairs, key, packet.segment)))
        if not known or not is_fresh(known.asked, packet):
            return False
        known.answered = packet.stamp
        return True


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def pair_key(table: Recent, packet: cython.pointer[Packet]) -> uint64_t:
    return source_key(table, packet) + target_key(table, packet)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def direction(packet: cython.pointer[Packet]) -> cython.bint:
    return packet.src_lo < packet.dst_lo if packet.src_hi == packet.dst_hi else packet.src_hi < packet.dst_hi


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_fresh(stamp: int64_t, packet: cython.pointer[Packet]) -> cython.bint:
    return llabs(packet.stamp - stamp) < MEMORY
