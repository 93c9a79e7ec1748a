"""Traffic that uses up the budgets hides neither a stopped controller nor a scan."""

import pytest

from rimewatch.cli import main
from rimewatch.config import Config
from rimewatch.detect.baseline.detector import BaselineDetector
from rimewatch.eve import moment_of
from rimewatch.sensor import Options, assemble
from tests.support import costly
from tests.support.captures import START, frames, write_pcap
from tests.support.more_industrial import fins


def replay(packets, batch=4096):
    alerts = []
    engine = assemble(Config(), Options(), alerts.append)
    for first in range(0, len(packets), batch):
        engine.feed(frames(packets[first : first + batch]))
    engine.finish()
    engine.close()
    return [alert for alert in alerts if alert["event_type"] == "alert"], engine.counters()


@pytest.mark.parametrize(
    ("kind", "packets", "loss"),
    [
        ("small-scans", 12_000, "incidents_folded"),
        ("restarts", 6000, "incidents_folded"),
        ("forged-stops", 4000, "fins_requests_shed"),
        ("wide-writes", 3000, "modbus_requests_shed"),
    ],
)
def test_a_stop_and_a_scan_are_told_singly_among_noise_that_is_over_budget(kind, packets, loss):
    alerts, counters = replay(costly.with_attacks(costly.noise(kind, packets, per_second=200)))
    assert counters["parsers"][loss]
    assert costly.untold(alerts) == []
    assert counters["incidents"] < 100


def test_folding_does_not_depend_on_batches():
    def told(batch):
        alerts, _ = replay(costly.noise("small-scans", 5000), batch)
        return [(a["timestamp"], a["src_ip"], a["rimewatch"]["flows"], a["rimewatch"].get("folded")) for a in alerts]

    assert told(97) == (whole := told(4096))
    assert any(folded for *_, folded in whole)


def test_news_of_a_busy_crowd_is_put_off_and_that_of_a_quiet_incident_is_not():
    def order(time, command):
        return START + time, costly.udp(costly.ENGINEER, costly.PLC, (9600, 9600), fins(command, over_tcp=False)[0])

    packets = sorted([*costly.noise("stops-and-starts", 8000, per_second=40), order(-1, 0x0402), order(150, 0x0401)])
    alerts, counters = replay(packets)
    assert counters["parsers"]["news_put_off"]
    own = [a for a in alerts if a["src_ip"] == costly.dotted(costly.ENGINEER) and a["rimewatch"].get("news")]
    assert [round(moment_of(alert).timestamp() - START) for alert in own] in ([150], [151])
    assert [a["timestamp"] for a in replay(packets, 97)[0]] == [a["timestamp"] for a in alerts]


def test_a_quiet_devices_new_server_is_listed_among_changes_that_are_over_budget(tmp_path):
    write_pcap(tmp_path / "routine.pcap", costly.routine(hosts=400))
    assert main(["learn", str(tmp_path / "routine.pcap"), "-o", str(tmp_path / "site.json")]) == 0
    noise = [  # from 200 devices
        (START + n / 50, frame)
        for n in range(8000)
        for frame in costly.probes(costly.FIRST + n % 200, costly.OUTSIDE + n, [23])
    ]
    own = [(START + 120, frame) for frame in costly.connection(300, costly.OUTSIDE, 23, [(b"ping", b"pong")])]
    engine = assemble(Config(), Options(baseline=tmp_path / "site.json"))
    engine.feed(frames(sorted([*noise, *own], key=lambda each: each[0])))
    engine.finish()
    assert engine.counters()["detectors"]["baseline"]["changes_shed"]
    changes = engine.site.detector(BaselineDetector).watch.reporter.log.changes
    assert [each.peer for each in changes if each.device == costly.mac(300).hex(":")] == [costly.dotted(costly.OUTSIDE)]
