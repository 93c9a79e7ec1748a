"""The agent on a live link between two namespaces: idle CPU, time to an alert, and the highest rate without drops.

Run by `make bench-live`, as root, with tcpreplay. Exits 1 if a target is missed.
"""

import re
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.agent import Agent, scan
from tests.support.netns import Network, stop
from tests.support.rsyslog import Rsyslog

RATES = (50_000, 100_000, 200_000, 400_000, 800_000)
SECONDS = 8  # long enough that the ring cannot hide a reader that is too slow
IDLE_S = 30
CLIENTS = [f"10.1.0.{last}" for last in range(1, 201)]
SERVERS = [f"10.2.0.{last}" for last in range(1, 21)]
FLOWS, AT_ONCE = 50_000, 500
SYN, ACK, DATA, FIN = 0x02, 0x10, 0x18, 0x11
# (from the client, flags, payload bytes): sixteen packets
EXCHANGE = [
    *[(True, SYN, 0), (False, SYN | ACK, 0), (True, ACK, 0)],
    *[(True, DATA, 120), (False, DATA, 1400), (False, DATA, 300), (True, ACK, 0), (True, DATA, 60)] * 2,
    *[(True, FIN, 0), (False, FIN, 0), (True, ACK, 0)],
]


def connection(number):
    ends = [(CLIENTS[number % len(CLIENTS)], 10_000 + number), (SERVERS[number // 7 % len(SERVERS)], 443)]
    sent = [number * 7919, number * 104729 % 2**31]
    for step, (from_client, flags, size) in enumerate(EXCHANGE):
        me, peer = (0, 1) if from_client else (1, 0)
        addresses = socket.inet_aton(ends[me][0]) + socket.inet_aton(ends[peer][0])
        ip = struct.pack("!BxHHHBB2x", 0x45, 40 + size, (number + step) & 0xFFFF, 0x4000, 64, 6) + addresses
        tcp = struct.pack("!HHIIBBH4x", ends[me][1], ends[peer][1], sent[me], sent[peer], 0x50, flags, 64240)
        sent[me] += size or flags & 3 > 0
        yield bytes([2, 0, 0, 0, 0, peer, 2, 0, 0, 0, 0, me, 8, 0]) + ip + tcp + bytes(size)


def write_traffic(path):
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        for first in range(0, FLOWS, AT_ONCE):
            for frames in zip(*map(connection, range(first, first + AT_ONCE)), strict=True):
                file.writelines(struct.pack("<4I", 0, 0, len(frame), len(frame)) + frame for frame in frames)


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def send(sender, traffic, rate):
    """Return how many packets went out, and at what rate."""
    limits = (f"--pps={rate}", "--pps-multi=100", f"--limit={rate * SECONDS}", "--loop=10")
    report = sender.run("tcpreplay", "--preload-pcap", "--intf1=eth0", *limits, traffic, timeout=300).stdout
    return int(re.search(r"Actual: (\d+)", report)[1]), float(re.search(r"([\d.]+) pps", report)[1])


def highest_rate(network, folder):
    sender, sensor = network.host("sender"), network.host("sensor")
    for host in (sender, sensor):
        host.sysctl("net.ipv6.conf.default.disable_ipv6=1")
    network.cable(sender, "10.0.0.1/24", sensor, "10.0.0.2/24")
    sender.add_addresses(*(f"{address}/32" for address in CLIENTS + SERVERS), interface="lo")
    traffic = folder / "traffic.pcap"
    write_traffic(traffic)

    peer = sensor.start("tcpdump", "-n", "-i", "eth0", "-B", "16384", "-w", "/dev/null", stderr=subprocess.PIPE)
    peer.stderr.readline()
    sent, _ = send(sender, traffic, 100_000)
    peer_us = cpu_seconds(peer) / sent * 1e6
    stop(peer, signal.SIGINT)

    best = 0
    print(f"{'packets/s':>10} {'dropped':>9} {'us/packet':>10} {'x tcpdump':>10} {'peak MB':>8}")
    for rate in RATES:
        agent = Agent(sensor, folder / str(rate), "-i", "eth0").start()
        before = cpu_seconds(agent.process)
        sent, reached = send(sender, traffic, rate)
        spent = cpu_seconds(agent.process) - before
        stats = agent.stop()
        lost, each_us = sent - stats["packets"], spent / stats["packets"] * 1e6
        print(f"{reached:10,.0f} {lost:9,} {each_us:10.2f} {each_us / peer_us:10.1f} {stats['peak_rss_mb']:8.0f}")
        if lost or stats["kernel_drops"]:
            break
        best = max(best, reached)
        if reached < 0.9 * rate:
            print("(the sender can go no faster)")
            break
    return best


def idle_share_and_alert_delay(network, folder):
    scanner, target = network.host("scanner"), network.host("target")
    network.cable(scanner, "10.0.0.1/24", target, "10.0.0.2/24")
    with Rsyslog(folder / "collector", host=target, address="127.0.0.1") as collector:
        agent = Agent(target, folder / "idle", "-i", "eth0", "--syslog", collector.url("udp")).start()
        before = cpu_seconds(agent.process)
        time.sleep(IDLE_S)
        share = (cpu_seconds(agent.process) - before) / IDLE_S
        began = time.monotonic()
        scan(scanner, target.address)
        collector.wait_for(collector.alerts)
        delay = time.monotonic() - began
        agent.stop()
    return share, delay


def main():
    with tempfile.TemporaryDirectory() as folder, Network() as network:
        idle, delay = idle_share_and_alert_delay(network, Path(folder))
        rate = highest_rate(network, Path(folder))
    results = [
        (f"idle: {idle:.2%} of a core (target: under 1%)", idle < 0.01),
        (f"from starting nmap to the alert in rsyslog: {delay:.2f} s (target: 3 s)", delay <= 3),
        (f"highest rate without drops: {rate:,.0f} packets/s (target: 100,000)", round(rate, -2) >= 100_000),
    ]
    for text, met in results:
        print("ok  " if met else "MISS", text)
    return not all(met for _, met in results)


if __name__ == "__main__":
    sys.exit(main())
