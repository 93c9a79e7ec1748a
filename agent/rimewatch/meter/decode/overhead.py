# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
"""Know the packets that a mirror stream causes beside those that it carries.

A full-sized frame does not fit in a tunnel, so it comes with a second fragment. And a sensor that is sent the stream
has no socket open for it, so its kernel answers with ICMP errors. Metered, either would look like a flood.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.octets import be16, u8
from cython.cimports.rimewatch.meter.decode.cursor import GRE, ICMP, ICMPV6, UDP, Cursor, has
from cython.cimports.rimewatch.meter.layout import Packet

PATIENCE = cython.declare(int64_t, 2_000_000)  # µs from a tunnel's packet to its fragment or its refusal
MAX_FRAGMENTS = cython.declare(uint64_t, 44)  # after the first, in the largest datagram


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def tunnel_key(source: uint64_t, target: uint64_t, proto: uint64_t, port: uint64_t) -> uint64_t:
    return mix(mix(mix(1, source), target), proto << 16 | port)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def datagram_key(packet: cython.pointer[Packet], ident: uint32_t) -> uint64_t:
    return mix(tunnel_key(packet.src_lo, packet.dst_lo, packet.proto, 0), cython.cast(uint64_t, ident) + 1)


class Overhead:
    def __init__(self) -> None:
        self.opened = Cache(8)

    def note(self, outer: cython.pointer[Packet], ident: uint32_t) -> cython.void:
        """A tunnel's packet has been opened."""
        self.any_opened = True
        self.opened.put(tunnel_key(outer.src_lo, outer.dst_lo, outer.proto, outer.dst_port), 0, outer.stamp)
        if outer.fragment:
            self.opened.put(datagram_key(outer, ident), 0, outer.stamp)

    def holds(self, c: Cursor) -> cython.int:
        """Whether the packet at the cursor is the rest of an opened one, or its refusal."""
        packet: cython.pointer[Packet] = c.packet
        key: uint64_t
        if packet.fragment == 2:
            key = datagram_key(packet, c.detail.ident)
            first: cython.pointer[CacheEntry] = self.opened.slot(key)
            if first.key != key or first.time < packet.stamp - PATIENCE:
                return False
            first.value += 1
            return first.value <= MAX_FRAGMENTS
        header: cython.int
        proto: cython.int
        if packet.proto == ICMP and packet.icmp_type == 3 and has(c, 20):
            header, proto = (u8(c, c.at) & 15) * 4, u8(c, c.at + 9)
        elif packet.proto == ICMPV6 and packet.icmp_type in (1, 4) and has(c, 40):
            header, proto = 40, u8(c, c.at + 6)
        else:
            return False
        if proto not in (UDP, GRE) or not has(c, header + 4):
            return False
        key = tunnel_key(packet.dst_lo, packet.src_lo, proto, be16(c, c.at + header + 2) if proto == UDP else 0)
        return self.opened.holds(key, packet.stamp - PATIENCE)
