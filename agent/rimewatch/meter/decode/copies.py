# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
# mypy: disable-error-code="has-type"
"""Tell the copies that a mirror port, a bridge or a router makes from packets that were really sent again.

Two frames hold the same packet when everything that forwarding leaves alone is equal, which includes the IP
identification and the transport checksum. A retransmission changes one of those, or comes much later.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.stdlib import llabs
from cython.cimports.rimewatch.meter.decode.cursor import Cursor
from cython.cimports.rimewatch.meter.decode.entries import Sighting
from cython.cimports.rimewatch.meter.decode.recent import Recent, mix, source_key, target_key
from cython.cimports.rimewatch.meter.layout import Packet

MIRROR_WINDOW = cython.declare(int64_t, 10_000)  # µs within which an identical frame can be a copy
FORWARD_WINDOW = cython.declare(int64_t, 50_000)  # a forwarded one has also waited in the router's queue
MAX_FORWARDS = cython.declare(cython.int, 3)  # forwarded copies of one packet
MAX_TWINS = cython.declare(cython.int, 16)  # segments searched for the same packet
DOUBLING = cython.declare(cython.int, 4)
MAX_DOUBLING = cython.declare(cython.int, 64)


class Copies:
    def __init__(self, memory_bytes: float) -> None:
        self.seen = Recent(cython.sizeof(Sighting), memory_bytes)

    def approach(self, c: Cursor) -> uint64_t:
        """The key for `is_copy`, which is best called a few packets later."""
        key: uint64_t = fingerprint(self.seen, c)
        self.seen.approach(key)
        return key

    def is_copy(self, c: Cursor, key: uint64_t) -> cython.bint:
        packet: cython.pointer[Packet] = c.packet
        if llabs(packet.stamp - self.aged_at) > 2 * FORWARD_WINDOW:
            self.aged_at = packet.stamp
            self.seen.age()
        link: uint64_t = packet.src_mac ^ packet.dst_mac << 16
        sighting = cython.cast(cython.pointer[Sighting], self.seen.find(key))
        _: cython.int
        for _ in range(MAX_TWINS):
            if not sighting:
                break
            self.original_segment = sighting.segment
            if sighting.link == link and sighting.segment == packet.segment and sighting.ttl == c.detail.ttl:
                return self.repeated(cython.cast(cython.pointer[Sighting], self.seen.renew(sighting)), packet.stamp)
            if sighting.forwards and is_forwarded(sighting, c, link):
                sighting.forwards -= 1
                return True
            sighting = cython.cast(cython.pointer[Sighting], self.seen.find_older(sighting))
        sighting = cython.cast(cython.pointer[Sighting], self.seen.add(key))
        sighting.stamp, sighting.link, sighting.segment, sighting.ttl = packet.stamp, link, packet.segment, c.detail.ttl
        sighting.repeats, sighting.forwards = 0, MAX_FORWARDS
        self.doubling = max(self.doubling - 1, 0)
        return False

    def repeated(self, sighting: cython.pointer[Sighting], stamp: int64_t) -> cython.bint:
        """Judge a frame that is identical to an earlier one.

        The second is a copy. More than that are a flood and are kept, unless the link shows everything twice, or
        the flood's own timing does: then every other one is a copy, and so is the third, as it would be undoubled.
        """
        gap: int64_t = llabs(stamp - sighting.stamp)
        sighting.stamp = stamp
        sighting.forwards = min(sighting.forwards + MAX_FORWARDS, 255)
        if gap >= MIRROR_WINDOW:
            sighting.repeats, sighting.forwards = 0, MAX_FORWARDS
            self.doubling = max(self.doubling - 1, 0)
            return False
        sighting.repeats += 1
        second_of_pair: cython.bint = sighting.repeats & 1
        if sighting.repeats == 1:
            sighting.in_pairs = True
            self.doubling = min(self.doubling + 2, MAX_DOUBLING)
        elif second_of_pair and gap * 2 > sighting.gap:
            sighting.in_pairs = False
        if sighting.repeats == 4:  # so this was a flood, and no evidence about the link
            self.doubling = max(self.doubling - 2, 0)
        sighting.gap = gap
        if self.doubling > DOUBLING:
            return second_of_pair or sighting.repeats == 2
        return second_of_pair and sighting.in_pairs


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def fingerprint(table: Recent, c: Cursor) -> uint64_t:
    p: cython.pointer[Packet] = c.packet
    ports: uint64_t = join(p.src_port, p.dst_port) | join(p.proto, p.flags << 8 | p.icmp_type) << 16
    header: uint64_t = mix(table, ports, join(p.seq, p.ack))
    content: uint64_t = mix(table, join(p.digest, p.length), join(c.detail.ident, c.detail.checksum))
    hosts: uint64_t = mix(table, source_key(table, p), target_key(table, p) ^ join(c.detail.position, p.window))
    return mix(table, mix(table, header, content), hosts)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def join(high: cython.uint, low: cython.uint) -> uint64_t:
    return cython.cast(uint64_t, high) << 32 | low


@cython.cfunc
@cython.exceptval(check=False)
def is_forwarded(sighting: cython.pointer[Sighting], c: Cursor, link: uint64_t) -> cython.bint:
    """Whether this frame and the sighting can be one packet at two points of its way."""
    if llabs(c.packet.stamp - sighting.stamp) >= FORWARD_WINDOW:
        return False
    same_segment: cython.bint = sighting.segment == c.packet.segment
    hops: int64_t = sighting.ttl - cython.cast(int64_t, c.detail.ttl)
    if hops:  # routed; but the same frame with only a higher TTL is a traceroute's next probe
        return hops == 1 or (llabs(hops) <= MAX_FORWARDS and (sighting.link != link or not same_segment))
    # Relayed within a segment, or shown with and without its tag. In two VLANs it is two packets.
    return same_segment or (sighting.link == link and not (sighting.segment and c.packet.segment))
