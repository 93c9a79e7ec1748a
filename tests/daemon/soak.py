"""Twenty minutes of mixed traffic and attacks, with 50 reloads: nothing may grow. Run by `make soak`."""

import itertools
import os
import shutil
import statistics
import subprocess
import sys
import time

import psutil

from rimewatch.detect.model.bundle import default_bundle
from tests.support.agent import Agent, openings, scan
from tests.support.needs import need_tools
from tests.support.rsyslog import Rsyslog

SECONDS = float(os.environ.get("SOAK_SECONDS", 1200))
RELOADS = int(os.environ.get("SOAK_RELOADS", 50))
SCAN, FLOOD, SLOW = range(3)
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def test_memory_descriptors_and_threads_stay_flat(network, tmp_path):
    need_tools("hping3", "slowhttptest", "curl", "ping", "iperf3")
    sensor, client, attacker, server = (network.host() for _ in range(4))
    switch = network.switch(mirror_to=sensor)
    switch.plug(server, "10.0.0.1/24")
    switch.plug(client, "10.0.0.2/24")
    switch.plug(attacker, *(f"10.0.0.{last}/24" for last in range(10, 30)))
    shutil.copytree(default_bundle(), tmp_path / "model")
    start_ordinary_traffic(client, server, tmp_path)

    readings = []
    with Rsyslog(tmp_path / "collector", host=sensor, address="127.0.0.1", tls=True) as collector:
        configs = configurations(collector)
        agent = Agent(sensor, tmp_path, config=configs[0]).start()
        # A table takes its memory as it fills, which would hide a leak, or pass for one.
        for source in attacker.addresses[:10]:
            attack(SCAN, attacker, source, server.address)
            attack(FLOOD, attacker, source, server.address)
        process, began = psutil.Process(agent.process.pid), time.monotonic()
        for turn, source in zip(range(RELOADS), itertools.cycle(attacker.addresses)):
            attack(turn % 3, attacker, source, server.address)
            config = configs[turn % len(configs)]
            agent.configure(config)
            assert agent.reload() == ("no_such_key" not in config)
            time.sleep(max(began + SECONDS * (turn + 1) / RELOADS - time.monotonic(), 0))
            readings.append((process.memory_info().rss / 2**20, process.num_fds(), process.num_threads()))
            print(f"{time.monotonic() - began:5.0f} s {readings[-1][0]:6.1f} MB", *readings[-1][1:], flush=True)
        stopping = time.monotonic()
        stats = agent.stop()
        stop_s = time.monotonic() - stopping
    print({name: stats[name] for name in ("packets", "kernel_drops", "flows", "incidents", "peak_rss_mb")})
    print(f"stopped in {stop_s:.2f} s")

    fifth = RELOADS // 5  # the first is for each configuration to load what it needs
    early, late = readings[fifth : 2 * fifth], readings[-fifth:]
    memory, descriptors, threads = (
        statistics.median(reading[column] for reading in late) - statistics.median(reading[column] for reading in early)
        for column in range(3)
    )
    assert memory < 3 and descriptors <= 1 and threads <= 0, (memory, descriptors, threads)
    assert stats["peak_rss_mb"] <= 150
    assert stop_s < 5
    assert {"scan", "flood"} <= dict(openings(collector.alerts())).keys()


def start_ordinary_traffic(client, server, folder):
    (folder / "site").mkdir()
    (folder / "site/index.html").write_bytes(os.urandom(40_000))
    server.start(sys.executable, "-m", "http.server", "80", "--directory", folder / "site", **QUIET)
    server.start("iperf3", "--server", **QUIET)
    server.wait_for_port(80)
    server.wait_for_port(5201)
    seconds = int(SECONDS)
    client.start("ping", "-n", "-w", seconds, server.address, **QUIET)
    client.start("iperf3", "--client", server.address, "--udp", "--bitrate", "500K", "--time", seconds, **QUIET)
    client.start("curl", "--noproxy", "*", "--rate", "1/s", f"http://{server.address}/?[1-{seconds}]", **QUIET)


def attack(kind, attacker, source, target):
    if kind == SCAN:
        scan(attacker, target, source, ports="1-5000")
    elif kind == FLOOD:
        attacker.run("hping3", "-n", "-q", "-S", "-p", "81", "-i", "u200", "-c", "20000", target, check=False)
    else:
        attacker.run("slowhttptest", "-H", "-c", "100", "-r", "50", "-i", "3", "-l", "10", "-u", f"http://{target}/")


def configurations(collector):
    """Five in turn, so that each reload opens or closes something, and one in five is refused."""
    base = {"capture": {"interfaces": ["eth0"]}, "site": {"learn": True}}
    everything = base | {
        "capture": {"interfaces": ["eth0"], "filter": "not port 9"},
        "model": "model",
        "output": {"syslog": [collector.destination(scheme) for scheme in ("udp", "tcp", "tls")]},
        "telemetry": {"prometheus": {"enabled": True}, "sample_log": True, "sample_log_mb": 1},
    }
    plain = base | {"output": {"syslog": [collector.destination("tcp")]}}
    two_interfaces = plain | {"capture": {"interfaces": ["eth0", "eth9"]}}
    return [everything, plain, two_interfaces, everything, everything | {"no_such_key": 1}]
