"""`state.db` under damage, full disks, floods and readers who may not write."""

import contextlib
import os
import random
import sqlite3
import subprocess
import sys
import threading

import pytest

from rimewatch.capture.files import read_frames
from rimewatch.config import Config
from rimewatch.daemon.account import acting_as
from rimewatch.detect.baseline.baseline import Profile
from rimewatch.detect.baseline.changes import Change
from rimewatch.detect.baseline.detector import BaselineDetector
from rimewatch.detect.baseline.settings import SiteSettings
from rimewatch.eve import to_json
from rimewatch.incidents.crowds import SINGLY
from rimewatch.incidents.rules import Rule
from rimewatch.site.record import DeviceRecord, Notes
from rimewatch.store import database, incidents, queries, rows, schema, writer
from rimewatch.store.keeper import load
from rimewatch.store.writer import Writer
from rimewatch.views.wording import describe
from tests.support import industrial as wire
from tests.support.alerts import START, alert
from tests.support.captures import write_pcap
from tests.support.disks import small_disk
from tests.support.industrial import PLC, Line
from tests.support.kept import Kept, State
from tests.support.needs import need_root, shared
from tests.support.netns import run


def stop(client="10.1.0.10", now=0):
    return Line("S7comm", client, now=now).exchange(wire.s7_identity(), wire.s7_stop()).packets


@pytest.fixture
def state(tmp_path):
    """With one handled incident, and a good copy."""
    with Kept(tmp_path / "state") as sensor:
        sensor.hear(stop())
        sensor.run("ack", sensor.incidents()[0]["incident"], "--note", "it was me")
    with database.reading(sensor.folder) as db:
        database.copy(db, sensor.folder / "state.db.good")
    return State(sensor.folder)


def test_a_replay_keeps_devices_incidents_and_evidence(tmp_path):
    state = State(tmp_path / "state")
    state.run("replay", write_pcap(tmp_path / "stop.pcap", stop()))
    (incident,) = state.incidents()
    assert (incident["family"], incident["status"]) == ("ics_command", "closed")
    assert os.path.getsize(incident["evidence_path"]) > 200
    assert PLC in [each["addresses"][0] for each in state.listed("devices")]
    assert "stop" in state.run("incidents", incident["incident"][:6]).partition("Commands")[2].splitlines()[1]


def test_what_a_rule_or_a_storm_holds_back_is_recorded(tmp_path):
    clients = [f"10.1.0.{100 + number}" for number in range(SINGLY)]
    with Kept(tmp_path, Config(site=SiteSettings(rules=(Rule(source=clients[0]),)))) as sensor:
        told = sensor.hear([packet for client in clients for packet in stop(client)])
        assert {each["src_ip"] for each in told} == set(clients[1:])
        recorded = {each["src_ip"]: each.get("muted", False) for each in sensor.incidents()}
    assert recorded == {client: client == clients[0] for client in clients}


def test_what_watches_remember_outlasts_a_restart(tmp_path):
    with Kept(tmp_path) as sensor:
        sensor.engine.site.memory["toy"]["servers of vlan 3"] = ["10.0.0.1"]
    with Kept(tmp_path) as sensor:
        assert sensor.engine.site.memory["toy"] == {"servers of vlan 3": ["10.0.0.1"]}


