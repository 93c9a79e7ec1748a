# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
"""Link layers, and the tags between them and IP. Each function returns the EtherType of what follows, or a skip."""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t
from cython.cimports.rimewatch.meter.core.octets import be16, be32, be48, le16, le32, u8
from cython.cimports.rimewatch.meter.decode.cursor import (
    ARP,
    ENCRYPTED,
    ETHERNET,
    IPV4,
    IPV6,
    MALFORMED,
    MAX_TAGS,
    NOT_IP,
    PPP,
    PROTO_LINK,
    TOO_DEEP,
    TRUNCATED,
    UNKNOWN_LINK,
    WIFI,
    Cursor,
    has,
)

LLC = cython.declare(cython.int, 4)  # Linux's name for it; in Ethernet, any type up to 1500 is a length before LLC
BROADCAST = cython.declare(int64_t, 0xFFFFFFFFFFFF)


def open_link(c: Cursor, link: cython.int) -> cython.int:
    """`link` is a LINKTYPE number from tcpdump.org."""
    if link == 1:
        return ETHERNET
    if link == 113:
        return cooked(c, 16, 14, 1, 5)
    if link == 276:
        return cooked(c, 20, 0, 10, 11)
    if link in (12, 14, 101, 228, 229):
        return bare_ip(c)
    if link in (0, 108):
        return loopback(c)
    if link in (9, 50):
        return PPP
    if link == 51:
        return 0x8864
    if link == 104:
        return typed_header(c, 4)  # Cisco HDLC
    if link in (281, 282, 284, 285):
        return switch_tagged(c, link)
    if link == 239:
        return nflog(c)
    if link in (105, 119, 127, 163, 192):
        return radio(c, link)
    return UNKNOWN_LINK


def open_tags(c: Cursor, kind: cython.int, vlan: cython.int) -> cython.int:
    """Pass everything before IP or ARP. The first two VLAN IDs, starting with `vlan`, become the segment."""
    tags: uint32_t = vlan & 0xFFF
    _: cython.int
    for _ in range(MAX_TAGS + 2):
        if kind in (IPV4, IPV6, ARP):
            if tags:
                c.packet.segment = tags
            return kind
        if kind == ETHERNET:
            kind = ethernet(c)
        elif kind in (0x8100, 0x88A8, 0x9100):
            if has(c, 4) and tags >> 12 == 0:
                tags |= (be16(c, c.at) & 0xFFF) << (12 if tags else 0)
            kind = typed_header(c, 4)
        elif kind == 0x892F:  # HSR, the redundant ring of substations
            kind = typed_header(c, 6)
        elif kind in (0x8926, 0x893F):  # Cisco's VN-Tag and its standard form, which name a fabric extender's port
            kind = typed_header(c, 6 if kind == 0x8926 else 8)
        elif kind == 0xDADA:  # Marvell's switch tag, where the capture calls its link plain Ethernet
            c.at += 2
            kind = marvell(c)
        elif kind == 0x8899 and has(c, 1) and u8(c, c.at) == 4:  # Realtek's
            kind = typed_header(c, 8)
        elif kind in (0x8847, 0x8848):
            kind = mpls(c)
        elif kind == 0x8864:  # a PPPoE session
            c.at += 6
            kind = PPP
        elif kind == WIFI:
            kind = wifi(c)
        elif kind == PPP:
            kind = ppp(c)
        elif kind <= 1500:
            kind = typed_header(c, 8) if is_snap(c, c.at) else link_frame(c, 0, tags)
        else:
            return kind if kind >= NOT_IP else link_frame(c, kind, tags)
    return TOO_DEEP


@cython.cfunc
@cython.exceptval(-1)
def link_frame(c: Cursor, kind: cython.int, tags: uint32_t) -> cython.int:
    """A frame without IP is not metered, but it shows a device, and a parser may read it."""
    if c.packet.src_mac and c.at <= c.end:
        c.packet.proto, c.packet.dst_port, c.packet.segment = PROTO_LINK, kind, tags or c.packet.segment
        c.packet.offset, c.packet.captured, c.packet.length = c.at, c.end - c.at, c.wire_end - c.at
    return NOT_IP


@cython.cfunc
@cython.exceptval(-1)
def typed_header(c: Cursor, size: cython.int) -> cython.int:
    """Pass a header that ends in an EtherType."""
    if not has(c, size):
        return TRUNCATED
    c.at += size
    return be16(c, c.at - 2)


@cython.cfunc
@cython.inline
@cython.exceptval(-1)
def ethernet(c: Cursor) -> cython.int:
    if has(c, 14):
        c.packet.dst_mac, c.packet.src_mac = be48(c, c.at), be48(c, c.at + 6)
    return typed_header(c, 14)


@cython.cfunc
@cython.exceptval(-1)
def switch_tagged(c: Cursor, link: cython.int) -> cython.int:
    """Ethernet between a router's CPU and its switch chip, with a tag that names the port (Linux's DSA)."""
    if link == 282:  # Broadcom's, before the frame
        c.at += 4
        return ETHERNET
    if ethernet(c) == TRUNCATED:
        return TRUNCATED
    if link == 281:  # Broadcom's, after the MACs
        return typed_header(c, 4)
    c.at += 2 if link == 285 else -2  # Marvell's, with or without an EtherType of its own
    return marvell(c)


@cython.cfunc
@cython.exceptval(-1)
def marvell(c: Cursor) -> cython.int:
    """The tag takes the place of a VLAN tag, and ends in its ID as that does."""
    if has(c, 1) and u8(c, c.at) & 0x20:
        c.at += 2
        return 0x8100
    return typed_header(c, 6)


