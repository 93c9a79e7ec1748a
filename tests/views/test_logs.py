"""Logs as they lie on a sensor after logrotate, and on a collector."""

import gzip
import json

import pytest

from rimewatch.eve import notice
from rimewatch.output.router import Router
from rimewatch.views.logs import logs_among, read_logs
from rimewatch.views.page import render
from tests.support.alerts import alert, settings
from tests.support.rsyslog import Rsyslog

PERIOD = {
    "seconds": 60,
    "cpu_percent": 1,
    "sample_latency_us": {"p99": 9},
    "per_second": {"packets": 10, "kernel_drops": 0},
}


def lines(*events, **keys):
    return "".join(json.dumps(event | keys) + "\n" for event in events).encode()


def story_of(*paths):
    return read_logs(logs_among(paths))


def test_gzipped_logs_are_read_and_a_cut_one_as_far_as_it_goes(tmp_path):
    (tmp_path / "eve.json").write_bytes(lines(alert(1, "close")))
    (tmp_path / "eve.json.2.gz").write_bytes(gzip.compress(lines(alert(1), alert(2))))
    (tmp_path / "eve.json-20300101.gz").write_bytes(gzip.compress(lines(alert(3)))[:-6])
    (tmp_path / "copy").write_bytes(gzip.compress(lines(alert(4))))
    story = story_of(tmp_path, tmp_path / "copy")
    states = {incident: each.rimewatch.state for incident, each in story.incidents.items()}
    assert states == {"i1": "close", "i2": "open", "i3": "open", "i4": "open"}
    assert story.notes == ["eve.json-20300101.gz: the gzip data is damaged or cut off, so its end is left out."]


def test_each_sensor_keeps_its_own_figures_also_across_an_upgrade(tmp_path):
    stats = notice("stats", "", **PERIOD)
    for number, folder in enumerate(("a", "hall")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "eve.json").write_bytes(lines(alert(number)))
    (tmp_path / "a/stats.json").write_bytes(lines(stats) + lines(stats, host="cellar"))
    (tmp_path / "hall/stats.json").write_bytes(lines(stats))
    story = story_of(tmp_path)
    assert {name: health.packets_seen() for name, health in story.health.items()} == {"cellar": 1200, "hall": 600}
    page = render(story)
    for expected in ("<b>2</b>sensors", "<b>1,800</b>packets", "<h2>Sensor cellar", "sensor cellar", "sensor hall"):
        assert expected in page


@pytest.mark.parametrize("form", ["json", "cef", "text"])
def test_the_file_of_the_rsyslog_snippet_tells_the_same_in_each_format(form, tmp_path):
    named = {"src_name": "eng-pc", "dest_name": "press-plc", "src_vendor": "Maker, Inc."}
    sent = {
        "hall": [alert(1, **named) | {"vlan": [7]}, alert(1, "close", seconds=90, **named) | {"vlan": [7]}],
        "cellar": [alert(2, family="flood", severity=1, src="fd00::5", dest="fd00::9"), alert(3, test=True)],
    }
    with Rsyslog(tmp_path) as collector:
        for sensor, alerts in sent.items():
            output = settings(collector.destination("tcp", format=form), hostname=sensor)
            router = Router(output, state_dir=None, logs_dir=None, live=True)
            for event in (*alerts, notice("heartbeat", "running")):
                router.send(event)
            router.close()
        collector.wait_for(lambda: len(collector.messages()) >= 6)
    story = story_of(tmp_path / "received.json")
    told = [
        (a.host, a.src_ip, a.dest_ip, a.dest_port, a.vlan, a.alert.severity, a.alert.signature, a.rimewatch.state)
        for a in story.worst_first()
    ]
    assert told == [
        ("cellar", "fd00::5", "fd00::9", 22, [], 1, "Rimewatch flood", "open"),
        ("hall", "10.0.0.5", "10.0.0.9", 22, [7], 2, "Rimewatch scan", "close"),
    ]
    scan = story.incidents["i1"]
    assert (round(scan.end - scan.start), scan.rimewatch.flows, scan.rimewatch.targets) == (90, 1200, 3)
    assert [reason.text for reason in scan.rimewatch.reasons][1] == "99% of its flows got no answer"
    assert not story.notes
