"""A detector is one file and one line."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from rimewatch.detect.registry import DETECTORS
from tests.detect.baseline.plant import HMI, PLC, connection, stamped
from tests.support.captures import write_pcap

WITH_TOY = """
import sys
from rimewatch.detect.registry import DETECTORS
from tests.detect.toy import Toy
DETECTORS.append(Toy)
from rimewatch.cli import main
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def run(tmp_path):
    capture = write_pcap(tmp_path / "ftp.pcap", stamped(connection(0, HMI, PLC, 21) + connection(1, PLC, HMI, 21)))

    def run(command, *options):
        (tmp_path / "config.yaml").write_text(
            f"toy: {{port: 21}}\nsite: {{rules: [{{family: forbidden_port, source: {PLC.address}}}]}}"
        )
        words = [sys.executable, "-c", WITH_TOY, command, capture, "--config", tmp_path / "config.yaml", *options]
        return subprocess.check_output(words, text=True, cwd=Path(__file__).parents[2])

    return run


def test_a_new_detector_is_configured_counted_and_silenced_by_a_rule(run, tmp_path):
    alerts = map(json.loads, run("replay", "--json", "--stats", tmp_path / "stats").splitlines())
    assert {(alert["rimewatch"]["family"], alert["src_ip"]) for alert in alerts} == {("forbidden_port", HMI.address)}
    figures = json.loads((tmp_path / "stats").read_text())
    assert (figures["detectors"]["toy"], figures["site"]["rules"][0]["hidden"]) == ({"contacts": 2}, 1)


def test_the_report_shows_it_with_its_advice_and_filter(run, tmp_path):
    run("report", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert f"Turn that service off on {PLC.address}." in page
    assert f"ip.addr == {PLC.address}" in page and page.count(">Muted</span>") == 1


def test_no_two_declarations_collide():
    titles = {(family.signature_id, family.signature) for detector in DETECTORS for family in detector.families}
    assert len(dict(titles)) == len(titles)
    assert len({detector.name for detector in DETECTORS}) == len(DETECTORS)
