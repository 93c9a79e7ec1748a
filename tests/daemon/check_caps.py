"""Memory and disk under a flood and under reloads. Run by `make check-caps`."""

import json
import shutil
import statistics

import msgspec
import psutil
import pytest

from rimewatch.detect.model.bundle import default_bundle
from tests.benchmarks import flood
from tests.benchmarks.measure import RIMEWATCH, cost
from tests.daemon.test_evidence import shown
from tests.support.agent import Agent, scan

RELOADS = 500


def test_evidence_of_a_flood_of_two_million_flows_stays_in_its_caps(tmp_path):
    replay = RIMEWATCH, "replay", flood.write(tmp_path / "flood.pcap"), "--json"
    plain, keeping = cost(replay), cost([*replay, "--evidence", tmp_path / "kept"])
    sizes = [path.stat().st_size for path in (tmp_path / "kept").iterdir()]
    print(
        f"\n{plain.cpu:.2f} s and {plain.mb:.0f} MiB; with evidence {keeping.cpu:.2f} s, {keeping.mb:.0f} MiB, {sizes}"
    )
    assert keeping.mb <= 150 and max(sizes) <= 256 << 10
    files = {each["src_ip"]: each["rimewatch"]["evidence"] for each in map(json.loads, keeping.output.splitlines())}
    for _, scanner, _ in flood.SCANS:
        assert len(shown(tmp_path / "kept" / files[scanner], f"ip.src == {scanner}")) >= 100


@pytest.mark.parametrize("changing", [False, True], ids=["the same model", "a new model each time"])
def test_reloads_with_findings_pending_leave_memory_flat(lan, tmp_path, changing):
    """Each reload is followed by a scan from a new address, whose incident is still open at the end."""
    sources = [f"10.0.{1 + number // 250}.{1 + number % 250}" for number in range(RELOADS)]
    lan.scanner.add_addresses(*(f"{source}/16" for source in sources))
    lan.target.ip("route add 10.0.0.0/16 dev eth0")
    manifest = shutil.copytree(default_bundle(), tmp_path / "model") / "manifest.json"
    fields = msgspec.json.decode(manifest.read_bytes())
    agent = Agent(lan.target, tmp_path, "-i", "eth0", config={"model": "model", "evidence": {"max_mb": 4}}).start()
    process, readings = psutil.Process(agent.process.pid), []
    for number, source in enumerate(sources):
        scan(lan.scanner, lan.target.address, source, ports="1-40")
        manifest.write_bytes(msgspec.json.encode(fields | {"name": f"model{number * changing}"}))
        assert agent.reload()
        readings.append(process.memory_info().rss / 2**20)
    status = agent.status()
    stats = agent.stop()
    fifths = [statistics.median(readings[start : start + 100]) for start in range(0, RELOADS, 100)]
    print(f"\nMiB in each hundred reloads: {[round(each, 1) for each in fifths]}; {stats['incidents']} incidents")
    assert stats["incidents"] >= RELOADS * 0.9 and status["evidence"]["bytes"] <= 4 << 20
    assert fifths[-1] - fifths[1] < 5  # the incidents and their flows take some; a model for each would take 400
