"""A small plant written as packets, and the commands run on it. Nothing here is sent."""

import contextlib
import io
import itertools
import json
import struct
from socket import AF_INET6, inet_aton, inet_pton
from typing import NamedTuple

from scapy.layers.dns import DNS, DNSQR, DNSRR

from rimewatch.cli import main
from tests.support.captures import START, write_pcap

SYN, RST, PSH, ACK, FIN = 2, 4, 8, 16, 1


class Host(NamedTuple):
    address: str
    mac: str


ROUTER = Host("10.1.0.1", "a4:2b:b0:00:10:01")
PLC = Host("10.1.0.10", "00:80:f4:00:20:02")
HMI = Host("10.1.0.11", "3c:52:82:00:30:03")
CAMERA = Host("10.1.0.12", "bc:ad:28:00:40:04")
LAPTOP = Host("10.1.0.13", "f0:18:98:00:50:05")
MONITOR = Host("10.1.0.14", "b8:27:eb:00:60:06")
STRANGER = Host("10.1.0.99", "00:e0:4c:00:70:07")

_ports = itertools.cycle(range(33000, 60000))


def outside(address):
    return Host(address, ROUTER.mac)


def _mac(host):
    return bytes.fromhex(host.mac.replace(":", ""))


def _ip(source, target, proto, body):
    hops_left = 57 if source.mac == ROUTER.mac and source != ROUTER else 64
    if ":" in source.address:
        ends = inet_pton(AF_INET6, source.address) + inet_pton(AF_INET6, target.address)
        header = struct.pack("!IHBB", 6 << 28, len(body), proto, hops_left)
        return _mac(target) + _mac(source) + b"\x86\xdd" + header + ends + body
    header = struct.pack("!BBHIBBH", 0x45, 0, 20 + len(body), 0, hops_left, proto, 0)
    ends = inet_aton(source.address) + inet_aton(target.address)
    return _mac(target) + _mac(source) + b"\x08\x00" + header + ends + body


def _tcp(source, target, ports, flags, seq, ack, size=0):
    return _ip(source, target, 6, struct.pack("!HHIIBBHI", *ports, seq, ack, 0x50, flags, 8192, 0) + bytes(size))


def _paced(time, frames):
    return [(time + place / 1000, frame) for place, frame in enumerate(frames)]


def connection(time, client, server, port, sent=100):
    up = next(_ports), port
    down = up[::-1]
    data = [_tcp(client, server, up, PSH | ACK, 101 + at, 501, min(1400, sent - at)) for at in range(0, sent, 1400)]
    opening = [_tcp(client, server, up, SYN, 100, 0), _tcp(server, client, down, SYN | ACK, 500, 101)]
    closing = [
        _tcp(server, client, down, PSH | ACK | FIN, 501, 101 + sent, 60),
        _tcp(client, server, up, FIN | ACK, 101 + sent, 562),
    ]
    return _paced(time, [*opening, _tcp(client, server, up, ACK, 101, 501), *data, *closing])


def heartbeats(times, client, server, port, sent=40, answered=30):
    """One connection that is opened at the first of these times, and carries a message at each."""
    up = next(_ports), port
    frames = [_tcp(client, server, up, SYN, 100, 0), _tcp(server, client, up[::-1], SYN | ACK, 500, 101)]
    packets = _paced(times[0] - 0.01, frames)
    for number, time in enumerate(times):
        seq, ack = 101 + number * sent, 501 + number * answered
        turns = (
            (client, server, up, PSH | ACK, seq, ack, sent),
            (server, client, up[::-1], PSH | ACK, ack, seq + sent, answered),
        )
        packets += _paced(time, [_tcp(*turn) for turn in turns])
    return packets


def probes(time, client, server, ports):
    return _paced(time, [_tcp(client, server, (next(_ports), port), SYN, 100, 0) for port in ports])


def datagrams(time, client, server, port, question=b"ping", answer=b"pong", own=None):
    own = own or next(_ports)
    turns = (client, server, own, port, question), (server, client, port, own, answer)
    return _paced(time, [_ip(a, b, 17, struct.pack("!HHHH", p, q, 8 + len(say), 0) + say) for a, b, p, q, say in turns])


def lookup(time, client, name, address, resolver=ROUTER):
    answer = DNS(qr=1, qd=DNSQR(qname=name), an=DNSRR(rrname=name, rdata=address))
    return datagrams(time, client, resolver, 53, bytes(DNS(qd=DNSQR(qname=name))), bytes(answer))


def arrival(time, host):
    """It asks for the router, as any host does once it has an address."""
    message = struct.pack("!HHBBH", 1, 0x800, 6, 4, 1) + _mac(host) + inet_aton(host.address)
    return [(time, b"\xff" * 6 + _mac(host) + b"\x08\x06" + message + bytes(6) + inet_aton(ROUTER.address))]


def routine(start, minutes, plc=PLC, hmi=HMI, camera=CAMERA):
    """The HMI polls the PLC, and the camera reports to a cloud whose address keeps changing."""
    packets = [packet for host in (plc, hmi, camera) for packet in arrival(start, host)]
    for time in range(start + 1, start + 60 * minutes, 30):
        cloud = f"52.{time // 300 % 200}.7.9"
        packets += connection(time, hmi, plc, 502)
        packets += lookup(time + 1, camera, "eu.cloud.camera-maker.com", cloud)
        packets += connection(time + 2, camera, outside(cloud), 443, sent=1000)
        packets += datagrams(time + 3, camera, outside(f"{60 + time // 60 % 30}.9.9.9"), 123)
    return packets


def browsing(start, host, sites=30):
    packets = arrival(start, host)
    for site in range(sites):
        packets += connection(start + 10 * site + 1, host, outside(f"80.{site}.0.1"), 443)
    return packets


def repeated(times, make, *arguments):
    return [packet for time in times for packet in make(time, *arguments)]


def stamped(packets):
    return [(START + time, frame) for time, frame in sorted(packets, key=lambda packet: packet[0])]


def in_process(*words):
    """Run a command, and return its exit status, output and errors."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as errors:
        return main(list(map(str, words))), out.getvalue(), errors.getvalue()


class Workbench:
    def __init__(self, folder, model):
        self.folder, self.model, self.baseline = folder, model, folder / "baseline.json"

    def capture(self, packets, name="traffic.pcap"):
        return write_pcap(self.folder / name, stamped(packets))

    def run(self, *words):
        code, out, errors = in_process(*words, "--model", self.model)
        assert code == 0, errors
        return out

    def learn(self, packets):
        return self.run("learn", self.capture(packets), "-o", self.baseline)

    def accept(self, *words):
        return self.run("accept", "--baseline", self.baseline, *words)

    def alerts(self, packets, *options):
        return [event for event in self.events(packets, *options) if event["rimewatch"].get("state") == "open"]

    def events(self, packets, *options):
        lines = self.run("replay", self.capture(packets), "--json", "--baseline", self.baseline, *options)
        return list(map(json.loads, lines.splitlines()))

    def reasons(self, packets):
        return [alert["rimewatch"]["reasons"][0]["text"] for alert in self.alerts(packets)]

    def device(self, host):
        devices = json.loads(self.baseline.read_text())["devices"]
        return next((device for device in devices if host.address in device["addresses"]), None)
