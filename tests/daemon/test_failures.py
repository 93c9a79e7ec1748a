"""The daemon keeps detecting, whatever happens around it."""

import shutil
import signal
import socket
import sys
import threading
import time
from datetime import datetime
from pathlib import Path

import pytest

from rimewatch.detect.model.bundle import default_bundle
from tests.support.agent import Agent, json_lines, openings, scan
from tests.support.disks import small_disk
from tests.support.netns import stop
from tests.support.rsyslog import Rsyslog

YEAR = 365 * 86400
ETH0 = {"capture": {"interfaces": ["eth0"]}}


def assert_detects(agent, lan, number):
    source = lan.scanner.addresses[number]
    scan(lan.scanner, lan.target.address, source)
    agent.wait_for_scan(source)


def test_the_interface_is_absent_at_start_goes_down_and_is_recreated(lan, tmp_path):
    lan.target.ip("link delete eth0")
    agent = Agent(lan.target, tmp_path, config=ETH0).start()
    lan.connect()
    agent.wait_for_link("up")
    assert_detects(agent, lan, 0)

    lan.target.ip("link set eth0 down")
    agent.wait_for_link("down")
    lan.target.ip("link set eth0 up")
    agent.wait_for_link("up")
    assert_detects(agent, lan, 1)

    lan.target.ip("link delete eth0")
    agent.wait_for_link("absent")
    lan.connect()
    agent.wait_for_link("up")
    assert_detects(agent, lan, 2)
    assert agent.stop()["incidents"] == 3


def test_the_clock_steps_a_year_either_way(lan, tmp_path):
    offset = tmp_path / "offset"
    offset.write_text("0")
    program = (sys.executable, Path(__file__).with_name("stepped_clock.py"))
    agent = Agent(lan.target, tmp_path, config=ETH0, program=program, env={"CLOCK_OFFSET": offset}).start()
    for number, seconds in enumerate((0, YEAR, 0, -YEAR)):
        (tmp_path / "next").write_text(str(seconds))
        (tmp_path / "next").replace(offset)
        assert_detects(agent, lan, number)
        opening = next(alert for alert in agent.alerts() if alert["src_ip"] == lan.scanner.addresses[number])
        assert datetime.fromisoformat(opening["timestamp"]).timestamp() == pytest.approx(time.time() + seconds, abs=90)
    assert agent.status()["troubles"] == []
    assert agent.stop()["incidents"] == 4


def test_the_disk_is_full(lan, tmp_path):
    card = tmp_path / "card"
    card.mkdir()
    with small_disk(card) as disk:
        disk.fill()
        with Rsyslog(tmp_path / "collector", host=lan.target, address="127.0.0.1") as collector:
            config = ETH0 | {
                "output": {"syslog": [collector.url("tcp")]},
                "telemetry": {"sample_log": True, "interval_s": 1},
                "site": {"learn": True},
            }
            agent = Agent(lan.target, tmp_path, config=config, files=card).start()
            assert_detects(agent, lan, 0)
            collector.wait_for(collector.alerts)
            agent.wait_for(lambda: "eve.json" in str(agent.status()["troubles"]), "the loss to show")
            assert "samples.csv: No space left on device" in agent.status()["troubles"]

            disk.free()
            assert_detects(agent, lan, 1)
            agent.stop()
        on_disk = [event for event in json_lines(agent.logs / "eve.json") if event["event_type"] == "alert"]
        assert ("scan", lan.scanner.addresses[1]) in openings(on_disk)


