# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
"""IP, ARP and the transport headers. Each function fills in the cursor's packet and returns DECODED, or a skip."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.core.octets import be16, be32, be64, le64, u8
from cython.cimports.rimewatch.meter.decode.cursor import (
    ARP,
    DECODED,
    ICMP,
    ICMPV6,
    IPV4,
    IPV6,
    MALFORMED,
    MAX_EXTENSIONS,
    NOT_IP,
    PROTO_ARP,
    SCTP,
    TCP,
    TOO_DEEP,
    TRUNCATED,
    UDP,
    Cursor,
    has,
)
from cython.cimports.rimewatch.meter.layout import Packet

MAPPED = cython.declare(uint64_t, 0xFFFF00000000)  # ::ffff:0.0.0.0
ODD = cython.declare(uint64_t, 0x9E3779B97F4A7C15)


def open_network(c: Cursor, kind: cython.int) -> cython.int:
    """Decode what `open_tags` found, and leave the cursor at the payload."""
    result: cython.int = ipv4(c) if kind == IPV4 else ipv6(c) if kind == IPV6 else arp(c) if kind == ARP else kind
    if result == DECODED:
        c.at = min(c.at, c.end)
        c.packet.offset, c.packet.captured, c.packet.digest = c.at, c.end - c.at, digest(c)
    return result


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def end_after(c: Cursor, size: int64_t) -> cython.void:
    """Leave out padding and trailers."""
    c.wire_end = min(c.wire_end, c.at + size)
    c.end = min(c.end, c.wire_end)


@cython.cfunc
@cython.exceptval(-1)
def arp(c: Cursor) -> cython.int:
    if has(c, 6) and be32(c, c.at + 2) != 0x08000604:  # IPv4, with addresses of 6 and 4 bytes
        return NOT_IP
    if not has(c, 28):
        return TRUNCATED
    end_after(c, 28)
    packet: cython.pointer[Packet] = c.packet
    packet.src_lo, packet.dst_lo = MAPPED | be32(c, c.at + 14), MAPPED | be32(c, c.at + 24)
    packet.proto, packet.icmp_type, packet.length = PROTO_ARP, u8(c, c.at + 7), 28
    packet.harmless = 28
    return DECODED


@cython.cfunc
@cython.inline
@cython.exceptval(-1)
def ipv4(c: Cursor) -> cython.int:
    if not has(c, 20):
        return TRUNCATED
    at: cython.Py_ssize_t = c.at
    size: cython.int = (u8(c, at) & 15) * 4
    total: int64_t = be16(c, at + 2) or c.wire_end - at  # segmentation offload leaves it 0
    if u8(c, at) >> 4 != 4 or size < 20 or total < size or at + size > c.wire_end:
        return MALFORMED
    packet: cython.pointer[Packet] = c.packet
    packet.src_lo, packet.dst_lo = MAPPED | be32(c, at + 12), MAPPED | be32(c, at + 16)
    packet.proto, c.detail.ident, c.detail.ttl = u8(c, at + 9), be16(c, at + 4), u8(c, at + 8)
    fragment: cython.int = be16(c, at + 6)
    set_fragment(c, (fragment & 0x1FFF) * 8, fragment & 0x2000)
    end_after(c, total)
    c.at += size
    return transport(c)


@cython.cfunc
@cython.exceptval(-1)
def ipv6(c: Cursor) -> cython.int:
    if not has(c, 40):
        return TRUNCATED
    at: cython.Py_ssize_t = c.at
    if u8(c, at) >> 4 != 6:
        return MALFORMED
    packet: cython.pointer[Packet] = c.packet
    packet.src_hi, packet.src_lo = be64(c, at + 8), be64(c, at + 16)
    packet.dst_hi, packet.dst_lo = be64(c, at + 24), be64(c, at + 32)
    packet.proto, c.detail.ident, c.detail.ttl = u8(c, at + 6), be32(c, at) & 0xFFFFF, u8(c, at + 7)
    c.at += 40
    if be16(c, at + 4) or c.wire_end - c.at < 20:  # a length of 0 before more than padding is offload or a jumbogram
        end_after(c, be16(c, at + 4))
    return extensions(c)


@cython.cfunc
@cython.exceptval(-1)
def extensions(c: Cursor) -> cython.int:
    packet: cython.pointer[Packet] = c.packet
    _: cython.int
    for _ in range(MAX_EXTENSIONS + 1):
        # One that is announced but absent, as in a protocol scan, stands as the packet's protocol.
        if packet.proto not in (0, 43, 44, 51, 60, 135) or packet.fragment == 2 or c.at + 8 > c.wire_end:
            return transport(c)
        if not has(c, 8):
            return TRUNCATED
        size: cython.int = (u8(c, c.at + 1) + 1) * 8
        if packet.proto == 44:
            size, c.detail.ident = 8, be32(c, c.at + 4)
            set_fragment(c, be16(c, c.at + 2) & 0xFFF8, u8(c, c.at + 3) & 1)
        elif packet.proto == 51:  # authentication counts in words of four bytes
            size = (u8(c, c.at + 1) + 2) * 4
        if c.at + size > c.wire_end:
            return transport(c)
        packet.proto = u8(c, c.at)
        c.at += size
    return TOO_DEEP


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def set_fragment(c: Cursor, position: cython.int, more: cython.int) -> cython.void:
    c.detail.position = position
    c.packet.fragment = 2 if position else 1 if more else 0


@cython.cfunc
@cython.exceptval(-1)
def transport(c: Cursor) -> cython.int:
    """A header that its sender cut short gives the fields that it has, since scans and floods send such things."""
    packet: cython.pointer[Packet] = c.packet
    size: int64_t = 0
    if packet.fragment == 2:
        if packet.proto == TCP and c.detail.position == 8 and has(c, 8):  # tiny fragments hide the flags here
            size = tcp_control(c, c.at) - 8
    elif packet.proto in (TCP, UDP, SCTP, ICMP, ICMPV6):
        if c.end < c.wire_end and not has(c, 14 if packet.proto == TCP else 4):
            return TRUNCATED
        size = tcp(c) if packet.proto == TCP else icmp(c) if packet.proto in (ICMP, ICMPV6) else datagram(c)
    packet.header = min(size, c.wire_end - c.at)
    c.at += packet.header
    packet.length = c.wire_end - c.at
    return DECODED


@cython.cfunc
@cython.inline
@cython.exceptval(-1)
def tcp(c: Cursor) -> cython.int:
    ports(c)
    if has(c, 8):
        c.packet.seq = be32(c, c.at + 4)
    if has(c, 18):
        c.detail.checksum = be16(c, c.at + 16)
    return tcp_control(c, c.at + 8) if has(c, 14) else 20


@cython.cfunc
@cython.inline
@cython.exceptval(-1)
def tcp_control(c: Cursor, at: cython.Py_ssize_t) -> cython.int:
    """Read the second eight bytes of a TCP header, and return the size of the whole header."""
    c.packet.ack, c.packet.flags = be32(c, at), u8(c, at + 5)
    if at + 8 <= c.end:
        c.packet.window = be16(c, at + 6)
    c.detail.header = max(20, (u8(c, at + 4) >> 4) * 4)
    return c.detail.header


@cython.cfunc
@cython.inline
@cython.exceptval(-1)
def datagram(c: Cursor) -> cython.int:
    """UDP or SCTP. Both end their header with a checksum."""
    size: cython.int = 8 if c.packet.proto == UDP else 12
    ports(c)
    if has(c, size):
        c.detail.checksum = be32(c, c.at + size - 4)
    return size


@cython.cfunc
@cython.inline
@cython.exceptval(-1)
def ports(c: Cursor) -> cython.int:
    if has(c, 4):
        c.packet.src_port, c.packet.dst_port = be16(c, c.at), be16(c, c.at + 2)
    return 0


@cython.cfunc
@cython.exceptval(-1)
def icmp(c: Cursor) -> cython.int:
    if has(c, 4):
        c.packet.icmp_type, c.packet.icmp_code = u8(c, c.at), u8(c, c.at + 1)
        c.detail.checksum = be16(c, c.at + 2)
    if has(c, 8):
        c.packet.seq = be32(c, c.at + 4)  # an echo's identifier and sequence number
    if c.packet.icmp_type in (3, 4, 5, 11, 12) if c.packet.proto == ICMP else c.packet.icmp_type <= 4:
        c.packet.harmless = quoted_headers(c, c.at + 8)
    return 8


@cython.cfunc
@cython.exceptval(-1)
def quoted_headers(c: Cursor, at: cython.Py_ssize_t) -> cython.int:
    """How much of the packet that an ICMP error quotes is surely headers: IP's, and eight bytes of the transport's."""
    if at + 20 > c.end or u8(c, at) >> 4 not in (4, 6):
        return 0
    is_version_6: cython.bint = u8(c, at) >> 4 == 6
    if not is_version_6 and (u8(c, at) != 0x45 or be16(c, at + 6) & 0x1FFF):  # options, or a later fragment
        return 0
    has_transport: cython.bint = u8(c, at + (6 if is_version_6 else 9)) in (TCP, UDP, ICMP, ICMPV6)
    return (40 if is_version_6 else 20) + 8 * has_transport


@cython.cfunc
@cython.inline
@cython.exceptval(-1)
def digest(c: Cursor) -> int64_t:
    """32 bits that stand for the payload's first 64 bytes; 0 without a payload."""
    at: cython.Py_ssize_t = c.at
    end: cython.Py_ssize_t = min(c.end, at + 64)
    state: uint64_t = end - at
    if end - at >= 8:
        while at + 8 < end:
            state = stir(state, le64(c, at))
            at += 8
        state = stir(state, le64(c, end - 8))
    else:
        while at < end:
            state = state << 8 | u8(c, at)
            at += 1
    return stir(state, 0) * ODD >> 32


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def stir(state: uint64_t, word: uint64_t) -> uint64_t:
    state = (state ^ word) * ODD
    return state << 32 | state >> 32
