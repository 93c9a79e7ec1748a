"""Captures of different kinds of network, for finding where the agent is slow. They are only ever read, never sent."""

import gzip
import random
import shutil
import struct

import numpy as np

from tests.benchmarks import polling
from tests.benchmarks.traffic import FILE_HEADER, START, SYN, Traffic
from tests.support.captures import pcap_bytes

LAN, ROUTER, FAR = 0x0A000000, 0x0A000001, 0xC6120000  # 10.0.0.0, and 198.18.0.0


def _datagram(micros, src, dst, payload):
    """A pcap record. `src` and `dst` are (address, port)."""
    macs = b"".join(b"\2\0" + (address if address < FAR else ROUTER).to_bytes(4) for address in (dst[0], src[0]))
    ip = struct.pack("!HHHHBBHII", 0x4500, 28 + len(payload), micros & 0xFFFF, 0, 64, 17, 0, src[0], dst[0])
    frame = macs + b"\x08\0" + ip + struct.pack("!4H", src[1], dst[1], 8 + len(payload), 0) + payload
    return struct.pack("<4I", *divmod(START + micros, 10**6), len(frame), len(frame)) + frame


def lookups(path, _):
    """200 clients ask 250,000 times in an hour about 20,000 names, a few of them very often."""
    chance = random.Random(1)
    with path.open("wb") as file:
        file.write(pcap_bytes([]))
        for number in range(250_000):
            site = int(20_000 ** chance.random())
            labels = b"www", b"site%d" % site, b"com"
            question = b"".join(bytes([len(label)]) + label for label in labels) + b"\0\0\1\0\1"
            record = struct.pack("!HHHIHI", 0xC00C, 1, 1, 300, 4, FAR + site)
            client, server = (LAN + chance.randrange(10, 210), chance.randrange(32768, 61000)), (ROUTER, 53)
            ident = chance.randrange(2**16)
            asked, answered = (struct.pack("!6H", ident, flags, 1, flags >> 15, 0, 0) for flags in (0x100, 0x8180))
            file.write(_datagram(number * 14_400, client, server, asked + question))
            file.write(_datagram(number * 14_400 + 900, server, client, answered + question + record))


def video(path, _):
    """Eight cameras stream 400,000 whole frames of 1,442 bytes to a recorder."""
    picture = random.Random(1).randbytes(1388)
    with path.open("wb") as file:
        file.write(pcap_bytes([]))
        for number in range(400_000):
            turn, camera = divmod(number, 8)
            header = struct.pack("!HHII", 0x8060, turn & 0xFFFF, turn * 200, camera)
            file.write(
                _datagram(number * 300, (LAN + 10 + camera, 6970), (LAN + 2, 5000 + 2 * camera), header + picture)
            )


def attacks(path, _):
    """In ten minutes, 200 hosts each scan a thousand ports, and five flood a server."""
    traffic = Traffic(seed=1)
    for number in range(200):
        traffic.scan(3 * number, LAN + 10 + number, LAN + 256 + number % 50)
    for number in range(5):
        times, ports = 100 * number + np.linspace(0, 20, 100_000), traffic.chance.integers(1024, 2**16, 100_000)
        traffic.send(times, (LAN + 512 + number, ports), (LAN + 2 + number, 80), SYN, seq=ports * 7919)
    path.write_bytes(FILE_HEADER + traffic.records())


def hosts(path, _, count=5000, connections=125_000):
    """Each host makes 25 short connections in an hour, to a few of 40 servers."""
    traffic = Traffic(seed=1)
    clients = traffic.chance.integers(count, size=connections)
    servers = (clients + traffic.chance.integers(3, size=connections)) % 40
    times, ports = traffic.chance.uniform(0, 3600, connections), traffic.chance.integers(32768, 61000, connections)
    traffic.connections(times, (LAN + 256 + clients, ports), (LAN + 2 + servers, 443), 300, 1200)
    path.write_bytes(FILE_HEADER + traffic.records())


def packed(path, bench):
    with bench.capture().open("rb") as plain, gzip.open(path, "wb", 6) as file:
        shutil.copyfileobj(plain, file)


WORKLOADS = {
    "small.pcap": lambda path, bench: hosts(path, bench, 20, 125),
    "dns.pcap": lookups,
    "polling.pcap": lambda path, _: polling.write(path, readable=True),
    "video.pcap": video,
    "attacks.pcap": attacks,
    "5000-hosts.pcap": hosts,
    "benchmark.pcap.gz": packed,
}