def test_reloads_lose_no_packet_or_incident_and_bad_ones_change_nothing(lan, tmp_path):
    model = shutil.copytree(default_bundle(), tmp_path / "model")
    good = {"capture": {"interfaces": ["eth0"], "filter": "ip"}, "model": "model"}
    agent = Agent(lan.target, tmp_path, config=good).start()
    assert_detects(agent, lan, 0)
    first_model = agent.status()["model"]

    with Datagrams(lan) as datagrams:
        graph = (model / "model.onnx").read_bytes()
        (model / "model.onnx").write_bytes(graph[: len(graph) // 2])
        assert not agent.reload()
        assert "model.onnx: damaged" in agent.status()["troubles"][0]
        (model / "model.onnx").write_bytes(graph)

        # Each of these would silence the next scan if any part of it stayed in force.
        silence = {"site": {"rules": [{"family": "scan", "source": lan.scanner.addresses[1]}]}}
        for fault in (
            {"memroy_mb": 200},
            {"capture": {"interfaces": ["eth0"], "filter": "no such syntax"}},
            {"output": {"syslog": [{"url": "tls://127.0.0.1", "ca_file": "missing.pem"}]}},
        ):
            agent.configure(good | silence | fault)
            assert not agent.reload()
        assert agent.status()["model"] == first_model
        assert_detects(agent, lan, 1)

        manifest = model / "manifest.json"
        name = first_model.partition("@")[0]
        manifest.write_text(manifest.read_text().replace(f'"{name}"', '"second"', 1))
        rule = {"site": {"rules": [{"family": "scan", "source": lan.scanner.addresses[2]}]}}
        agent.configure(good | rule | {"capture": {"interfaces": ["eth0"], "filter": "tcp or udp port 9999"}})
        assert agent.reload()
    scan(lan.scanner, lan.target.address, lan.scanner.addresses[2])
    assert_detects(agent, lan, 3)

    status = agent.status()
    assert (status["troubles"], status["model"].partition("@")[0]) == ([], "second")
    assert status["site"]["rules"][0]["hidden"] > 0
    assert "close" not in [alert["rimewatch"]["state"] for alert in agent.alerts()]
    stats = agent.stop()
    assert (stats["udp_packets"], stats["kernel_drops"]) == (datagrams.sent, 0)
    scanners = [source for family, source in openings(agent.alerts()) if family == "scan"]
    assert scanners == [lan.scanner.addresses[number] for number in (0, 1, 3)]


class Datagrams(threading.Thread):
    """A steady, counted stream, for as long as the block lasts."""

    def __init__(self, lan):
        super().__init__()
        self.sent = 0
        self._done = threading.Event()
        with lan.target.entered():
            self._sink = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        with lan.scanner.entered():
            self._source = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._sink.bind((lan.target.address, 9999))
        self._source.bind((lan.scanner.addresses[-1], 0))
        self._source.connect(self._sink.getsockname())

    def __enter__(self):
        self.start()
        return self

    def run(self):
        while self.sent < 50_000 and not self._done.wait(0.002):
            self._source.send(b"%d" % self.sent)
            self.sent += 1

    def __exit__(self, *_):
        self._done.set()
        self.join()
        self._source.close()
        self._sink.close()


def test_a_power_cut_leaves_files_torn_or_full_of_zeros(lan, tmp_path):
    collector = Rsyslog(tmp_path / "collector", host=lan.target, address="127.0.0.1")  # down, so that alerts spool
    config = ETH0 | {
        "output": {"syslog": [collector.url("tcp")]},
        "telemetry": {"sample_log": True},
        "site": {"learn": True},
    }
    agent = Agent(lan.target, tmp_path, config=config).start()
    assert_detects(agent, lan, 0)
    agent.stop()  # a clean end, so that every kind of file exists
    for number, damage in enumerate((lambda data: data[: len(data) * 2 // 3], lambda data: bytes(len(data))), 1):
        files = [path for folder in (agent.state, agent.logs) for path in folder.rglob("*") if path.is_file()]
        assert len(files) >= 4
        for path in files:
            path.write_bytes(damage(path.read_bytes()))
        with collector:
            agent.start()
            assert_detects(agent, lan, number)
            expected = ("scan", lan.scanner.addresses[number])
            collector.wait_for(lambda expected=expected: expected in openings(collector.alerts()))
            agent.wait_for(lambda: json_lines(agent.logs / "eve.json"), "eve.json to be readable")
            stop(agent.process, signal.SIGKILL)  # this leaves a stale status socket too


def test_a_reload_that_fails_in_an_unforeseen_way_is_refused_too(lan, tmp_path):
    faulty = (
        "import sys, rimewatch.cli, rimewatch.daemon.service as service;"
        "service.Service._apply = lambda *_: int('s3cret');"
        "sys.exit(rimewatch.cli.main())"
    )
    agent = Agent(lan.target, tmp_path, "-i", "eth0", program=(sys.executable, "-c", faulty)).start()
    assert not agent.reload()
    assert agent.status()["troubles"][0].endswith("stay in use: failed with ValueError")
    agent.stop()
