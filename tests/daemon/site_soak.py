"""Two hours of a site of 50 devices, with a console in use and a scan now and then. Run by `make soak-site`."""

import mmap
import os
import statistics
import time

import numpy as np
import psutil

from rimewatch.store import database
from tests.benchmarks import history_live, live
from tests.console.check_console import peak_mb, session_at
from tests.support.agent import Agent, openings, rimewatch, scan
from tests.support.console import PASSWORD, serving
from tests.support.needs import need_tools

SECONDS = int(os.environ.get("SOAK_SECONDS", 7200))
TURNS, TURNS_A_SCAN = 120, 10
RATE = 1600  # packets a second
PAGES = ("/", "/incidents", "/devices", "/map", "/decisions", "/sensor")
MOST_MB = 150


def test_sensor_and_console_stay_level_and_small(network, tmp_path):
    need_tools("tcpreplay", "nmap")
    sender, sensor = live.link(network)
    scanners = [f"10.0.0.{10 + number}" for number in range(TURNS // TURNS_A_SCAN)]
    sender.add_addresses(*(f"{address}/24" for address in scanners))
    history_live.write_traffic(traffic := tmp_path / "traffic.pcap")
    agent = Agent(sensor, tmp_path, "-i", "eth0").start()
    rimewatch("console", "user", "ada", "--password-stdin", input=PASSWORD, env=agent.env, check=True)
    limits = f"--pps={RATE}", "--pps-multi=8", f"--limit={RATE * SECONDS}", "--loop=10000"
    sender.start("tcpreplay", "--timer=nano", "--intf1=eth0", *limits, traffic, **live.QUIET)

    own, together, stores = [], [], []
    with serving(tmp_path, "--config", agent.config, host=sensor, env=agent.env) as console, sender.entered():
        session, began = session_at(console.url), time.monotonic()
        processes = [psutil.Process(each.pid) for each in (agent.process, console)]
        for turn in range(TURNS):
            if turn % TURNS_A_SCAN == 0:
                scan(sender, sensor.address, scanners[turn // TURNS_A_SCAN], ports="1-100")
            for page in PAGES:
                session.get(console.url + page).raise_for_status()
            time.sleep(max(began + SECONDS * (turn + 1) / TURNS - time.monotonic(), 0))
            uses = [each.memory_info() for each in processes]
            sensor_mb, console_mb = (each.rss / 1e6 for each in uses)
            # Without the pages of files, which the kernel may take back, and so hide a leak.
            own.append([(each.rss - each.shared) / 1e6 for each in uses])
            together.append(together_mb(processes))
            stores.append(table_bytes(agent.state))
            used = f"sensor {sensor_mb:.1f} MB, console {console_mb:.1f}, together {together[-1]:.1f}"
            print(f"{time.monotonic() - began:5.0f} s: {used}, store {sum(stores[-1].values()):,} bytes", flush=True)
        peaks = peak_mb(agent.process), peak_mb(console)
    stats = agent.stop()
    print({name: stats[name] for name in ("packets", "kernel_drops", "flows", "incidents")}, "peaks in MB:", peaks)
    quarter = TURNS // 4
    grown = {name: size - stores[2 * quarter].get(name, 0) for name, size in stores[-1].items()}
    print("bytes added in the second half:", {name: size for name, size in grown.items() if size})

    for column in zip(*own, strict=True):
        assert statistics.median(column[-quarter:]) - statistics.median(column[quarter : 2 * quarter]) < 3
    assert sum(grown.values()) <= sum(stores[2 * quarter].values())
    assert stats["kernel_drops"] == 0
    assert {source for family, source in openings(agent.alerts()) if family == "scan"} >= set(scanners)
    assert max(together) < MOST_MB


def together_mb(processes):
    """Their resident pages, with those of a library that both have loaded counted once."""
    frames = set()
    for process in processes:
        with open(f"/proc/{process.pid}/pagemap", "rb", buffering=0) as pages:
            for mapping in process.memory_maps(grouped=False):
                if mapping.rss:
                    start, end = (int(edge, 16) // mmap.PAGESIZE for edge in mapping.addr.split("-"))
                    entries = np.frombuffer(os.pread(pages.fileno(), 8 * (end - start), 8 * start), np.uint64)
                    frames.update((entries[entries >> 63 == 1] & (1 << 55) - 1).tolist())  # those that are present
    return len(frames) * mmap.PAGESIZE / 1e6


def table_bytes(state):
    with database.reading(state) as db:
        return dict(map(tuple, db.execute("SELECT name, sum(pgsize) FROM dbstat GROUP BY name")))
