"""Writes pcapng, which unlike pcap can hold frames of several link types."""

import struct

from rimewatch import __version__

SECTION, INTERFACE, PACKET = 0x0A0D0D0A, 1, 6
COMMENT, APPLICATION = 1, 4
LINK_ETHERNET = 1
PACKET_OVERHEAD = 40  # at most: the block's own 32 bytes, a VLAN tag and padding
_PACKET_HEAD = struct.Struct("<7I").pack


def section(comment: str) -> bytes:
    """The start of a file. Wireshark shows the comment among the file's properties."""
    options = _option(COMMENT, comment[:500]) + _option(APPLICATION, f"Rimewatch {__version__}") + bytes(4)
    return _block(SECTION, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1) + options)


def interface(link: int) -> bytes:
    return _block(INTERFACE, struct.pack("<HHI", link, 0, 0))


def packet(interface_number: int, stamp: int, frame: bytes, length: int) -> bytes:
    high, low = divmod(max(stamp, 0), 1 << 32)
    size = 32 + len(frame) + (padding := -len(frame) % 4)
    head = _PACKET_HEAD(PACKET, size, interface_number, high, low, len(frame), length & 0xFFFFFFFF)
    return head + frame + (size << 8 * padding).to_bytes(padding + 4, "little")


def with_tag(frame: bytes, vlan: int) -> bytes:
    """An Ethernet frame with the tag back in that the kernel took out."""
    return frame[:12] + struct.pack("!HH", 0x8100, vlan) + frame[12:]


def _option(code: int, text: str) -> bytes:
    value = text.encode(errors="replace")
    return struct.pack("<HH", code, len(value)) + _padded(value)


def _block(kind: int, body: bytes) -> bytes:
    size = struct.pack("<I", 12 + len(body := _padded(body)))
    return struct.pack("<I", kind) + size + body + size


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)