@cython.cfunc
@cython.exceptval(-1)
def is_snap(c: Cursor, at: cython.Py_ssize_t) -> cython.int:
    """An LLC header that carries an EtherType."""
    return at + 8 <= c.end and be16(c, at) == 0xAAAA and be32(c, at + 2) in (0x03000000, 0x030000F8)


@cython.cfunc
@cython.exceptval(-1)
def cooked(c: Cursor, size: cython.int, kind: cython.int, direction: cython.int, address: cython.int) -> cython.int:
    """Linux's `any` interface. The two versions hold the same fields at these different offsets."""
    if not has(c, size):
        return TRUNCATED
    if u8(c, c.at + address) == 6:
        c.packet.src_mac = be48(c, c.at + address + 1)
    if u8(c, c.at + direction) == 1:
        c.packet.dst_mac = BROADCAST
    c.at += size
    return be16(c, c.at - size + kind)


@cython.cfunc
@cython.exceptval(-1)
def bare_ip(c: Cursor) -> cython.int:
    if not has(c, 1):
        return TRUNCATED
    version: cython.int = u8(c, c.at) >> 4
    return IPV4 if version == 4 else IPV6 if version == 6 else NOT_IP


@cython.cfunc
@cython.exceptval(-1)
def loopback(c: Cursor) -> cython.int:
    if not has(c, 4):
        return TRUNCATED
    if be16(c, c.at + 2) in (IPV4, IPV6):  # some systems write an EtherType in place of the address family
        return typed_header(c, 4)
    family: cython.int = u8(c, c.at) | u8(c, c.at + 3)  # in the byte order of the machine that captured it
    c.at += 4
    return IPV4 if family == 2 else IPV6 if family in (10, 23, 24, 28, 30) else NOT_IP


@cython.cfunc
@cython.exceptval(-1)
def ppp(c: Cursor) -> cython.int:
    if has(c, 2) and be16(c, c.at) == 0xFF03:
        c.at += 2
    if not has(c, 2):
        return TRUNCATED
    compressed: cython.bint = u8(c, c.at) & 1
    protocol: cython.int = u8(c, c.at) if compressed else be16(c, c.at)
    c.at += 1 if compressed else 2
    return IPV4 if protocol == 0x21 else IPV6 if protocol == 0x57 else 0x8847 if protocol == 0x281 else NOT_IP


@cython.cfunc
@cython.exceptval(-1)
def mpls(c: Cursor) -> cython.int:
    """One label. MPLS does not say what it carries, so the first four bits after the last label must."""
    if not has(c, 5):
        return TRUNCATED
    c.at += 4
    if not u8(c, c.at - 2) & 1:
        return 0x8847
    if u8(c, c.at) >> 4 == 0:  # a pseudowire's control word
        c.at += 4
        return ETHERNET
    return bare_ip(c)


@cython.cfunc
@cython.exceptval(-1)
def nflog(c: Cursor) -> cython.int:
    if not has(c, 4):
        return TRUNCATED
    family: cython.int = u8(c, c.at)
    c.at += 4
    while has(c, 4):
        big_endian: cython.bint = u8(c, c.at + 2) == 0  # attribute numbers are small
        size: cython.int = be16(c, c.at) if big_endian else le16(c, c.at)
        attribute: cython.int = u8(c, c.at + (3 if big_endian else 2))
        if size < 4:
            return MALFORMED
        if attribute == 9:  # the packet
            c.at += 4
            return ARP if family == 3 else bare_ip(c)
        if attribute == 16 and size == 18 and has(c, 18):  # its Ethernet header
            c.packet.dst_mac, c.packet.src_mac = be48(c, c.at + 4), be48(c, c.at + 10)
        c.at += size + 3 & ~3
    return TRUNCATED


@cython.cfunc
@cython.exceptval(-1)
def radio(c: Cursor, link: cython.int) -> cython.int:
    """Pass the header in which a Wi-Fi driver describes the signal."""
    if not has(c, 8):
        return TRUNCATED
    if link == 192 and le32(c, c.at + 4) != 105:  # PPI can wrap other links too
        return UNKNOWN_LINK
    if link in (127, 192):  # radiotap, PPI
        c.at += le16(c, c.at + 2)
    elif link != 105:  # AVS, Prism
        c.at += be32(c, c.at + 4) if be16(c, c.at) == 0x8021 else 144
    return wifi(c)


@cython.cfunc
@cython.exceptval(-1)
def wifi(c: Cursor) -> cython.int:
    if not has(c, 2):
        return TRUNCATED
    control: cython.int = u8(c, c.at)
    flags: cython.int = u8(c, c.at + 1)
    if control & 0x4F != 0x08:  # anything but a data frame with a body
        return NOT_IP
    to_ap: cython.bint = flags & 1 != 0
    from_ap: cython.bint = flags & 2 != 0
    size: cython.int = 30 if to_ap and from_ap else 24
    qos: cython.int = size if control & 0x80 else 0
    if qos:
        size += 6 if flags & 0x80 else 2
    if not has(c, size):
        return TRUNCATED
    c.packet.dst_mac = be48(c, c.at + (16 if to_ap else 4))
    c.packet.src_mac = be48(c, c.at + (10 if not from_ap else 24 if to_ap else 16))
    if qos and u8(c, c.at + qos) & 0x80 and is_snap(c, c.at + size + 14):  # an aggregate: its first frame is read
        c.at += size
        return ethernet(c)
    if not is_snap(c, c.at + size):
        size = size + 3 & ~3  # some drivers pad the header
    c.at += size
    return ENCRYPTED if flags & 0x40 and not is_snap(c, c.at) else LLC
