from datetime import datetime

import pytest
from msgspec.structs import replace

from rimewatch.incidents.finding import Command, Family, Finding, Reason
from rimewatch.incidents.tracker import Incidents
from rimewatch.meter.layout import SECOND

SCAN = Family("scan", "Scan", 1, "Scan", 3, "source", evidence=3, window_s=10, quiet_s=100)
FLOOD = Family("flood", "Flood", 2, "DoS", 1, "destination", evidence=3, window_s=10, quiet_s=100)


def finding(at, family=SCAN, src="10.0.0.1", dst="10.0.0.2", **fields):
    time = round(at * SECOND)
    return Finding(family, time, time, src, dst, 6, 0.9, lambda: [Reason("f", 1, "why")], "test", **fields)


def run(findings, capacity=10):
    events = []
    incidents = Incidents(events.append, capacity)
    for each in findings:
        incidents.add(each)
    incidents.advance(10**6 * SECOND)
    return events


def story(events):
    return [(event["rimewatch"]["state"], datetime.fromisoformat(event["timestamp"]).timestamp()) for event in events]


@pytest.mark.parametrize("times", [(0, 1), (0, 8, 16, 24)])
def test_too_little_evidence_in_the_window_opens_nothing(times):
    assert run(map(finding, times)) == []


def test_updates_back_off_and_quiet_closes():
    events = run(map(finding, range(500)))
    assert story(events) == [("open", 2), ("update", 62), ("update", 182), ("update", 422), ("close", 599)]
    assert len({event["rimewatch"]["incident"] for event in events}) == 1
    assert events[-1]["rimewatch"]["flows"] == 500


def test_an_attack_that_returns_after_the_close_is_a_new_incident():
    events = run(map(finding, (0, 1, 2, 300, 301, 302)))
    assert len({event["rimewatch"]["incident"] for event in events}) == 2


def test_a_flood_is_one_incident_that_reports_the_contexts_count_of_sources():
    events = run(finding(n / 100, FLOOD, src=f"10.1.0.{n}", sources=5000) for n in range(200))
    assert [(event["rimewatch"]["sources"], event["rimewatch"]["targets"]) for event in events] == [(5000, 1)] * 2


def test_a_bystander_in_a_flood_is_not_the_source_named():
    sources = ["10.0.0.9", "10.0.0.9", "10.0.0.7"] * 3
    events = run(finding(n, FLOOD, src=src, flows=50 if src == "10.0.0.9" else 1) for n, src in enumerate(sources))
    assert {event["src_ip"] for event in events} == {"10.0.0.9"}


def test_segments_are_apart_and_named():
    events = run(finding(n, segment=10 + n % 2) for n in range(6))
    assert [event["vlan"] for event in events[:2]] == [[10], [11]]


