"""Memory and disk under a flood and under reloads. Run by `make check-caps`."""

import json
import shutil
import socket
import statistics
import time

import msgspec
import psutil

from rimewatch.detect.model.bundle import default_bundle
from tests.benchmarks import flood
from tests.benchmarks.measure import RIMEWATCH, cost
from tests.daemon.test_evidence import shown
from tests.support.agent import Agent

RELOADS = 500


def test_evidence_of_a_flood_of_two_million_flows_stays_in_its_caps(tmp_path):
    flood.write(capture := tmp_path / "flood.pcap")
    replay = RIMEWATCH, "replay", capture, "--json"
    plain, keeping = cost(replay), cost([*replay, "--evidence", tmp_path / "kept"])
    sizes = [path.stat().st_size for path in (tmp_path / "kept").iterdir()]
    print(
        f"\n{plain.cpu:.2f} s and {plain.mb:.0f} MiB; with evidence {keeping.cpu:.2f} s, {keeping.mb:.0f} MiB, {sizes}"
    )
    assert keeping.mb <= 150 and max(sizes) <= 256 << 10
    files = {each["src_ip"]: each["rimewatch"]["evidence"] for each in map(json.loads, keeping.output.splitlines())}
    for _, scanner, _ in flood.SCANS:
        assert len(shown(tmp_path / "kept" / files[scanner], f"ip.src == {scanner}")) >= 100


def test_reloads_with_findings_pending_leave_memory_flat(lan, tmp_path):
    """Each reload brings a new model, and follows a scan from a new address. As many scans fill the tables first."""
    sources = [f"10.0.{1 + number // 250}.{1 + number % 250}" for number in range(2 * RELOADS)]
    lan.scanner.add_addresses(*(f"{source}/16" for source in sources))
    lan.target.ip("route add 10.0.0.0/16 dev eth0")
    manifest = shutil.copytree(default_bundle(), tmp_path / "model") / "manifest.json"
    fields = msgspec.json.decode(manifest.read_bytes())
    agent = Agent(lan.target, tmp_path, "-i", "eth0", config={"model": "model", "evidence": {"max_mb": 4}}).start()
    process, readings = psutil.Process(agent.process.pid), []
    for number, source in enumerate(sources):
        with lan.scanner.entered():
            for port in range(1, 61):
                with socket.socket() as probe:
                    probe.bind((source, 0))
                    probe.connect_ex((lan.target.address, port))
        time.sleep(0.15)  # or the sensor would thin its samples
        if number >= RELOADS:
            manifest.write_bytes(msgspec.json.encode(fields | {"name": f"model{number}"}))
            assert agent.reload()
            readings.append(process.memory_info().rss / 2**20)
    status = agent.status()
    stats = agent.stop()
    fifths = [statistics.median(readings[start : start + 100]) for start in range(0, RELOADS, 100)]
    print(f"\nMiB in each hundred reloads: {[round(each, 1) for each in fifths]}; {stats['incidents']} incidents")
    assert stats["incidents"] + stats["parsers"]["incidents_folded"] >= len(sources) * 0.9
    assert status["evidence"]["bytes"] <= 4 << 20
    assert fifths[-1] - fifths[0] < 5  # a model for each would take 400
