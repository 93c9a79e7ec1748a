# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
"""The tunnels that carry mirrored traffic: GRE, ERSPAN, VXLAN, Geneve, TZSP and HP's remote mirroring.

Headers are checked strictly, so that a scan or a flood aimed at a tunnel's port stays an ordinary packet.
Each function returns the EtherType of what the tunnel carries, or 0 if this is no tunnel.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t
from cython.cimports.rimewatch.meter.core.octets import be16, be32, u8
from cython.cimports.rimewatch.meter.decode.cursor import ARP, ETHERNET, GRE, IPV4, IPV6, MAX_TAGS, WIFI, Cursor, has

TUNNEL = cython.declare(uint32_t, 0x80000000)  # marks a segment as a tunnel's ID
TZSP_PORT = cython.declare(cython.int, 37008)
TZSP_ETHERNET = cython.declare(cython.int, 1)
TZSP_WIFI = cython.declare(cython.int, 18)
TZSP_PADDING = cython.declare(cython.int, 0)
TZSP_END = cython.declare(cython.int, 1)
HP_HEADER = cython.declare(cython.int, 12)
TRAILER = cython.declare(cython.int, 30)  # the most that follows an IP packet: padding to 60 bytes, and a checksum


def open_tunnel(c: Cursor) -> cython.int:
    """The cursor is at the payload of a decoded GRE or UDP packet."""
    if c.packet.fragment == 2 or not has(c, 8):
        return 0
    if c.packet.proto == GRE:
        return gre(c)
    if c.packet.fragment == 1:  # what it carries is as long as the whole datagram
        c.wire_end = max(c.wire_end, c.at - 8 + be16(c, c.at - 4))
    if c.packet.dst_port in (4789, 8472):  # Linux's VXLAN predates the assigned port
        return vxlan(c)
    if c.packet.dst_port == 4790:
        return vxlan_gpe(c)
    if c.packet.dst_port == 6081:
        return geneve(c)
    if c.packet.dst_port < 1024 or (c.packet.src_port < 1024 and c.packet.dst_port != TZSP_PORT):  # a service's
        return 0
    if be16(c, c.at) & ~1 == 0x0100 and be16(c, c.at + 2) in (TZSP_ETHERNET, TZSP_WIFI):  # version 1, a packet
        return tzsp(c)
    if not fills_datagram(c, c.at + HP_HEADER):  # HP's header has no mark, and its port is the operator's choice
        return 0
    c.at += HP_HEADER
    return ETHERNET


@cython.cfunc
@cython.exceptval(-1)
def tzsp(c: Cursor) -> cython.int:
    """MikroTik's sniffer. Away from its usual port, the frame inside must prove it."""
    wifi: cython.bint = be16(c, c.at + 2) == TZSP_WIFI
    c.at += 4
    _: cython.int
    for _ in range(MAX_TAGS):
        if not has(c, 2):
            break
        if u8(c, c.at) != TZSP_END:
            c.at += 1 if u8(c, c.at) == TZSP_PADDING else 2 + u8(c, c.at + 1)
            continue
        c.at += 1
        if wifi:
            return WIFI if c.packet.dst_port == TZSP_PORT else 0
        usual: cython.bint = c.packet.dst_port == TZSP_PORT and c.wire_end - c.at >= 42  # as short as ARP
        return ETHERNET if usual or fills_datagram(c, c.at) else 0
    return 0


@cython.cfunc
@cython.exceptval(-1)
def fills_datagram(c: Cursor, at: cython.Py_ssize_t) -> cython.int:
    """Whether an Ethernet frame starts at `at`, with an IP or ARP packet that ends where the datagram does."""
    at += 14
    if at + 20 > c.end:
        return False
    _: cython.int
    for _ in range(2):
        if be16(c, at - 2) in (0x8100, 0x88A8):
            at += 4
    kind: cython.int = be16(c, at - 2)
    size: int64_t
    if kind == IPV4 and u8(c, at) >> 4 == 4:
        size = be16(c, at + 2)
    elif kind == IPV6 and u8(c, at) >> 4 == 6:
        size = 40 + be16(c, at + 4)
    elif kind == ARP and be32(c, at + 2) == 0x08000604:
        size = 28
    else:
        return False
    return 0 <= c.wire_end - at - size <= TRAILER


@cython.cfunc
@cython.exceptval(-1)
def gre(c: Cursor) -> cython.int:
    flags: cython.int = be16(c, c.at)
    kind: cython.int = be16(c, c.at + 2)
    if flags & ~0xB000:  # anything but a checksum, a key and a sequence number
        return 0
    c.at += 8 if flags & 0x8000 else 4
    if flags & 0x2000:
        if not has(c, 4):
            return 0
        c.packet.segment = TUNNEL | be32(c, c.at)
        c.at += 4
    if flags & 0x1000:
        c.at += 4
    if kind == 0x88BE:
        return erspan(c, 8) if flags & 0x1000 else ETHERNET  # type I has no sequence number and no header
    if kind == 0x22EB:
        return erspan(c, 12)
    return kind if kind in (ETHERNET, IPV4, IPV6, 0x8847) else 0


@cython.cfunc
@cython.exceptval(-1)
def erspan(c: Cursor, size: cython.int) -> cython.int:
    """Types II and III. The mirrored port's VLAN names the segment, or failing that the session does."""
    if not has(c, size):
        return 0
    c.packet.segment = be16(c, c.at) & 0xFFF or TUNNEL | be16(c, c.at + 2) & 0x3FF
    options: cython.int = be16(c, c.at + 10) if size == 12 else 0
    c.at += size + (8 if options & 1 else 0)
    if options >> 10 & 31 == 2:  # a bare IP packet
        return IPV6 if has(c, 1) and u8(c, c.at) >> 4 == 6 else IPV4
    return ETHERNET


@cython.cfunc
@cython.exceptval(-1)
def vxlan(c: Cursor) -> cython.int:
    plain: cython.bint = be32(c, c.at) == 0x08000000
    with_policy: cython.bint = be16(c, c.at) & ~0x0048 == 0x8800
    return numbered(c, 8, ETHERNET) if plain or with_policy else 0


@cython.cfunc
@cython.exceptval(-1)
def vxlan_gpe(c: Cursor) -> cython.int:
    carried: int64_t = be32(c, c.at) - 0x0C000000
    return numbered(c, 8, IPV4 if carried == 1 else IPV6 if carried == 2 else ETHERNET) if 1 <= carried <= 3 else 0


@cython.cfunc
@cython.exceptval(-1)
def geneve(c: Cursor) -> cython.int:
    kind: cython.int = be16(c, c.at + 2)
    if be16(c, c.at) & 0xC0BF or kind not in (ETHERNET, IPV4, IPV6):
        return 0
    return numbered(c, 8 + u8(c, c.at) * 4, kind)


@cython.cfunc
@cython.exceptval(-1)
def numbered(c: Cursor, size: cython.int, kind: cython.int) -> cython.int:
    """Pass a header whose second word is a network number and a zero byte."""
    if u8(c, c.at + 7):
        return 0
    c.packet.segment = TUNNEL | be32(c, c.at + 4) >> 8
    c.at += size
    return kind
