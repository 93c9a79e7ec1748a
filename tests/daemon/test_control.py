"""Decisions and backups on a daemon that captures, through its control socket."""

import json
import re
import socket
import stat
import sys
import time

import pytest

from rimewatch.daemon import control, places
from rimewatch.daemon.account import acting_as
from rimewatch.decisions.actions import DeviceEdit, EditDevices, Note
from rimewatch.errors import InputError
from rimewatch.store import database, queries
from tests.support.agent import Agent, json_lines, openings, scan
from tests.support.kept import State
from tests.support.needs import REPO, need_root, need_tools
from tests.support.netns import run, wait_until
from tests.support.rsyslog import Rsyslog


class Live(State):
    def __init__(self, agent):
        super().__init__(agent.state)
        self.agent = agent

    def scanned_by(self, source):
        return [each for each in self.incidents() if (each["family"], each["src_ip"]) == ("scan", source)]

    def picture(self):
        devices = [each | {"last_seen": None} for each in self.listed("devices")]
        incidents = [each | {"evidence_path": None} for each in self.incidents()]
        return devices, incidents, self.listed("decisions")


def test_each_decision_and_its_undo_take_effect_and_outlast_a_restart_and_a_restore(lan, tmp_path):
    config, began = {"site": {"learn_days": 1e-4}, "telemetry": {"interval_s": 1}}, time.time_ns() // 1000
    live = Live(agent := Agent(lan.target, tmp_path / "old", "-i", "eth0", config=config).start())
    scanner, target = lan.scanner.address, lan.target.address
    scan(lan.scanner, target, ports="1-300")
    incident = agent.wait_for(lambda: live.scanned_by(scanner), "the scan")[0]["incident"]
    agent.wait_for(lambda: not agent.status()["site"]["baseline"]["learning"], "the end of learning", 90)

    def rules():
        return len(agent.status()["site"]["rules"])

    def named():
        return [each["name"] for each in live.listed("devices") if target in each["addresses"]]

    def relearning():
        with database.reading(live.folder) as db:
            return "relearn_s" in (queries.habits(db, queries.find_device(db, target).id) or {})

    rename = EditDevices([DeviceEdit(target, name="Filler PLC")])
    steps = [
        (lambda: live.run("ack", incident), lambda: "handled" in live.scanned_by(scanner)[0]),
        (lambda: live.run("mute", incident, "--for", "4h"), rules),
        (lambda: live.run("maintenance", target, "--by", "10.0.0.99", "--for", "4h"), rules),
        (lambda: control.decide(places.find(live.folder), rename, "ann"), named),
        (lambda: live.run("accept", "--relearn", target), relearning),
    ]
    for decide, effect in steps:
        before = effect()
        decide()
        assert effect() != before
        live.run("undo", live.listed("decisions")[-1]["id"])
        assert effect() == before
    for decide, _ in steps:
        decide()
    effects = [effect() for _, effect in steps]
    agent.wait_for(lambda: "has ended" in (agent.logs / "eve.json").read_text(), "the summary of the undone window")
    with database.reading(live.folder) as db:
        periods = queries.statistics(db, began)  # over a longer span, only the busiest would be left
        assert any(each["models"] for each in periods) and queries.last_status(db)["packets"] > 300
    agent.stop()
    live.run("ack", incident, "--note", "while it was stopped")
    agent.start()
    assert [effect() for _, effect in steps] == effects
    scan(lan.scanner, target, ports="1-300")
    assert agent.wait_for(lambda: live.scanned_by(scanner)[1:], "the muted scan")[0]["muted"]
    assert ("scan", scanner) not in openings(agent.alerts())
    agent.stop()
    logged = [each["rimewatch"] for each in json_lines(agent.logs / "eve.json") if each["event_type"] == "decision"]
    assert [each["decision"] for each in logged] == [each["id"] for each in live.listed("decisions")] == [*range(1, 17)]

    agent.start()
    live.run("backup", backup := tmp_path / "sensor.tar.gz")
    picture, learned = live.picture(), agent.status()["site"]["baseline"]
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600 and "stop it first" in live.refuses("restore", backup)
    agent.stop()
    live = Live(agent := Agent(lan.target, tmp_path / "new", "-i", "eth0"))
    live.run("restore", backup, "--config", agent.config)
    agent.start()
    assert live.picture() == picture and [effect() for _, effect in steps] == effects
    assert "learn_days" in agent.config.read_text() and not agent.status()["site"]["baseline"]["learning"]
    assert agent.status()["site"]["baseline"]["steady"] == learned["steady"]
    agent.stop()


def test_a_decision_its_windows_summary_and_a_test_message_reach_syslog(lan, tmp_path):
    with Rsyslog(tmp_path / "collector") as collector:
        config = {"output": {"syslog": [collector.destination("local", format="json")]}}
        live = Live(agent := Agent(lan.target, tmp_path, "-i", "eth0", config=config).start())
        live.run("maintenance", "10.0.0.7", "--by", "10.0.0.8", "--for", "1s", "--note", "valve\nswap")
        assert [each["ok"] for each in control.send_test(places.find(live.folder))] == [True]
        agent.wait_for(lambda: "has ended: no controller was left stopped" in str(collector.events()), "the summary")
        agent.stop()
        wait_until(lambda: "stopped" in str(collector.events()), "the last heartbeat")
        (decision,) = [each["rimewatch"] for each in collector.events() if each["event_type"] == "decision"]
        assert (decision["kind"], decision["note"]) == ("maintenance", "valve\nswap")
        assert [each["rimewatch"]["test"] for each in collector.alerts()] == [True]


def test_the_socket_takes_no_decision_from_a_reader_and_no_client_holds_it_up(lan, tmp_path):
    agent = Agent(lan.target, tmp_path, "-i", "eth0").start()
    for path in (agent.socket, *agent.socket.parents[:-2]):  # as a member of the group would have it
        path.chmod(path.stat().st_mode | (0o006 if path == agent.socket else 0o055))
    with acting_as("nobody"):
        assert agent.status()["version"]
        for ask in ("decide", "preview", "test"):
            with pytest.raises(InputError, match="not decide"):
                control.ask(agent.socket, control.Request(ask, Note("ab", note="x"), "root"))
    with socket.socket(socket.AF_UNIX) as mute:
        mute.connect(str(agent.socket))
        for line in (b"\xff\n", b"[]\n", b'{"ask": "decide"}\n', b'{"ask": "decide", "action": {"action": "fly"}}\n'):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(agent.socket))
                client.sendall(line)
                assert "error" in json.loads(client.recv(9999))
        assert agent.status()["version"]
    agent.stop()
    assert not State(agent.state).listed("decisions")


def test_a_kill_loses_no_confirmed_decision():
    need_root()
    need_tools("ip")
    said = run(sys.executable, "-m", "tests.daemon.kills", 5, cwd=REPO, timeout=300).stdout
    assert int(re.search(r"(\d+) confirmed", said)[1]) > 0
