"""The agent on a live link between two namespaces: its CPU beside others', time to an alert, and the highest rate.

Run by `make bench-live`, as root, with tcpreplay and softflowd. Exits 1 if a target is missed.
"""

import argparse
import re
import signal
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.measure import table
from tests.support.agent import RIMEWATCH, Agent, scan
from tests.support.netns import Network, stop
from tests.support.rsyslog import Rsyslog

RATES = (50_000, 100_000, 200_000, 400_000, 800_000)
SECONDS = 8  # long enough that the ring cannot hide a reader that is too slow
IDLE_S = 30
RELEASED = "ea2f954"
ORDINARY_RATES = {1_600: RELEASED, 16_000: "softflowd"}  # and the peer to beat at each
WARM_S, ROUND_S, ROUNDS = 10, 8, 14
SCANS = 5
GIGABIT_RATE, CUT = 91_000, 256  # packets a second, of which eight in nine are full
CUTTING = f"""
import os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
from rimewatch.capture.live import bpf
from rimewatch.cli import main
bpf.ACCEPT_ALL = bpf.INSTRUCTION.pack(0x06, 0, 0, {CUT})
sys.exit(main())
"""
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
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


def connection(number, exchange=EXCHANGE):
    ends = [(CLIENTS[number % len(CLIENTS)], 10_000 + number), (SERVERS[number // 7 % len(SERVERS)], 443)]
    sent = [number * 7919, number * 104729 % 2**31]
    for step, (from_client, flags, size) in enumerate(exchange):
        me, peer = (0, 1) if from_client else (1, 0)
        addresses = socket.inet_aton(ends[me][0]) + socket.inet_aton(ends[peer][0])
        ip = struct.pack("!BxHHHBB2x", 0x45, 40 + size, (number + step) & 0xFFFF, 0x4000, 64, 6) + addresses
        tcp = struct.pack("!HHIIBBH4x", ends[me][1], ends[peer][1], sent[me], sent[peer], 0x50, flags, 64240)
        sent[me] += size or flags & 3 > 0
        yield bytes([2, 0, 0, 0, 0, peer, 2, 0, 0, 0, 0, me, 8, 0]) + ip + tcp + bytes(size)


def write_frames(path, frames):
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        file.writelines(struct.pack("<4I", 0, 0, len(frame), len(frame)) + frame for frame in frames)


def write_traffic(path):
    groups = (map(connection, range(first, first + AT_ONCE)) for first in range(0, FLOWS, AT_ONCE))
    write_frames(path, (frame for group in groups for turn in zip(*group, strict=True) for frame in turn))


def write_stream(path):
    write_frames(path, connection(0, EXCHANGE[:4] + 6000 * (8 * [(False, DATA, 1460)] + [(True, ACK, 0)])))


def cpu_seconds(process):
    """Of all its threads, to the nanosecond: the clock that clock_getcpuclockid(3) gives."""
    return time.clock_gettime(~process.pid << 3 | 2)


def send(sender, traffic, rate):
    """Return how many packets went out, and at what rate."""
    limits = (f"--pps={rate}", "--pps-multi=100", f"--limit={rate * SECONDS}", "--loop=10")
    report = sender.run("tcpreplay", "--preload-pcap", "--intf1=eth0", *limits, traffic, timeout=300).stdout
    return int(re.search(r"Actual: (\d+)", report)[1]), float(re.search(r"([\d.]+) pps", report)[1])


def link(network):
    """The sender owns every address in the traffic."""
    sender, sensor = network.host("sender"), network.host("sensor")
    for host in (sender, sensor):
        host.sysctl("net.ipv6.conf.default.disable_ipv6=1")
    network.cable(sender, "10.0.0.1/24", sensor, "10.0.0.2/24")
    sender.add_addresses(*(f"{address}/32" for address in CLIENTS + SERVERS), interface="lo")
    return sender, sensor


def side_by_side(sender, sensor, traffic, folder, rate, released):
    """Each program's share of a core in each round. All of them read the same packets at the same time."""
    agents = {
        "Rimewatch": Agent(sensor, folder / "default", "-i", "eth0"),
        "with the sample log": Agent(
            sensor, folder / "samples", "-i", "eth0", config={"telemetry": {"sample_log": True}}
        ),
        RELEASED: Agent(sensor, folder / "released", "-i", "eth0", program=[released]),
    }
    processes = {name: agent.start().process for name, agent in agents.items()}
    with sensor.entered(), socket.socket(type=socket.SOCK_DGRAM) as collector:  # softflowd must export somewhere
        collector.bind(("127.0.0.1", 0))
        export = "-n", f"127.0.0.1:{collector.getsockname()[1]}", "-v", "9", "-m", "65536"
        processes["softflowd"] = sensor.start("softflowd", "-d", "-i", "eth0", "-c", "none", *export, **QUIET)
        limits = f"--pps={rate}", "--pps-multi=8", f"--limit={rate * (WARM_S + ROUNDS * ROUND_S + 1)}", "--loop=3"
        sending = sender.start("tcpreplay", "--timer=nano", "--intf1=eth0", *limits, traffic, **QUIET)
        time.sleep(WARM_S)
        rounds = [shares(processes, ROUND_S) for _ in range(ROUNDS)]
        sending.wait(120)
        stop(processes["softflowd"])
    for agent in agents.values():
        assert agent.stop()["kernel_drops"] == 0
    return rounds


def shares(processes, seconds):
    before = {name: cpu_seconds(process) for name, process in processes.items()}
    time.sleep(seconds)
    return {name: (cpu_seconds(process) - before[name]) / seconds for name, process in processes.items()}


def ordinary(network, folder, released):
    sender, sensor = link(network)
    rows = []
    for rate, peer in ORDINARY_RATES.items():
        rounds = side_by_side(sender, sensor, folder / "traffic.pcap", folder / f"at-{rate}", rate, released)
        rows.append([f"{rate:,}", *(f"{statistics.median(each[name] for each in rounds):.2%}" for name in rounds[0])])
        rows[-1].append(f"{statistics.mean(each['Rimewatch'] for each in rounds):.2%}")
        times = {other: statistics.median(each["Rimewatch"] / each[other] for each in rounds) for other in rounds[0]}
        said, logging = f"at {rate:,} packets/s:", 1 / times["with the sample log"]
        ratios = f"{times[RELEASED]:.2f} of {RELEASED}'s CPU, {times['softflowd']:.2f} of softflowd's"
        yield f"{said} {ratios} (target: no more than {peer}'s)", times[peer] <= 1
        yield f"{said} the sample log adds {logging - 1:.0%} (target: 25%)", logging <= 1.25
    table(["Packets a second", *rounds[0], "Rimewatch, in all rounds"], rows)


def gigabit(network, folder, _):
    """What a sensor adds to the machine's work, and what it would if the kernel cut every frame short."""
    sender, sensor = link(network)
    write_stream(stream := folder / "stream.pcap")
    programs = {"none": None, "whole frames": RIMEWATCH, f"cut to {CUT} bytes": [sys.executable, "-c", CUTTING]}
    used = {name: [] for name in programs}
    for turn, (name, program) in enumerate(3 * list(programs.items())):
        agent = program and Agent(sensor, folder / f"gigabit-{turn}", "-i", "eth0", program=program).start()
        limits = f"--pps={GIGABIT_RATE}", "--pps-multi=64", f"--limit={GIGABIT_RATE * 7}", "--loop=20"
        sending = sender.start("tcpreplay", "--preload-pcap", "--timer=nano", "--intf1=eth0", *limits, stream, **QUIET)
        time.sleep(2)
        # On a veth pair the kernel fills the ring in the sender's time.
        share = shares({"sender": sending} | ({"agent": agent.process} if agent else {}), 4)
        sending.wait(60)
        used[name].append((share["sender"], share.get("agent", 0), agent.stop()["kernel_drops"] if agent else 0))
    medians = {name: [statistics.median(column) for column in zip(*runs, strict=True)] for name, runs in used.items()}
    rows = [[name, f"{kernel:.1%}", f"{own:.1%}"] for name, (kernel, own, _) in medians.items()]
    table(["Sensor", "The sender and the kernel", "The sensor"], rows)
    drops = sum(dropped for *_, dropped in used["whole frames"])
    yield f"a gigabit stream: {drops} packets dropped (target: none)", not drops


def fastest(network, folder, _):
    rate = highest_rate(*link(network), folder / "traffic.pcap", folder)
    yield f"highest rate without drops: {rate:,.0f} packets/s (target: 100,000)", round(rate, -2) >= 100_000


def highest_rate(sender, sensor, traffic, folder):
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


def idle(network, folder, _):
    scanner, target = network.host("scanner"), network.host("target")
    network.cable(scanner, "10.0.0.1/24", target, "10.0.0.2/24")
    sources = [f"10.0.0.{10 + number}" for number in range(SCANS)]
    scanner.add_addresses(*(f"{source}/24" for source in sources))
    with Rsyslog(folder / "collector", host=target, address="127.0.0.1") as collector:
        agent = Agent(target, folder / "idle", "-i", "eth0", "--syslog", collector.url("udp")).start()
        time.sleep(WARM_S)
        share = shares({"agent": agent.process}, IDLE_S)["agent"]
        delays = []
        for source in sources:
            began = time.monotonic()
            scan(scanner, target.address, source)
            collector.wait_for(lambda source=source: any(alert["src_ip"] == source for alert in collector.alerts()))
            delays.append(time.monotonic() - began)
            time.sleep(5)
        agent.stop()
    yield f"idle: {share:.3%} of a core (target: under 0.1%)", share < 0.001
    took = f"{min(delays):.2f} to {max(delays):.2f} s"
    yield f"from starting nmap to the alert in rsyslog: {took} (target: 2 s)", max(delays) <= 2


def main():
    parts = {part.__name__: part for part in (idle, ordinary, gigabit, fastest)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(parts)}")
    parser.add_argument("--released", type=Path, required=True, help=f"the `rimewatch` command of commit {RELEASED}")
    args, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as folder:
        if args.parts != ["idle"]:
            write_traffic(Path(folder, "traffic.pcap"))
        for name in args.parts or parts:
            with Network() as network:
                for text, met in parts[name](network, Path(folder), args.released.absolute()):
                    print("ok  " if met else "MISS", text, flush=True)
                    missed |= not met
    return missed


if __name__ == "__main__":
    sys.exit(main())
