"""Each decision and its undo, through the commands: with a sensor running, and on its file."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rimewatch.config import Config
from rimewatch.daemon import control, places
from rimewatch.decisions.actions import DeviceEdit, EditDevices
from rimewatch.decisions.effects import patched
from rimewatch.errors import InputError
from rimewatch.eve import timestamp
from rimewatch.site.settings import Known
from tests.detect.baseline import plant
from tests.detect.baseline.plant import CAMERA, STRANGER, connection, outside, routine, stamped
from tests.support import industrial as wire
from tests.support.captures import START, write_pcap
from tests.support.industrial import HMI, PLC, Line
from tests.support.kept import Kept, State, command

LAPTOP, OTHER_PLC = "10.1.0.50", "10.1.0.22"
STOP, RUN, DOWNLOAD = wire.s7_stop(), wire.s7_service(b"P_PROGRAM", b"C "), wire.s7_download()
HOUR, DAY = 3600, 86400


def told(now, *commands, client=LAPTOP, server=PLC):
    line = Line("S7comm", client, server, now=now)
    line.ends = (client, 40000 + now % 20000), line.ends[1]
    return line.exchange(wire.s7_identity(), *commands, pause=2).packets


def edit(state, *edits):
    return control.decide(places.find(state.folder), EditDevices(list(edits)), "ann")


@pytest.fixture
def sensor(tmp_path):
    with Kept(tmp_path / "state") as sensor:
        sensor.hear(told(0, STOP))
        sensor.id = sensor.incidents()[0]["incident"]
        yield sensor


def test_an_ack_is_journalled_and_undone_and_news_reopens_the_incident(sensor, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "ann")
    monkeypatch.setenv("LOGNAME", "ann")
    assert "Nothing has been changed" in sensor.run("ack", sensor.id[:8], "--dry-run")
    assert not sensor.listed("decisions")
    assert "rimewatch undo 1" in sensor.run("ack", sensor.id[:8], "--note", "line\nbreak", "--false-alarm")
    (decision,) = sensor.listed("decisions")
    handled = {"by": "ann", "at": decision["at"], "note": "line\nbreak", "false_alarm": True}
    assert sensor.incidents()[0]["handled"] == handled and not sensor.incidents("--unhandled")
    assert len(sensor.run("decisions").splitlines()) == 2
    sensor.run("undo", 1)
    assert "handled" not in sensor.incidents()[0]
    assert "undone already" in sensor.refuses("undo", 1) and "is an undo" in sensor.refuses("undo", 2)
    assert "no decision" in sensor.refuses("undo", 10**30)
    sensor.run("ack", sensor.id)
    sensor.hear(told(100))
    assert "handled" in sensor.incidents()[0]
    assert sensor.hear(told(200, DOWNLOAD)) and "handled" not in sensor.incidents()[0]


def test_a_mute_hides_only_the_like_of_its_incident_and_not_from_the_record(sensor):
    shown = sensor.run("mute", sensor.id, "--for", "4h")
    assert all(part in shown for part in (LAPTOP, PLC, "port 102", "class control"))
    assert not sensor.hear(told(HOUR, STOP))
    assert [each.get("muted_by", "")[:11] for each in sensor.incidents()] == ["", "decision 1:"]
    for hour, other in enumerate([{"client": HMI}, {"server": OTHER_PLC}], 2):
        assert sensor.hear(told(hour * HOUR, STOP, **other))
    assert sensor.hear(told(4 * HOUR, DOWNLOAD))
    sensor.run("undo", 1)
    assert sensor.hear(told(5 * HOUR, STOP))


def test_a_mute_follows_its_device_to_a_new_address_and_not_its_address_to_another_device(learned):
    def call(time, host):
        return stamped(plant.arrival(time, host) + plant.probes(time + 1, host, plant.PLC, range(1, 300)))

    with Kept(learned) as sensor:
        (scan,) = [each for each in sensor.hear(call(HOUR, CAMERA)) if each["rimewatch"]["family"] == "scan"]
        sensor.run("mute", scan["rimewatch"]["incident"], "--always")
        families = [
            "scan" in {each["rimewatch"]["family"] for each in sensor.hear(call(hour * HOUR, host))}
            for hour, host in (
                (3, CAMERA._replace(address="10.1.0.77")),
                (5, STRANGER._replace(address=CAMERA.address)),
            )
        ]
    assert families == [False, True]


def test_a_mute_ends_by_itself(sensor):
    until = sensor.run("mute", sensor.id, "--for", "1h") and sensor.listed("decisions")[0]["until"]
    assert until > timestamp(START * 10**6) and len(sensor.listed("decisions", "--in-force")) == 1
    assert not sensor.hear(told(HOUR, STOP))
    later = int(time.time()) - START + 2 * HOUR
    sensor.hear(told(later))
    assert sensor.hear(told(later + 100, STOP)) and not sensor.engine.site.rules.status()
    assert "has passed" in sensor.refuses("mute", sensor.id, "--until", "2020-01-01")


@pytest.mark.parametrize("last", [STOP, RUN])
def test_maintenance_pages_nobody_and_ends_with_one_summary(tmp_path, last):
    sent = []
    with Kept(tmp_path) as sensor:
        sensor.hear(told(0, client=HMI))
        edit(sensor, DeviceEdit(PLC, name="Filler PLC"))
        sensor.run(
            "maintenance", "filler plc", "--by", LAPTOP, "--from", timestamp((START + HOUR) * 10**6), "--for", "2h"
        )
        assert sensor.hear(told(100, STOP)), "it has not begun"
    with Kept(tmp_path) as sensor:
        sensor.sensor.recorder._desk._send = sent.append
        assert not sensor.hear(told(HOUR + 60, STOP, DOWNLOAD, last))
        others = told(HOUR + 200, DOWNLOAD, client=HMI) + told(HOUR + 200, STOP, server=OTHER_PLC)
        assert len(sensor.hear(others)) == 2
        (work,) = [each for each in sensor.incidents() if each.get("muted")]
        assert len(work["commands"]) >= 2 and "evidence_path" in work and not sent
        sensor.hear(told(3 * HOUR - 10, client=HMI))
        assert sensor.hear(told(3 * HOUR + 100, STOP)), "it has ended"
    with Kept(tmp_path) as sensor:
        sensor.sensor.recorder._desk._send = sent.append
        sensor.hear(told(4 * HOUR, client=HMI))
    (summary,) = [each["rimewatch"] for each in sent]
    assert summary["left_stopped"] == ["Filler PLC"] * (last is STOP) and summary["active"] == (last is STOP)
    assert ("Filler PLC was left stopped" in summary["message"]) == (last is STOP) and "OB1" in summary["message"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["nobody", "--by", LAPTOP, "--for", "1h"], "no device is known as nobody"),
        ([PLC, "--by", PLC, "--for", "1h"], "given both"),
        ([PLC, "--by", LAPTOP, "--for", "99d"], "within 31 days"),
        ([PLC, "--by", LAPTOP, "--for", "4"], "needs a unit"),
        ([PLC, "--by", LAPTOP, "--for", "1h", "--note", "x" * 1001], "1000"),
    ],
)
def test_a_bad_window_is_refused_with_its_cause(sensor, words, cause):
    assert cause in sensor.refuses("maintenance", *words) and not sensor.listed("decisions")


def test_devices_are_changed_all_or_not_at_all_and_the_configuration_wins(tmp_path):
    def names():
        return [(each["name"], each["critical"]) for each in sensor.listed("devices")]

    with Kept(tmp_path, Config(devices=(Known(address=LAPTOP, name="Laptop"),))) as sensor:
        sensor.hear(told(0))
        for wrong in (DeviceEdit("10.9.9.9", name="x"), DeviceEdit(PLC, name="a\x1b"), DeviceEdit(PLC, kind="toaster")):
            wrong.place = "row 3"
            with pytest.raises(InputError, match="row 3: "):
                edit(sensor, DeviceEdit(PLC, name="Filler"), wrong)
        assert names() == [(None, False), ("Laptop", False)]
        done = edit(sensor, DeviceEdit(PLC, name=" Filler  PLC ", critical=True), DeviceEdit(LAPTOP, name="Mine"))
        assert "configuration's `name` still wins" in done.lines[0]
        assert names() == [("Filler PLC", True), ("Laptop", False)]
        assert sensor.hear(told(100, DOWNLOAD))[0]["alert"]["severity"] == 1
    assert edit(sensor, DeviceEdit(PLC, critical=True)).id == 0
    edit(sensor, DeviceEdit("filler plc", name="Capper"))
    sensor.run("undo", 1)
    assert names() == [("Capper", False), ("Laptop", False)]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learned")
    assert command("learn", write_pcap(folder / "usual.pcap", stamped(routine(0, 10))), "-o", folder / "out")[0] == 0
    return (folder / "out").read_text()


@pytest.fixture
def learned(baseline, tmp_path):
    (tmp_path / "baseline.json").write_text(baseline)
    return tmp_path


def outing(time, port=443):
    return stamped(routine(time, 1) + connection(time + 5, plant.PLC, outside("203.0.113.9"), port))


def outings(sensor, time, port=443):
    return [each["rimewatch"] for each in sensor.hear(outing(time, port)) if each["dest_ip"] == "203.0.113.9"]


@pytest.mark.parametrize("running", [True, False])
def test_accepting_an_incident_makes_a_habit_and_undo_takes_back_only_that(learned, running):
    def decide(*words):
        if not running:
            return State(learned).run(*words)
        with Kept(learned) as sensor:
            return sensor.run(*words)

    with Kept(learned) as sensor:
        first, second = outings(sensor, HOUR)[0]["incident"], outings(sensor, 3 * HOUR, 8883)[0]["incident"]
    assert "first connection outside" in decide("accept", first[:8], "--note", "new firmware")
    decide("accept", second)
    assert "Nothing is waiting" in decide("accept") and "no change that waits" in sensor.refuses("accept", first)
    assert {each["incident"]: each["handled"]["note"] for each in sensor.incidents() if "handled" in each} == {
        first: "new firmware",
        second: "",
    }
    with Kept(learned) as sensor:
        assert not outings(sensor, 2 * DAY)
    decide("undo", 1)
    assert decide("accept").count("  change ") == 1
    with Kept(learned) as sensor:
        assert outings(sensor, 4 * DAY) and not outings(sensor, 5 * DAY, 8883)


def test_a_dismissed_change_leaves_the_list_and_is_no_habit(learned):
    with Kept(learned) as sensor:
        outings(sensor, HOUR)
        sensor.run("accept", plant.PLC.address, "--dismiss")
        assert "Nothing is waiting" in sensor.run("accept") and not sensor.incidents("--unhandled")
        sensor.run("accept", "--export", learned / "now.json")
        assert "203.0.113.9" not in (learned / "now.json").read_text()
        sensor.run("undo", 1)
        assert "first connection outside" in sensor.run("accept")


def test_a_name_given_after_learning_works_in_accept(learned):
    named = learned / "site.yaml"
    named.write_text(f"devices: [{{address: {plant.PLC.address}, name: Pasteuriser}}]")
    capture = write_pcap(learned / "later.pcap", outing(HOUR))
    (learned / "copy.json").write_text((learned / "baseline.json").read_text())
    code, said = command(
        "accept", "pasteuriser", "--baseline", learned / "copy.json", "--from", capture, "--config", named
    )
    assert code == 0 and "203.0.113.9" in (learned / "copy.json").read_text(), said
    with Kept(learned, Config(devices=(Known(address=plant.PLC.address, name="Pasteuriser"),))) as sensor:
        outings(sensor, HOUR)
        assert "first connection outside" in sensor.run("accept", "pasteuriser")
        edit(sensor, DeviceEdit(CAMERA.address, name="Dock camera"))
        assert "Dock camera" in sensor.run("accept", "--relearn", "dock camera")


def visit(sensor, time):
    packets = routine(time, 2) + plant.arrival(time, STRANGER) + connection(time + 1, STRANGER, plant.HMI, 80)
    return [each for each in sensor.hear(stamped(packets), then=90) if each["src_ip"] == STRANGER.address]


def test_a_guest_that_is_accepted_again_stays_longer_or_for_good(learned):
    def stays():
        return [each["id"] for each in sensor.listed("decisions", "--in-force")]

    with Kept(learned) as sensor:
        id = visit(sensor, HOUR)[0]["rimewatch"]["incident"]
        sensor.run("accept", id, "--until", "2d")
        assert "port 80" in sensor.run("accept", id)  # the other change that it tells of
        assert "give the device" in sensor.refuses("accept", id)
        assert "as a guest until" in sensor.run("accept", STRANGER.address, "--until", "9d") and stays() == [3]
        sensor.run("undo", 3)
        assert stays() == [1]
        assert "for good" in sensor.run("accept", STRANGER.address) and stays() == []
        later = visit(sensor, 2 * HOUR) + visit(sensor, 40 * 365 * DAY) + visit(sensor, 40 * 365 * DAY + 200)
        assert not [each for each in later if "new device" in each["alert"]["signature"]]


def test_a_zone_keeps_its_letter_case_until_all_its_devices_change_it(sensor):
    def zones():
        return {each["zone"] for each in sensor.listed("devices")} - {None}

    edit(sensor, DeviceEdit(PLC, zone="Filling line"))
    edit(sensor, DeviceEdit(LAPTOP, zone="filling LINE"))
    assert zones() == {"Filling line"}
    edit(sensor, DeviceEdit(PLC, zone="Filling Line"), DeviceEdit(LAPTOP, zone="filling line"))
    assert zones() == {"Filling Line"}


def test_a_guest_is_new_again_after_its_date(learned):
    with Kept(learned) as sensor:
        assert "no right to write" in sensor.run(
            "accept", visit(sensor, HOUR)[0]["rimewatch"]["incident"], "--until", "2d"
        )
        assert not visit(sensor, 2 * DAY)
        assert visit(sensor, 40 * 365 * DAY) + visit(sensor, 40 * 365 * DAY + 200)


def test_the_whole_site_is_learned_anew_and_that_is_undone(learned):
    def export():
        sensor.run("accept", "--export", learned / "now.json")
        return json.loads((learned / "now.json").read_text())

    with Kept(learned) as sensor:
        before = export()
        sensor.run("accept", "--relearn-site")
        assert not outings(sensor, HOUR) and export()["learning"]
        sensor.run("undo", 1)
        assert {key: export()[key] for key in ("id", "learning", "observed_s")}.items() <= before.items()
        assert sorted(map(str, export()["devices"])) == sorted(map(str, before["devices"]))
        assert outings(sensor, 3 * HOUR)


def test_a_capture_teaches_the_running_sensor(learned):
    with Kept(learned) as sensor:
        sensor.run("accept", plant.PLC.address, "--from", write_pcap(learned / "later.pcap", outing(HOUR)))
        assert not outings(sensor, HOUR)
        sensor.run("undo", 1)
        assert outings(sensor, 3 * HOUR)


VALUES = st.recursive(
    st.integers(0, 3) | st.lists(st.integers(0, 5), unique=True),
    lambda inner: st.dictionaries(st.sampled_from("abc"), inner),
)


@given(VALUES, VALUES)
def test_a_patch_leads_from_before_to_after_and_spares_what_it_does_not_touch(before, after):
    assert patched({"it": before, "other": 1}, {"it": before}, {"it": after}) == {"it": after, "other": 1}
