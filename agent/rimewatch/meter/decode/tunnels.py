# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
"""The tunnels that carry mirrored traffic: GRE, ERSPAN, VXLAN and Geneve.

Headers are checked strictly, so that a scan or a flood aimed at a tunnel's port stays an ordinary packet.
Each function returns the EtherType of what the tunnel carries, or 0 if this is no tunnel.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t
from cython.cimports.rimewatch.meter.core.octets import be16, be32, u8
from cython.cimports.rimewatch.meter.decode.cursor import ETHERNET, GRE, IPV4, IPV6, UDP, Cursor, has

TUNNEL = cython.declare(uint32_t, 0x80000000)  # marks a segment as a tunnel's ID


def open_tunnel(c: Cursor) -> cython.int:
    """The cursor is at the payload of a decoded packet."""
    if c.packet.fragment == 2 or not has(c, 8):
        return 0
    if c.packet.proto == GRE:
        return gre(c)
    if c.packet.proto == UDP and c.packet.dst_port in (4789, 8472):  # Linux's VXLAN predates the assigned port
        return vxlan(c)
    if c.packet.proto == UDP and c.packet.dst_port == 4790:
        return vxlan_gpe(c)
    if c.packet.proto == UDP and c.packet.dst_port == 6081:
        return geneve(c)
    return 0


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
