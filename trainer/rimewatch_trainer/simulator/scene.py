"""A scene: one network, its hosts, and the frames that a sensor there would record."""

import ipaddress
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from struct import pack

from rimewatch_trainer.simulator.dice import Dice
from rimewatch_trainer.simulator.tcp import ENDINGS, Tcp
from rimewatch_trainer.simulator.wire import (
    ICMP,
    ICMP6,
    UDP,
    Host,
    arp_frame,
    group,
    icmp_message,
    ip_header,
    kept,
    udp_datagram,
)

EPOCH = 1_750_000_000
INTERNET = ("32.0.0.0/3", "64.0.0.0/3", "200.0.0.0/5", "208.0.0.0/4")
FIRST_OCTETS = (*range(32, 96), *range(200, 224))
ERRORS = {  # (type, code) for IPv4, then for IPv6
    "host": ((3, 1), (1, 3)),
    "protocol": ((3, 2), (4, 1)),
    "port": ((3, 3), (1, 4)),
    "prohibited": ((3, 13), (1, 1)),
    "ttl": ((11, 0), (3, 0)),
}
Frame = tuple[float, bytes, int]  # time, kept bytes, length on the wire


class Scene:
    """Times are seconds from any origin, and frames may be added in any order."""

    def __init__(self, seed: int | str = 0, *, v6: bool = False, network: str | None = None) -> None:
        self.dice = dice = Dice(seed)
        self.frames: list[Frame] = []
        self.first, self.last = float("-inf"), float("inf")  # when the sensor records
        self.budget = dice.count(2500, 12000)  # the packets that a scenario aims to stay under
        self.quick_acks, self.ending = dice.chance(0.5), dice.choice(ENDINGS)
        self.shortest_frame = dice.pick(0, 60)  # a sensor on the sending host sees no padding
        self.lan_rtt = dice.wide(0.0002, 0.02)
        third = 4 * dice.randrange(64)
        usual = dice.pick(f"10.{dice.randrange(256)}", "172.20", "192.168") + f".{third}.0/22"
        self.network = ipaddress.ip_network(network or (f"fd00:{dice.getrandbits(16):x}::/118" if v6 else usual))
        self.v6 = self.network.version == 6
        self.taken: set[int] = set()
        self.router = self.host(1)

    def host(self, number: int | None = None) -> Host:
        """Return a new local host, at the given place in the network or at a free one."""
        dice = self.dice
        while number is None:
            room = min(self.network.num_addresses - 1, 255 if len(self.taken) < 200 else 1023)
            if len(self.taken) >= room - 1:
                raise ValueError(f"{self.network} is full")
            drawn = dice.randrange(2, room)
            number = None if drawn in self.taken else drawn
        self.taken.add(number)
        return self._host(self.network[number].packed, b"\x02" + dice.randbytes(5), self.lan_rtt * dice.uniform(1, 2))

    def hosts(self, count: int) -> list[Host]:
        return [self.host() for _ in range(count)]

    def remote(self) -> Host:
        """Return a new host beyond the router."""
        dice = self.dice
        ip = b"\x20\x01\x0d\xb8" + dice.randbytes(12) if self.v6 else bytes([dice.choice(FIRST_OCTETS)]) + dice.noise(3)
        return self._host(ip, self.router.mac, dice.wide(0.005, 0.3), hops=dice.randrange(3, 22))

    def anyone(self, remote_share: float = 0.35) -> Host:
        return self.remote() if self.dice.chance(remote_share) else self.host()

    def forged(self) -> Host:
        """Return a remote host with a made-up MAC in place of the router's."""
        host = self.remote()
        host.mac = b"\x02" + self.dice.randbytes(5)
        return host

    def crowd(self, count: int, remote_share: float = 0.35) -> list[Host]:
        """Return hosts that are all local or all remote."""
        remote = count > 900 or self.dice.chance(remote_share)
        return [self.remote() if remote else self.host() for _ in range(count)]

    def _host(self, ip: bytes, mac: bytes, rtt: float, hops: int = 0) -> Host:
        dice = self.dice
        ttl, window = dice.pick(64, 64, 128, 255) - hops, dice.pick(1024, 5840, 8192, 29200, 64240, 65535)
        return Host(ip, mac, rtt, ttl, window, dice.chance(0.7), dice.getrandbits(16), dice.randrange(32768, 65000))

    def span(self, packets_per_second: float, longest: float, shortest: float = 3.0) -> float:
        """Return how long traffic at this rate may last. Fast traffic overdraws the budget to last a few seconds."""
        return min(longest, max(self.budget, min(shortest * packets_per_second, 30000)) / packets_per_second)

    def times(self, rate: float, seconds: float, start: float = 0.0, jitter: float | None = None) -> Iterator[float]:
        """Yield the times of something that recurs: like clockwork, loosely or (jitter 1) at random."""
        dice, at = self.dice, start
        jitter = dice.pick(0.01, 0.3, 1) if jitter is None else jitter
        while at < start + seconds:
            yield at
            at += (1 - jitter + jitter * dice.expovariate(1)) / rate

    def after(self, at: float, host: Host) -> float:
        """Return when the sensor sees the host's answer to something seen at `at`."""
        return at + host.rtt * (1 + 0.3 * self.dice.random())

    def frame(self, frame: bytes, at: float, snapped: int = 0) -> None:
        frame = frame.ljust(self.shortest_frame, b"\0")
        self.frames.append((at, frame, len(frame) + snapped))

    def ip(
        self,
        src: Host,
        dst: Host,
        protocol: int,
        body: bytes,
        at: float,
        fragment: int = 0x4000,
        ttl: int | None = None,
    ) -> bytes:
        """Send an IP packet, and return its start for an ICMP error to quote."""
        start = kept(protocol, body)
        packet = ip_header(src, dst, protocol, len(body), fragment, ttl) + start
        link = dst.mac + src.mac + (b"\x86\xdd" if self.v6 else b"\x08\x00")
        self.frame(link + packet, at, len(body) - len(start))
        return packet

    def tcp(self, client: Host, server: Host, port: int, at: float, sport: int | None = None) -> Tcp:
        return Tcp(self, client, server, port, at, sport)

    def udp(
        self, src: Host, dst: Host, sport: int, dport: int, data: bytes, at: float, ttl: int | None = None
    ) -> bytes:
        return self.ip(src, dst, UDP, udp_datagram(src, dst, sport, dport, data), at, ttl=ttl)

    def udp_exchange(
        self,
        client: Host,
        server: Host,
        port: int,
        request: bytes,
        reply: bytes | None,
        at: float,
        sport: int | None = None,
    ) -> float:
        """Send a request and, unless it is None, the reply. Return the time of the reply."""
        sport, answered = sport or client.next_port(), self.after(at, server)
        self.udp(client, server, sport, port, request, at)
        if reply is not None:
            self.udp(server, client, port, sport, reply, answered)
        return answered

    def fragments(
        self, src: Host, dst: Host, sport: int, dport: int, data: bytes, at: float, with_first: bool = True
    ) -> None:
        """Send a UDP datagram as IPv4 fragments."""
        datagram = udp_datagram(src, dst, sport, dport, data)
        src.ident = (src.ident + (not with_first)) & 0xFFFF
        for start in range(0 if with_first else 1480, len(datagram), 1480):
            more = 0x2000 if start + 1480 < len(datagram) else 0
            self.ip(src, dst, UDP, datagram[start : start + 1480], at + start * 1e-8, more | start // 8)

    def icmp(self, src: Host, dst: Host, kind: int, code: int, body: bytes, at: float, ttl: int | None = None) -> bytes:
        return self.ip(src, dst, ICMP6 if self.v6 else ICMP, icmp_message(src, dst, kind, code, body), at, 0, ttl)

    def ping(
        self,
        src: Host,
        dst: Host,
        at: float,
        *,
        answered: bool = True,
        ident: int = 1,
        number: int = 1,
        data: bytes = bytes(56),
        ttl: int | None = None,
    ) -> bytes:
        body = pack("!HH", ident & 0xFFFF, number & 0xFFFF) + data
        if answered:
            self.icmp(dst, src, 129 if self.v6 else 0, 0, body, self.after(at, dst))
        return self.icmp(src, dst, 128 if self.v6 else 8, 0, body, at, ttl)

    def error(self, reporter: Host, sender: Host, reason: str, packet: bytes, at: float) -> None:
        """Send the ICMP error that `packet`, seen at `at`, provokes."""
        kind, code = ERRORS[reason][self.v6]
        self.icmp(reporter, sender, kind, code, bytes(4) + packet[:200], self.after(at, reporter))

    def arp(self, asker: Host, target: Host, at: float, *, answered: bool = True) -> None:
        """Look for a neighbour: by ARP or, over IPv6, by neighbour solicitation."""
        if self.v6:
            listeners = group(b"\xff\x02" + bytes(9) + b"\x01\xff" + target.ip[-3:])
            self.icmp(asker, listeners, 135, 0, bytes(4) + target.ip + b"\x01\x01" + asker.mac, at, 255)
            if answered:
                advert = b"\x60\0\0\0" + target.ip + b"\x02\x01" + target.mac
                self.icmp(target, asker, 136, 0, advert, self.after(at, target), 255)
            return
        self.frame(arp_frame(1, asker.mac, asker.ip, None, target.ip), at)
        if answered:
            self.arp_reply(target.mac, target.ip, asker, self.after(at, target))

    def arp_reply(self, mac: bytes, ip: bytes, told: Host, at: float) -> None:
        self.frame(arp_frame(2, mac, ip, told.mac, told.ip), at)

    def recorded(self) -> list[Frame]:
        return sorted((frame for frame in self.frames if self.first <= frame[0] <= self.last), key=itemgetter(0))

    def write(self, path: str | Path) -> list[float]:
        """Write a pcap file, in which time 0 is EPOCH, and return the times of its frames."""
        frames = self.recorded()
        parts = [pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)]
        for at, frame, length in frames:
            seconds, micros = divmod(round(at * 1e6), 10**6)
            parts += (pack("<IIII", EPOCH + seconds, micros, len(frame), length), frame)
        Path(path).write_bytes(b"".join(parts))
        return [frame[0] for frame in frames]
