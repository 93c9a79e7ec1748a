"""Hosts, and the bytes of the headers they send."""

import ipaddress
from dataclasses import dataclass
from struct import pack

ICMP, TCP, UDP, GRE, ICMP6 = 1, 6, 17, 47, 58
FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32
SNAP = 240  # bytes kept of an IP payload; the record still gives the true length


@dataclass(slots=True, eq=False)
class Host:
    ip: bytes
    mac: bytes
    rtt: float = 0.001  # from the sensor to this host and back, in seconds
    ttl: int = 64
    window: int = 64240
    timestamps: bool = False
    ident: int = 0
    port: int = 49152

    @property
    def address(self) -> str:
        return str(ipaddress.ip_address(self.ip))

    @property
    def v6(self) -> bool:
        return len(self.ip) == 16

    def next_port(self) -> int:
        self.port = self.port + 1 if self.port < 65000 else 32768
        return self.port


def group(address: str | bytes) -> Host:
    """Return a multicast group, or a broadcast address, as something to send to."""
    parsed = ipaddress.ip_address(address)
    ip = parsed.packed
    if not parsed.is_multicast:
        return Host(ip, b"\xff" * 6)
    return Host(ip, b"\x33\x33" + ip[-4:] if len(ip) == 16 else bytes([1, 0, 0x5E, ip[1] & 127]) + ip[2:])


def checksum(data: bytes) -> bytes:
    # 2**16 is 1 modulo 65535, so the remainder of the whole number is the ones'-complement sum of its words.
    total = int.from_bytes(data) << (8 * (len(data) & 1))
    return (0xFFFF - total % 0xFFFF).to_bytes(2)


def kept(protocol: int, segment: bytes) -> bytes:
    """DNS is kept whole, since a name may be longer than SNAP."""
    return (
        segment
        if protocol == UDP and b"\0\x35" in (segment[:2], segment[2:4]) and len(segment) < 900
        else segment[:SNAP]
    )


def sealed(src: Host, dst: Host, protocol: int, segment: bytes, offset: int) -> bytes:
    """Fill in the checksum at `offset`. It covers only what is kept, as nobody can verify a snapped packet."""
    pseudo = b"" if protocol == ICMP else src.ip + dst.ip + pack("!HH", protocol, len(segment))
    return segment[:offset] + checksum(pseudo + kept(protocol, segment)) + segment[offset + 2 :]


def ip_header(
    src: Host, dst: Host, protocol: int, length: int, fragment: int = 0x4000, ttl: int | None = None
) -> bytes:
    ttl = ttl or src.ttl
    if len(src.ip) == 16:
        return pack("!IHBB", 6 << 28, length, protocol, ttl) + src.ip + dst.ip
    if not fragment & 0x1FFF:  # later fragments keep the identifier of the first
        src.ident = (src.ident + 1) & 0xFFFF
    head, addresses = pack("!HHHHBB", 0x4500, 20 + length, src.ident, fragment, ttl, protocol), src.ip + dst.ip
    return head + checksum(head + addresses) + addresses


def tcp_segment(
    src: Host,
    dst: Host,
    sport: int,
    dport: int,
    flags: int,
    seq: int,
    ack: int,
    window: int,
    options: bytes = b"",
    data: bytes = b"",
) -> bytes:
    words = 5 + len(options) // 4
    head = pack("!HHIIBBHI", sport, dport, seq & 0xFFFFFFFF, ack & 0xFFFFFFFF, words << 4, flags, window, 0)
    return sealed(src, dst, TCP, head + options + data, 16)


def udp_datagram(src: Host, dst: Host, sport: int, dport: int, data: bytes) -> bytes:
    return sealed(src, dst, UDP, pack("!HHHH", sport, dport, 8 + len(data), 0) + data, 6)


def icmp_message(src: Host, dst: Host, kind: int, code: int, body: bytes) -> bytes:
    return sealed(src, dst, ICMP6 if src.v6 else ICMP, bytes([kind, code, 0, 0]) + body, 2)


def arp_frame(operation: int, mac: bytes, ip: bytes, target_mac: bytes | None, target_ip: bytes) -> bytes:
    """Return an ARP frame; it is broadcast when `target_mac` is None."""
    head = (target_mac or b"\xff" * 6) + mac + pack("!HHHBBH", 0x0806, 1, 0x0800, 6, 4, operation)
    return head + mac + ip + (target_mac or bytes(6)) + target_ip
