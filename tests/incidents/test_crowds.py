import pytest
from msgspec.structs import replace

from rimewatch.incidents.crowds import SINGLY
from rimewatch.incidents.finding import Command
from rimewatch.incidents.headline import headline
from rimewatch.incidents.tracker import Incidents
from tests.incidents.test_tracker import SCAN, finding, run

ONCE = replace(SCAN, evidence=1)
LAST = "10.0.0.99"


def crowd(**fields):
    return [finding(number / 10, ONCE, src=f"10.0.0.{number}", **fields) for number in range(100)]


def alerts(findings, state):
    return [event for event in run(findings, capacity=200) if event["rimewatch"]["state"] == state]


def test_the_rest_of_a_crowd_is_one_incident_that_counts_and_names_them():
    closed = alerts(crowd(), "close")
    [whole] = [event for event in closed if "folded" in event["rimewatch"]]
    assert len(closed) == SINGLY + 1
    assert [whole["rimewatch"][key] for key in ("folded", "sources", "flows")] == [100 - SINGLY] * 3
    assert f"from 10.0.0.{SINGLY}, " in whole["rimewatch"]["reasons"][-1]["text"]
    assert headline(whole).endswith("one of many")


def test_like_incidents_a_minute_apart_are_never_folded():
    slow = [finding(60 * number, ONCE, src=f"10.0.0.{number}") for number in range(100)]
    assert len(alerts(slow, "open")) == 100


def test_other_vlans_and_ports_do_not_escape_the_crowd():
    varied = [finding(n / 10, ONCE, src=f"10.0.0.{n}", segment=n, act=f"port {n}") for n in range(100)]
    assert len(alerts(varied, "open")) == SINGLY + 1


@pytest.mark.parametrize(
    "unlike",
    [{"severity": 1}, {"command": Command("stop", "stop")}, {"critical": True}, {"succeeded": True}, {"flows": 99}],
)
def test_a_member_that_comes_to_stand_out_is_told_singly_with_its_past(unlike):
    last = alerts([*crowd(), finding(20, ONCE, src=LAST, **unlike)], "open")[-1]
    assert last["src_ip"] == LAST
    assert "folded" not in last["rimewatch"]
    assert last["rimewatch"]["flows"] == 1 + unlike.get("flows", 1)


def test_listeners_hear_of_each_member_under_the_id_that_the_operator_sees():
    events, heard = [], {}
    incidents = Incidents(events.append, 200)
    incidents.listeners.append(lambda incident, findings, opened: heard.update({incident.first.src_ip: incident.id}))
    for each in crowd():
        incidents.add(each)
    assert len(heard) == 100
    assert heard[LAST] == events[-1]["rimewatch"]["incident"]
    assert incidents.folded == 100 - SINGLY


def test_crowds_do_not_push_each_other_out_of_a_full_table():
    kinds = [replace(ONCE, name=f"kind{n}", signature_id=n, severity=3 if n > 2 else 1) for n in range(6)]
    findings = [finding(n / 100, kinds[n % 6], src=f"10.0.{n >> 8}.{n & 255}") for n in range(3000)]
    opened = [event for event in run(findings, capacity=64) if event["rimewatch"]["state"] == "open"]
    assert len(opened) == 6 * (SINGLY + 1)
