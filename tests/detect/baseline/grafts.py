"""Cut captures in two, and give one host's traffic to another. All of it stays in files."""

import math
import random
import struct
from collections import Counter
from ipaddress import ip_address

from rimewatch.capture.files import read_frames
from rimewatch.meter.layout import SECOND
from tests.detect.baseline import plant

IPV4 = b"\x08\x00"
ROUTER = bytes.fromhex("02005e100001")  # carries a graft where the device's own router is unknown


def read_packets(path):
    """(seconds, frame) for each packet, and the link type."""
    packets, link = [], None
    for batch in read_frames([path]):
        data, link = bytes(batch.data), int(batch.index["link"][0]) if len(batch.index) else link
        for stamp, offset, size in batch.index[["stamp", "offset", "captured"]].tolist():
            packets.append((stamp / SECOND, data[offset : offset + size]))
    return packets, link


def cut(packets, share=0.5):
    times = [time for time, _ in packets]
    middle = min(times) + share * (max(times) - min(times))
    return [packet for packet in packets if packet[0] < middle], [packet for packet in packets if packet[0] >= middle]


def tagged(packets):
    """As a mirror gives them that tags only what comes from one side: the MAC with the most addresses behind it."""
    senders = Counter(
        mac for mac, _ in sorted({(frame[6:12], frame[26:30]) for _, frame in packets if frame[12:14] == IPV4})
    )
    side = max(senders, key=senders.get, default=None)
    tag = bytes.fromhex("8100000a")
    return [(time, frame[:12] + tag + frame[12:] if frame[6:12] == side else frame) for time, frame in packets]


def crowd(start, seconds, count=200):
    """Laptops on a network of their own, each browsing 130 sites."""
    packets, chance = [], random.Random(1)
    for number in range(count):
        laptop = plant.Host(f"10.77.0.{number + 2}", f"f0:18:98:77:00:{number:02x}")
        for visit in range(130):
            time, site = start + (visit + chance.random()) * seconds / 131, chance.randrange(3000)
            server = plant.outside(f"{20 + site // 200}.{site % 200}.1.1")
            answer = struct.pack("!6H", 1, 0x8180, 1, 1, 0, 0) + b"\x05s%04d\x03org\0\0\1\0\1" % site
            answer += b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + ip_address(server.address).packed
            resolver = plant.Host("10.77.0.1", plant.ROUTER.mac)
            packets += plant.datagrams(time, laptop, resolver, 53, b"\0\1\1\0\0\1" + bytes(6) + answer[12:27], answer)
            packets += plant.connection(time + 0.01, laptop, server, 443)
    return packets


def scan_by(address, mac, time):
    """It tries 200 ports of a neighbour."""
    target = plant.Host(address.rpartition(".")[0] + ".251", "00:80:f4:77:77:77")
    return plant.probes(time, plant.Host(address, mac), target, range(1, 201))


def beacon(chance, host, start, seconds=1230):
    """A call home of any period, jitter, size and kind: what it is, its server's address, and its packets."""
    period, jitter = math.exp(chance.uniform(math.log(2), math.log(300))), chance.choice((0, 0.1, 0.2, 0.3, 0.5, 0.9))
    size, port = (
        round(math.exp(chance.uniform(2, 8.5))),
        chance.choice((80, 443, 443, 8080, chance.randrange(1024, 32768))),
    )
    kind, named = (
        chance.choice(("connections", "connections", "heartbeats", "datagrams", "unanswered")),
        chance.random() < 0.4,
    )
    server, times = plant.outside(f"185.{chance.randrange(256)}.{chance.randrange(256)}.9"), [start]
    while times[-1] < start + seconds:
        times.append(times[-1] + period * chance.uniform(1 - jitter, 1 + jitter))
    packets = plant.lookup(start - 0.1, host, f"cdn.{chance.randbytes(4).hex()}.top", server.address) if named else []
    if kind == "heartbeats":
        packets += plant.heartbeats(times, host, server, port, min(size, 1400))
    else:
        make, last = {
            "connections": (plant.connection, size),
            "datagrams": (plant.datagrams, bytes(min(size, 1400))),
            "unanswered": (lambda time, host, server, port, _: plant.probes(time, host, server, [port]), None),
        }[kind]
        packets += plant.repeated(times, make, host, server, port, last)
    told = f"{kind} to {'a name' if named else 'an address'} on {port}, every {period:.0f} s ± {jitter:.0%}"
    return told, server.address, packets


def _ports(frame):
    start = 14 + 4 * (frame[14] & 15)
    return start, {int.from_bytes(frame[start : start + 2]), int.from_bytes(frame[start + 2 : start + 4])}


def behaviour(packets, actor, onset_s, peer=None):
    """An infected host's traffic with the outside from its onset, less the DNS and NTP that any host has."""
    own, begins, chosen = ip_address(actor).packed, packets[0][0] + onset_s, []
    for time, frame in packets:
        ends = frame[26:30], frame[30:34]
        if time >= begins and frame[12:14] == IPV4 and own in ends and not _ports(frame)[1] & {53, 123}:
            other = ip_address(ends[ends[0] == own])
            if str(other) == peer if peer else other.is_global and not other.is_multicast:
                chosen.append((time - begins, frame, ends[0] == own))
    return chosen


def on_port(acts, port):
    """The same behaviour with the server on another port."""
    moved = []
    for time, frame, outward in acts:
        at = _ports(frame)[0] + 2 * outward
        moved.append((time, frame[:at] + port.to_bytes(2) + frame[at + 2 :], outward))
    return moved


def graft(packets, acts, address, mac):
    """`packets` with `acts` done by the given device, from ten seconds in."""
    own, hardware = ip_address(address).packed, bytes.fromhex(mac.replace(":", ""))
    outbound = (frame for _, frame in packets if frame[12:14] == IPV4 and frame[26:30] == own and not frame[0] & 1)
    router = next((frame[:6] for frame in outbound if ip_address(frame[30:34]).is_global), ROUTER)
    added = [
        (
            packets[0][0] + 10 + time,
            router + hardware + frame[12:26] + own + frame[30:]
            if outward
            else hardware + router + frame[12:30] + own + frame[34:],
        )
        for time, frame, outward in acts
    ]
    return sorted(packets + added, key=lambda packet: packet[0])
