# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
"""Give later fragments the ports of their datagram. Nothing is reassembled."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.stdlib import llabs
from cython.cimports.rimewatch.meter.decode.cursor import Cursor
from cython.cimports.rimewatch.meter.decode.entries import Datagram
from cython.cimports.rimewatch.meter.decode.recent import Recent, mix, source_key, target_key
from cython.cimports.rimewatch.meter.layout import Packet

LIFETIME = cython.declare(int64_t, 30_000_000)  # µs, as long as Linux waits for a fragment


class Fragments:
    def __init__(self, memory_bytes: float) -> None:
        self.datagrams = Recent(cython.sizeof(Datagram), memory_bytes)

    def join(self, c: Cursor) -> cython.void:
        """A fragment whose first was not seen keeps ports of 0."""
        packet: cython.pointer[Packet] = c.packet
        key: uint64_t = datagram_key(self.datagrams, c)
        found: cython.p_void = self.datagrams.find(key)
        first = cython.cast(cython.pointer[Datagram], found)
        if packet.fragment == 1:
            first = cython.cast(cython.pointer[Datagram], self.datagrams.keep(found, key))
            first.stamp, first.proto, first.header = packet.stamp, packet.proto, c.detail.header
            first.src_port, first.dst_port = packet.src_port, packet.dst_port
            first.icmp_type, first.icmp_code = packet.icmp_type, packet.icmp_code
        elif first and llabs(packet.stamp - first.stamp) < LIFETIME:
            packet.proto, packet.src_port, packet.dst_port = first.proto, first.src_port, first.dst_port
            packet.icmp_type, packet.icmp_code = first.icmp_type, first.icmp_code
            first.header = max(first.header, c.detail.header)
            if first.header > c.detail.position and not packet.header:
                take_header(packet, first.header - c.detail.position)


@cython.cfunc
@cython.exceptval(check=False)
def take_header(packet: cython.pointer[Packet], size: cython.uint) -> cython.void:
    """Count the fragment's first bytes as the end of the transport header, which is what they are."""
    size = min(size, packet.length)
    readable: cython.uint = min(size, packet.captured)
    packet.header, packet.length = packet.header + size, packet.length - size
    packet.offset, packet.captured, packet.digest = packet.offset + readable, packet.captured - readable, 0


@cython.cfunc
@cython.exceptval(check=False)
def datagram_key(table: Recent, c: Cursor) -> uint64_t:
    packet: cython.pointer[Packet] = c.packet
    hosts: uint64_t = mix(table, source_key(table, packet), target_key(table, packet))
    proto: uint64_t = 0 if packet.src_hi else packet.proto  # in IPv6 a later fragment may name an extension header
    return mix(table, mix(table, hosts, packet.segment), proto << 32 | c.detail.ident)