def test_at_the_cap_the_least_severe_incident_makes_room():
    kinds = [(FLOOD, "10.0.0.1"), (SCAN, "10.0.0.2"), (SCAN, "10.0.0.3")]
    events = run((finding(n, *kinds[n // 3]) for n in range(9)), capacity=2)
    assert [(event["rimewatch"]["state"], event["src_ip"]) for event in events[2:4]] == [
        ("close", "10.0.0.2"),
        ("open", "10.0.0.3"),
    ]
    assert len(events) == 6


def test_a_family_that_fills_the_table_does_not_push_out_a_milder_one():
    floods = [finding(number, FLOOD, dst=f"10.0.1.{number // 3}") for number in range(90)]
    events = run(sorted([*floods, *map(finding, range(90))], key=lambda it: it.time), capacity=20)
    assert [it["rimewatch"]["state"] for it in events if it["rimewatch"]["family"] == "scan"].count("open") == 1


def test_a_graver_finding_is_quoted_at_once_and_its_severity_stays():
    events = run([*map(finding, range(3)), finding(5, dst="10.0.0.9", severity=1), *map(finding, range(6, 9))])
    told = [(event["rimewatch"]["state"], event["alert"]["severity"], event["dest_ip"]) for event in events]
    assert told == [("open", 3, "10.0.0.2"), ("update", 1, "10.0.0.9"), ("close", 1, "10.0.0.9")]
    assert story(events)[1] == ("update", 5)


def test_lasting_reasons_pile_up_and_the_gravest_outlasts_a_crowd():
    stop = finding(0, severity=1, lasting=(Reason("command", "stop", "stopped it"),))
    writes = [finding(1, lasting=(Reason("command", n // 2, f"wrote {n}"),)) for n in range(200)]
    texts = [reason["text"] for reason in run([stop, *writes])[-1]["rimewatch"]["reasons"]]
    assert texts == ["why", "stopped it", *(f"wrote {n}" for n in range(155, 200, 2))]


def test_an_incident_that_does_not_remind_only_opens_and_closes():
    assert story(run(finding(at, reminds=False) for at in range(500))) == [("open", 2), ("close", 599)]


def news(events):
    return [(story([event])[0][1], event["dest_ip"]) for event in events if event["rimewatch"].get("news")]


def test_a_new_act_is_news_once_it_has_the_evidence_of_an_opening():
    events = run([*map(finding, range(3)), finding(4, act="stray"), *(finding(at, act="dns") for at in range(5, 20))])
    assert news(events) == [(7, "10.0.0.2")]


def test_news_quotes_its_finding_under_the_incidents_severity():
    events = run([*(finding(at, severity=1) for at in range(3)), finding(5, dst="10.0.0.9", succeeded=True)])
    assert (events[1]["dest_ip"], events[1]["alert"]["severity"], events[2]["dest_ip"]) == ("10.0.0.9", 1, "10.0.0.2")


def test_each_of_a_few_targets_is_news_within_seconds():
    hosts = [f"10.0.0.{2 + at // 90}" for at in range(360)]
    assert news(run(finding(at, dst=host) for at, host in enumerate(hosts))) == [
        (95, "10.0.0.3"),
        (185, "10.0.0.4"),
        (275, "10.0.0.5"),
    ]


@pytest.mark.parametrize("pause", [0.001, 1, 4, 90])
def test_a_thousand_targets_are_at_most_three_messages(pause):
    slow = replace(SCAN, window_s=1000)
    events = run(finding(n * pause, slow, dst=f"10.1.{n // 250}.{n % 250}") for n in range(1000))
    assert 1 <= len(news(events)) <= 3


def test_after_a_sweep_a_pause_or_a_critical_device_makes_a_target_news():
    sweep = [finding(n / 100, dst=f"10.1.0.{n}", targets=200) for n in range(200)]
    assert not news(run([*sweep, *(finding(at) for at in range(5, 9))]))
    assert news(run([*sweep, *(finding(at, critical=True) for at in range(5, 9))])) == [(10, "10.0.0.2")]
    assert news(run([*sweep, *(finding(at) for at in range(70, 74))])) == [(75, "10.0.0.2")]


def test_news_that_comes_too_fast_is_merged_and_the_last_is_never_lost():
    orders = [finding(3 + n / 100, urgent=True, dst=f"10.1.0.{n}") for n in range(200)]
    told = news(run([*map(finding, range(3)), *orders]))
    assert len(told) == 13 and told[-1] == (33, "10.1.0.199")


def test_a_full_list_of_commands_keeps_the_stop_and_counts_the_rest():
    stop = finding(0, FLOOD, command=Command("stop", "stop"), succeeded=True)
    writes = [finding(1, FLOOD, command=Command(f"write {n}"), succeeded=True) for n in range(100)]
    ours = run([stop, *writes])[-1]["rimewatch"]
    assert [each["action"] for each in ours["commands"]] == ["stop", *(f"write {n}" for n in range(69, 100))]
    assert (ours["commands_omitted"], ours["last_told"]) == (69, "stop")
