"""Writes judged by a baseline, through `learn`, `replay` and `accept`."""

import json

import pytest

from rimewatch.cli import main
from tests.support import industrial as wire
from tests.support import more_industrial as more
from tests.support.captures import write_pcap
from tests.support.industrial import HMI, Line
from tests.support.needs import REPO

READER, SENSOR, BROKER = "10.1.0.11", "10.1.0.40", "10.1.0.41"
POLL, USUAL = wire.modbus_read(), wire.modbus_write(40)


def normal():
    """The first write is the very first packet, and is never made again."""
    return [
        Line("Modbus").exchange(wire.modbus_write(700), *[POLL, USUAL] * 10, pause=15),
        Line("Modbus", READER, now=1).exchange(*[POLL] * 10, pause=30),
        Line("MQTT", SENSOR, BROKER, now=2).exchange(*[wire.mqtt_publish(b"hall/temp")] * 10, pause=30),
    ]


def capture(path, lines):
    return str(write_pcap(path, sorted(packet for line in lines for packet in line.packets)))


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("writers")
    assert not main(["learn", capture(folder / "normal.pcap", normal()), "-o", str(folder / "baseline.json")])
    return (folder / "baseline.json").read_text()


@pytest.fixture
def judge(learned, tmp_path, capsys):
    """Gives the source and the feature of the last reason of each `ics_command` that opens."""

    def opened(*lines):
        capsys.readouterr()
        assert not main(["replay", capture(opened.capture, lines), "--json", "--baseline", str(opened.baseline)])
        alerts = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
        return [
            (alert["src_ip"], ours["reasons"][-1]["feature"])
            for alert in alerts
            if (ours := alert["rimewatch"]).get("family") == "ics_command" and ours["state"] == "open"
        ]

    opened.baseline, opened.capture = tmp_path / "baseline.json", tmp_path / "later.pcap"
    opened.baseline.write_text(learned)
    return opened


def test_what_was_learned_stays_quiet_in_any_order(judge):
    assert not judge(*normal())
    assert not judge(Line("Modbus").exchange(wire.modbus_write(41), POLL, wire.modbus_write(700), pause=5))


@pytest.mark.parametrize(
    ("line", "feature"),
    [
        (Line("Modbus", READER).exchange(POLL, USUAL), "new_writer"),
        (Line("Modbus").exchange(POLL, wire.modbus_write(400)), "new_area"),
        (Line("Modbus").exchange(POLL, wire.modbus_write(40, function=5)), "new_area"),
        (Line("Modbus").exchange(*[USUAL] * 50, pause=0.5), "writes_per_minute"),
        (Line("MQTT", SENSOR, BROKER).exchange(wire.mqtt_publish(b"hall/door/set")), "new_area"),
        (Line("MQTT", SENSOR, BROKER).exchange(wire.mqtt_subscribe(b"#")), "new_writer"),
    ],
)
def test_a_change_alerts(judge, line, feature):
    assert judge(line) == [(line.ends[0][0], feature)]


def test_a_bridge_may_publish_all_it_knows_at_once(judge):
    assert not judge(Line("MQTT", SENSOR, BROKER).exchange(*(wire.mqtt_publish(b"hall/%d" % n) for n in range(100))))


def test_a_writers_address_does_not_pass_for_the_writer(judge):
    own, forged = Line("Modbus", READER).exchange(POLL), Line("Modbus", now=1).exchange(POLL, USUAL)
    mac = own.packets[0][1][6:12]
    forged.packets = [(time, frame.replace(mac[:5] + b"\x0a", mac)) for time, frame in forged.packets]
    assert judge(own, forged) == [(HMI, "new_writer")]


def test_an_accepted_writer_may_write_there_and_nowhere_else(judge):
    new = Line("Modbus", READER).exchange(POLL, USUAL)
    assert judge(new)
    assert not main(["accept", READER, "--baseline", str(judge.baseline), "--from", str(judge.capture)])
    assert not judge(new)
    assert judge(Line("Modbus", READER).exchange(POLL, wire.modbus_write(400))) == [(READER, "new_area")]


def test_what_a_scanner_writes_meanwhile_is_not_learned(judge, tmp_path):
    scan = [*normal(), *wire.search(READER, (30, 31, 32), now=301), Line("Modbus", now=310).exchange(POLL)]
    write = Line("Modbus", READER, now=320).exchange(USUAL)
    days = capture(tmp_path / "1.pcap", scan), capture(tmp_path / "2.pcap", [write])
    assert not main(["learn", *days, "-o", str(judge.baseline)])
    assert judge(write) == [(READER, "new_writer")]


def test_a_minute_of_learning_tells_who_writes_but_not_where(judge, tmp_path):
    brief = capture(tmp_path / "brief.pcap", [Line("Modbus").exchange(POLL, USUAL, POLL, pause=30)])
    assert not main(["learn", brief, "-o", str(judge.baseline)])
    both = Line("Modbus").exchange(POLL, wire.modbus_write(400)), Line("Modbus", READER).exchange(POLL, USUAL)
    assert judge(*both) == [(READER, "new_writer")]


def test_an_accepted_device_has_no_right_to_write_and_is_not_learned_as_a_writer(judge):
    laptop = Line("Modbus", "10.1.0.99").exchange(*[POLL, USUAL] * 10, pause=30)
    assert judge(laptop) == [("10.1.0.99", "new_writer")]
    assert not main(["accept", "10.1.0.99", "--baseline", str(judge.baseline), "--from", str(judge.capture)])
    assert "10.1.0.99" in judge.baseline.read_text() and judge(laptop) == [("10.1.0.99", "new_writer")]


def test_a_first_release_baseline_lets_only_a_controllers_old_clients_write(judge):
    judge.baseline.write_bytes((REPO / "tests/released/17e4f14/baseline.json").read_bytes())
    hmi = Line("Modbus").exchange(POLL, USUAL, wire.modbus_write(400))
    assert judge(hmi, Line("Modbus", READER).exchange(POLL, USUAL)) == [(READER, "new_writer")]


def test_a_second_release_baseline_lets_old_clients_write_only_in_protocols_that_it_could_not_read(judge):
    released = (REPO / "tests/released/ea2f954/baseline.json").read_text()
    judge.baseline.write_text(released.replace("00:1b:0a:01:00:", "02:00:00:00:01:"))
    write = more.mms_write(b"GGIO1$SP$Limit")
    assert judge(Line("MMS").exchange(write), Line("MMS", READER).exchange(write)) == [(READER, "new_writer")]
    assert [source for source, _ in judge(Line("S7comm").exchange(wire.s7_items(5, (99, 0))))] == [HMI]
