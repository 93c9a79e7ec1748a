"""Large captures of TCP packets, made fast with numpy. They are only ever read, never sent."""

import ipaddress
import struct

import numpy as np

from rimewatch.meter.layout import SECOND

START = 1_750_000_000 * SECOND
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
RECORD = np.dtype(
    [
        *[(name, "<u4") for name in ("seconds", "microseconds", "captured", "length")],
        *[("dst_vendor", ">u2"), ("dst_mac", ">u4"), ("src_vendor", ">u2"), ("src_mac", ">u4"), ("type", ">u2")],
        *[(name, ">u2") for name in ("version", "total", "id", "fragment", "ttl_proto", "ip_checksum")],
        *[("src", ">u4"), ("dst", ">u4"), ("src_port", ">u2"), ("dst_port", ">u2"), ("seq", ">u4"), ("ack", ">u4")],
        *[("offset", "u1"), ("flags", "u1"), ("window", ">u2"), ("checksum", ">u2"), ("urgent", ">u2")],
        ("payload", "<u8"),  # its first bytes, or padding; the snap length cuts the rest
    ]
)
CAPTURED = RECORD.itemsize - 16
FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, CAPTURED, 1)


class Traffic:
    """Collects packets. Every argument is one value or an array, and times are seconds from START."""

    def __init__(self, seed):
        self.chance = np.random.default_rng(seed)
        self._parts = []

    def send(self, times, src, dst, flags, size=0, seq=0, ack=0):
        """`src` and `dst` are (address, port)."""
        rows = np.zeros(len(times), RECORD)
        rows["seconds"], rows["microseconds"] = np.divmod(START + (times * SECOND).astype(np.int64), SECOND)
        rows["captured"], rows["length"], rows["total"] = CAPTURED, max(CAPTURED, 54 + size), 40 + size
        rows["dst_vendor"] = rows["src_vendor"] = 0x0200
        rows["type"], rows["version"], rows["ttl_proto"], rows["offset"] = 0x0800, 0x4500, 0x4006, 0x50
        for side, (address, port) in (("src", src), ("dst", dst)):
            number = int(ipaddress.ip_address(address)) if isinstance(address, str) else address
            rows[side], rows[f"{side}_mac"], rows[f"{side}_port"] = number, number, port
        rows["seq"], rows["ack"], rows["flags"], rows["window"] = seq % 2**32, ack % 2**32, flags, 64240
        rows["id"] = self.chance.integers(2**16, size=len(rows))
        rows["payload"] = self.chance.integers(2**63, size=len(rows)) if size else 0
        self._parts.append(rows)

    def connections(self, times, client, server, asked, answered):
        """A handshake, one request, its answer and a close."""
        self.handshakes(times, client, server)
        self.exchanges(times + 0.03, client, server, asked, answered, number=0)
        self.send(times + 0.06, client, server, FIN | ACK, seq=asked + 1, ack=answered + 1)
        self.send(times + 0.07, server, client, FIN | ACK, seq=answered + 1, ack=asked + 2)
        self.send(times + 0.08, client, server, ACK, seq=asked + 2, ack=answered + 2)

    def handshakes(self, times, client, server):
        self.send(times, client, server, SYN)
        self.send(times + 0.01, server, client, SYN | ACK, ack=1)
        self.send(times + 0.02, client, server, ACK, seq=1, ack=1)

    def exchanges(self, times, client, server, asked, answered, number):
        """The `number`th request and answer of a connection, in bytes."""
        sent, received = 1 + number * asked, 1 + number * answered
        self.send(times, client, server, PSH | ACK, asked, seq=sent, ack=received)
        self.send(times + 0.0002, server, client, PSH | ACK if answered else ACK, answered, received, sent + asked)

    def scan(self, start, scanner, target, seconds=10):
        """The first thousand ports, all closed."""
        times, ports = start + np.linspace(0, seconds, 1000), self.chance.permutation(1000) + 1
        self.send(times, (scanner, 55555), (target, ports), SYN)
        self.send(times + 0.0003, (target, ports), (scanner, 55555), RST | ACK, ack=1)

    def records(self):
        """The packets collected since the last call, as pcap records in time order."""
        rows, self._parts = np.concatenate(self._parts, dtype=RECORD), []
        return rows[np.lexsort((rows["microseconds"], rows["seconds"]))].tobytes()
