"""`rimewatch incidents`, beside a running daemon and after it."""

import json
import signal
import socket
import stat
import sys
import time
from pathlib import Path

import pytest

from rimewatch.cli import main
from rimewatch.eve import timestamp
from rimewatch.output.storm import Tally
from tests.daemon.test_evidence import shown
from tests.detect.test_registry import WITH_TOY
from tests.support.agent import Agent, json_lines, rimewatch, scan
from tests.support.alerts import alert
from tests.support.needs import REPO
from tests.support.netns import stop


def test_an_open_incident_leads_to_its_packets_and_outlives_a_crash(lan, tmp_path):
    agent = Agent(lan.target, tmp_path, "-i", "eth0", env={"TZ": "CET-1"}).start()
    scan(lan.scanner, lan.target.address, ports="1-300")
    agent.wait_for(lambda: "scan" in rimewatch("incidents", env=agent.env).stdout, "the scan")
    [_, row, _, total] = rimewatch("incidents", "--since", "1h", env=agent.env).stdout.splitlines()
    assert {"CET", "open", "scan", lan.scanner.address} <= set(row.split()) and "1 incident, 1 open" in total

    told = rimewatch("incidents", row.split()[0], env=agent.env).stdout
    assert "ports" in told and f"Find out what {lan.scanner.address} is" in told
    assert f"sensor {agent.alerts()[0]['host']}, on eth0" in told
    known = json.loads(rimewatch("incidents", "--json", env=agent.env).stdout)["rimewatch"]
    path = Path(known["evidence_path"])
    assert str(path) in told and path.name == agent.alerts()[0]["rimewatch"]["evidence"]
    assert len(set(shown(path, f"{known['filter']} && tcp.flags == 2", "tcp.dstport"))) > 100
    assert not path.stat().st_mode & stat.S_IRWXO

    agent.wait_for(lambda: (agent.logs / "eve.json").stat().st_size, "the log")
    stop(agent.process, signal.SIGKILL)
    assert "interrupted" in rimewatch("incidents", env=agent.env).stdout
    agent.start()
    agent.wait_for(agent.alerts, "a close for the collectors")
    assert [(each["rimewatch"]["incident"], each["rimewatch"]["state"]) for each in agent.alerts()] == [
        (known["incident"], "close")
    ]
    agent.stop()
    assert "interrupted" in rimewatch("incidents", env=agent.env).stdout


def test_every_open_incident_is_listed_though_a_storm_kept_it_from_the_log(lan, tmp_path):
    sources = [f"10.0.0.{100 + number}" for number in range(12)]
    lan.scanner.add_addresses(*(f"{source}/24" for source in sources))
    config = {"toy": {"port": 23}, "output": {"storm": {"burst": 10}}}
    program, env = (sys.executable, "-c", WITH_TOY), {"PYTHONPATH": REPO}
    agent = Agent(lan.target, tmp_path, "-i", "eth0", config=config, program=program, env=env).start()

    def missing():
        listed = map(json.loads, rimewatch("incidents", "--json", env=agent.env).stdout.splitlines())
        return set(sources) - {alert["src_ip"] for alert in listed}

    with lan.scanner.entered():
        for source in sources:
            with socket.socket() as client:
                client.bind((source, 0))
                client.connect_ex((lan.target.address, 23))
            time.sleep(0.15)  # more than eight a second would be thinned
    agent.wait_for(lambda: not missing(), "every incident")
    assert len(json_lines(agent.logs / "eve.json")) < len(sources)


@pytest.fixture
def ask(tmp_path, monkeypatch, capsys):
    def closed(incident, days_ago):
        event, when = alert(state="close", src_name="pump\x1b[2J"), timestamp((time.time() - days_ago * 86400) * 1e6)
        event["rimewatch"] |= {"incident": incident, "start": when, "end": when, "evidence": "../../../etc/passwd"}
        return json.dumps(event | {"timestamp": when}) + "\n"

    (tmp_path / "eve.json.1").write_text(closed("ab12", 7))
    (tmp_path / "eve.json").write_text(closed("ab34", 1))
    for variable in ("STATE_DIRECTORY", "LOGS_DIRECTORY", "RUNTIME_DIRECTORY"):
        monkeypatch.setenv(variable, str(tmp_path))
    return lambda *words: (main(["incidents", *words]), "".join(capsys.readouterr()))


def test_past_incidents_are_listed_by_age(ask):
    assert [line[:4] for line in ask()[1].splitlines()[1:3]] == ["ab12", "ab34"]
    code, listed = ask("--since", "2d")
    assert (code, "ab12" in listed, "ab34" in listed, "\x1b" in listed) == (0, False, True, False)
    assert ask("--since", "1h") == (0, "No incidents.\n")
    assert ask("--since", "1h", "--json") == (0, "")


def test_a_summary_is_looked_up_by_the_id_that_the_list_shows(ask, tmp_path):
    tallies = [Tally("storm", alert(), 0, severity=2) for _ in range(2)]
    for tally in tallies:
        tally.add(alert())
    (tmp_path / "eve.json.2").write_text("".join(json.dumps(t.summary(t.last_timestamp)) + "\n" for t in tallies))
    row, _ = (line.split() for line in ask()[1].splitlines() if " summary " in line)
    code, told = ask(row[0])
    assert code == 0 and "1 alert held back" in told


def test_an_id_must_name_one_incident(ask):
    assert "has been deleted" in ask("AB1")[1]
    for typed, cause in ("ab", "give more of it"), ("ff", "no such incident"), ("*", "not an incident's ID"):
        code, said = ask(typed)
        assert code == 2 and cause in said
