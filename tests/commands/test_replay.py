import csv
import json
import os
import shutil

import pytest

from rimewatch.cli import main
from rimewatch.daemon.selftest import PORTS, SCANNER, port_scan
from rimewatch.detect.model.bundle import default_bundle
from tests.support.agent import openings, rimewatch
from tests.support.captures import write_pcap
from tests.support.costly import goose_rivals
from tests.support.rsyslog import Rsyslog

THE_SCAN = [("scan", str(SCANNER.ip))]
PACKETS = 2 * PORTS + 2


@pytest.fixture
def capture(tmp_path):
    data, index = port_scan(1_700_000_005_000_000)
    packets = [(stamp / 1e6, data[offset : offset + size]) for stamp, offset, size, *_ in index.tolist()]
    return write_pcap(tmp_path / "scan.pcap", packets)


def replay(*words):
    return main(["replay", *map(str, words)])


def alerts(text):
    return [json.loads(line) for line in text.splitlines()]


def test_statistics_and_a_row_for_every_sample(capture, tmp_path, capsys):
    (tmp_path / "samples.csv").write_text("from an earlier run\n")
    assert replay(capture, "--json", "--stats", tmp_path / "stats", "--sample-log", tmp_path / "samples.csv") == 0
    assert openings(alerts(capsys.readouterr().out)) == THE_SCAN
    stats = json.loads((tmp_path / "stats").read_text())
    counts = ("packets", "tcp_packets", "udp_packets", "kernel_drops", "flows", "flows_evicted", "incidents")
    assert [stats[name] for name in counts] == [PACKETS, PACKETS, 0, 0, PORTS, 0, 1]
    assert {"skipped", "samples_shed"} <= stats.keys()
    assert stats["cpu_percent"] > 0 and stats["peak_rss_mb"] > 0

    rows = list(csv.DictReader((tmp_path / "samples.csv").read_text().splitlines()))
    assert len(rows) == stats["samples"] > 0
    assert {row["src_ip"] for row in rows} == {str(SCANNER.ip)}
    assert "scan" in {row["verdict"] for row in rows}
    assert rows[0]["time"].startswith("2023-11-14T22:13:2")
    shares = sorted(float(row["inference_us"]) for row in rows)
    assert stats["latency_us"]["max"] == pytest.approx(shares[-1], abs=0.01)
    assert stats["latency_us"]["p50"] == pytest.approx(shares[(len(shares) - 1) // 2], rel=0.03, abs=0.01)


def test_people_get_a_table_and_speed_changes_no_incident(capture, capsys):
    assert replay(capture) == 0
    table = capsys.readouterr().out
    assert str(SCANNER.ip) in table and table.endswith("1 incident.\n")
    assert replay(capture, "--speed", "5") == 0
    assert capsys.readouterr().out.endswith(table)


def test_only_the_destinations_on_the_command_line_get_alerts(capture, tmp_path, monkeypatch):
    for variable in ("STATE_DIRECTORY", "LOGS_DIRECTORY"):
        monkeypatch.setenv(variable, str(tmp_path / "daemon"))
    with Rsyslog(tmp_path / "collector") as collector:
        (tmp_path / "c.yaml").write_text(f"output: {{syslog: ['{collector.url('udp')}']}}\nsite: {{learn: true}}")
        assert replay(capture, "--config", tmp_path / "c.yaml", "--syslog", collector.url("tcp")) == 0
        collector.wait_for(lambda: "close" in [alert["rimewatch"]["state"] for alert in collector.alerts()])
    assert openings(collector.alerts()) == THE_SCAN
    assert not (tmp_path / "daemon").exists()


def test_a_capture_cut_mid_packet_is_scored_up_to_the_cut(capture, tmp_path):
    os.truncate(capture, capture.stat().st_size - 10)
    with capture.open("rb") as stdin:
        done = rimewatch("replay", "-", "--json", "--stats", tmp_path / "stats", stdin=stdin)
    assert (done.returncode, openings(alerts(done.stdout))) == (0, THE_SCAN)
    assert done.stderr.count("\n") == 1 and "cut" in done.stderr
    assert json.loads((tmp_path / "stats").read_text())["packets"] == PACKETS - 1


def test_it_says_why_nothing_came_out(tmp_path, caplog):
    assert replay(write_pcap(tmp_path / "usb.pcap", [bytes(64)], link=220)) == 0
    assert "link type" in caplog.text


def test_incidents_without_any_flow_are_not_called_nothing(tmp_path, caplog, capsys):
    frames = [frame for _ in range(5) for frame in goose_rivals(1)]
    assert replay(write_pcap(tmp_path / "bay.pcap", frames), "--json") == 0
    assert "ics_command" in capsys.readouterr().out and "metered" not in caplog.text


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("missing.pcap", "missing.pcap"),
        ("scan.pcap empty", "empty"),
        ("notes.txt", "notes.txt"),
        ("scan.pcap --model nowhere", "nowhere"),
        ("scan.pcap --model broken", "model.onnx"),
        ("scan.pcap --config notes.txt", "notes.txt"),
        ("scan.pcap --baseline notes.txt", "notes.txt"),
        ("scan.pcap --syslog ftp://127.0.0.1", "ftp://"),
        ("scan.pcap --speed 0", "--speed"),
        ("scan.pcap --stats ./scan.pcap", "would be overwritten"),
        ("scan.pcap --sample-log scan.pcap", "would be overwritten"),
        ("scan.pcap --model broken --stats broken/manifest.json", "would be overwritten"),
        ("scan.pcap --stats out --sample-log ./out", "both"),
        ("scan.pcap --stats nowhere/out", "nowhere/out"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(capture, tmp_path, monkeypatch, capsys, words, named):
    monkeypatch.chdir(tmp_path)
    before = capture.read_bytes()
    (tmp_path / "empty").touch()
    (tmp_path / "notes.txt").write_text("neither a capture nor a configuration\n")
    (shutil.copytree(default_bundle(), tmp_path / "broken") / "model.onnx").write_bytes(b"nonsense")
    assert replay(*words.split()) == 2
    out, errors = capsys.readouterr()
    assert (out, errors.count("\n"), capture.read_bytes()) == ("", 1, before)
    assert named in errors


def test_a_rule_for_a_misspelt_family_is_refused(capture, tmp_path, capsys):
    (tmp_path / "c.yaml").write_text("site: {rules: [{family: Scan}, {family: brute-force}]}")
    assert replay(capture, "--config", tmp_path / "c.yaml") == 2
    assert "`site.rules[1].family`: 'brute-force' is none of" in capsys.readouterr().err
