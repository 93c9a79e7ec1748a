"""Cut captures in two, and give one host's traffic to another. All of it stays in files."""

from ipaddress import ip_address

from rimewatch.capture.files import read_frames
from rimewatch.meter.layout import SECOND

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


def halves(packets):
    middle = (packets[0][0] + packets[-1][0]) / 2
    return [packet for packet in packets if packet[0] < middle], [packet for packet in packets if packet[0] >= middle]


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
