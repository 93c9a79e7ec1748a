"""The blocks of a pcapng file. `order` is a struct byte order."""

import struct


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    return struct.pack(f"{order}II", kind, len(body) + 12) + body + struct.pack(f"{order}I", len(body) + 12)


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link=1, resolution=None, shift=None, snap=0, order="<"):
    body = struct.pack(f"{order}HHI", link, 0, snap)
    if resolution is not None:
        body += struct.pack(f"{order}HHB3x", 9, 1, resolution)
    if shift is not None:
        body += struct.pack(f"{order}HHq", 14, 8, shift)
    return block(1, body, order)


def packet(ticks, data, number=0, order="<"):
    return block(6, struct.pack(f"{order}5I", number, *divmod(ticks, 1 << 32), len(data), len(data)) + data, order)


def simple_packet(data, order="<"):
    return block(3, struct.pack(f"{order}I", len(data)) + data, order)