DAMAGE = {
    "emptied": lambda data: b"",
    "zeroed": lambda data: bytes(len(data)),
    "cut": lambda data: data[: len(data) // 3],
    "noise": lambda data: data[:4096] + random.Random(1).randbytes(len(data) - 4096),
    "a value": lambda data: data.replace(b'"first_seen"', b'"first_seen['),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store_is_set_aside_for_the_last_good_copy(state, damage):
    before, path = (state.listed("decisions"), state.incidents(), state.listed("devices")), state.folder / "state.db"
    path.write_bytes(damaged := DAMAGE[damage](path.read_bytes()))
    with Kept(state.folder) as sensor:
        assert "last good copy" in sensor.sensor.troubles()["store", "store_damaged"]
    assert (state.listed("decisions"), state.incidents(), state.listed("devices")) == before
    assert (state.folder / "state.db.damaged").read_bytes() == damaged


def test_with_no_good_copy_the_sensor_starts_anew_and_says_so(state):
    for name in ("state.db", "state.db.good"):
        (state.folder / name).write_bytes(b"no database" * 999)
    assert "last good copy when it starts" in state.refuses("incidents")
    with Kept(state.folder) as sensor:
        assert len(sensor.hear(stop())) == len(sensor.incidents()) == 1
        assert {("store", "store_damaged"), ("baseline", "damaged")} <= set(sensor.sensor.troubles())


def test_a_store_that_is_deleted_under_a_sensor_is_written_again(tmp_path):
    with Kept(tmp_path) as sensor:
        sensor.hear(stop())
        devices = sensor.listed("devices")
        (tmp_path / "state.db").unlink()
        sensor.settle()
        assert sensor.listed("devices") == devices != []


def test_a_newer_releases_store_is_left_alone(state):
    with contextlib.closing(sqlite3.connect(state.folder / "state.db")) as db:
        db.execute("PRAGMA user_version = 99")
    before = (state.folder / "state.db").read_bytes()
    with Kept(state.folder) as sensor:
        assert sensor.hear(stop()) and "newer" in sensor.sensor.troubles()["store", "store_unsaved"]
    assert "newer" in state.refuses("incidents") and (state.folder / "state.db").read_bytes() == before


def test_a_full_disk_stops_no_detection_and_loses_no_incident(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "RETRY_S", 0.05)
    with small_disk(tmp_path, "4m") as disk, Kept(tmp_path / "state") as sensor:
        sensor.settle()
        disk.fill()
        assert sensor.hear(stop())
        assert "not being saved" in sensor.sensor.troubles()["store", "store_unsaved"]
        assert "nothing was decided" in sensor.refuses("maintenance", PLC, "--by", "10.1.0.9", "--for", "1h")
        disk.free()
        sensor.keeper.save(saved=(saved := threading.Event()))
        assert saved.wait(30)
        assert len(sensor.incidents()) == 1 and len(sensor.listed("devices")) == 2 and not sensor.listed("decisions")


def test_on_a_read_only_disk_what_was_decided_holds_and_detection_goes_on(tmp_path):
    with small_disk(tmp_path, "4m"):
        with Kept(tmp_path / "state") as sensor:
            sensor.hear(stop())
            sensor.run("mute", sensor.incidents()[0]["incident"], "--always")
        run("mount", "-o", "remount,ro", tmp_path)
        with Kept(tmp_path / "state") as sensor:
            assert [each["src_ip"] for each in sensor.hear(stop(now=4000) + stop("10.1.0.77", 4000))] == ["10.1.0.77"]
            assert ("store", "store_unsaved") in sensor.sensor.troubles()
            assert len(sensor.incidents()) == 1


def test_a_disk_that_hangs_does_not_hold_up_capture(tmp_path):
    with Kept(tmp_path) as sensor:
        entered, released = threading.Event(), threading.Event()
        sensor.keeper.writer.submit(lambda db: (entered.set(), released.wait(60)), "test")
        assert entered.wait(30)
        sensor.settle = sensor.sensor.tick
        assert sensor.hear(stop()) and not released.is_set()
        released.set()
    assert len(sensor.incidents()) == 1


def test_one_kind_of_work_pushes_out_no_other_and_a_faulty_job_costs_only_itself(tmp_path):
    one = Writer(tmp_path)
    for number in range(writer.MAX_WAITING + 5):
        one.submit(lambda db, number=number: rows.put(db, "memory", [(f"flood {number}", b"1")]), "flood")
    one.submit(lambda db: (rows.put(db, "memory", [("half done", b"1")]), db.execute("SELECT nonsense")), "faulty")
    one.submit(lambda db: rows.put(db, "memory", [("rare", b"1")]), "rare")
    one.start()
    one.close()
    with database.reading(tmp_path) as db:
        kept = rows.read(db, "memory")
    assert (len(kept), "rare" in kept, +one.lost) == (writer.MAX_WAITING + 1, True, {"flood": 5, "faulty": 1})


def test_the_cap_takes_the_oldest_of_the_largest_family_and_the_age_takes_the_old(tmp_path, monkeypatch):
    monkeypatch.setattr(schema, "LIMITS", [schema.LIMITS[0]._replace(rows=20), *schema.LIMITS[1:]])
    db = database.connect(tmp_path / "state.db")
    db.execute("BEGIN")
    for number in range(60):
        event = alert(number, family="scan" if number else "flood", seconds=86400 * number)
        incidents.record(db, to_json(event), (None, None), describe)
    assert schema.trim(db, None) == 40
    assert [each.id for each in queries.incidents(db)] == [f"i{number}" for number in (0, *range(41, 60))]
    schema.trim(db, START + int(450.5 * schema.DAY))
    assert [db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in ("incidents", "alerts", "events")] == [
        9
    ] * 3


def test_a_running_sensor_forgets_only_the_devices_and_changes_that_are_long_past(tmp_path):
    def device(id, days_ago, **more):
        return DeviceRecord(id, 0, START - days_ago * schema.DAY if days_ago < 9999 else 5, **more)

    def change(peer, days_ago, **more):
        return Change(device="learned", kind="uses", peer=peer, text=peer, stamp=START - days_ago * schema.DAY, **more)

    devices = [device("here", 0), device("away", 399), device("gone", 401), device("unset clock", 9999)]
    devices += [device("named", 900, notes=Notes(name="Spare")), device("learned", 900)]
    with Kept(tmp_path) as sensor:
        sensor.keeper.site.devices.restore(devices)
        watch = sensor.keeper.site.detector(BaselineDetector).watch
        watch.baseline.devices.append(Profile(id="learned"))
        for each in change("recent", 399), change("old", 401), change("dismissed", 900, dismissed=True):
            watch.reporter.record(each)
        sensor.settle()
        assert len(sensor.listed("devices")) == 6
        sensor.keeper._ages_at = 0  # a day has passed
        sensor.settle()
        with database.reading(tmp_path) as db:
            assert {each.id for each in devices} - {each.id for each in queries.records(db)} == {"gone"}
            assert sorted(each.text for each in load(db).changes.changes) == ["dismissed", "recent"]


def test_a_long_incident_keeps_its_first_and_last_events(tmp_path):
    db = database.connect(tmp_path / "state.db")
    db.execute("BEGIN")
    for second in range(200):
        incidents.record(db, to_json(alert(state="update", seconds=second)), (None, None), describe)
    seconds = [round((each.stamp - START) / 1e6) for each in queries.updates(db, "i1")]
    assert seconds == [*range(16), *range(152, 200)]


@pytest.mark.parametrize("log_is_there", [True, False])
def test_a_user_who_may_only_read_can_read_and_decides_nothing(state, log_is_there, monkeypatch):
    need_root()
    incident = state.incidents()[0]["incident"]
    state.run("undo", 1, "--dry-run")  # which imports all, as that user may not be able to
    for path in state.folder.glob("state.db*"):
        path.chmod(0o644) if log_is_there or "-" not in path.name else path.unlink()
    for folder in (state.folder, *state.folder.parents[:-2]):
        folder.chmod(folder.stat().st_mode | 0o055)
    with acting_as("nobody"):
        assert state.incidents()[0]["handled"]["note"] == "it was me"
        assert "may only read" in state.refuses("mute", incident, "--for", "1h")
    assert len(state.listed("decisions")) == 1


def test_listing_loads_nothing_of_the_packet_path(state):
    script = "import sys; from rimewatch.cli import main; main(sys.argv[1:]); assert 'numpy' not in sys.modules"
    for name in ("incidents", "decisions", "devices"):
        subprocess.run([sys.executable, "-c", script, name, "--state", state.folder], check=True, capture_output=True)


def test_what_is_learned_from_many_writers_survives_a_restart(tmp_path):
    """Its first part. `make check-store` takes it whole."""
    state, most = State(tmp_path), int(os.environ.get("RIMEWATCH_WRITERS_PACKETS", 6000))
    with Kept(tmp_path) as sensor:
        for frames in read_frames([shared("load", "many-writers.pcap.gz")]):
            if sensor.engine.totals()["packets"] < most:
                sensor.sensor.feed(frames)
    with database.reading(tmp_path) as db:
        learned = rows.read(db, "habits")
    assert sum(key.startswith("section plant writes") for key in learned) > 100
    with Kept(tmp_path) as sensor:
        assert rows.of_baseline(sensor.engine.site.baseline) == learned and not sensor.keeper.troubles()
        sensor.run("accept", "--export", tmp_path / "all.json")
    assert "devices" in state.run("accept", "--baseline", tmp_path / "all.json")
