"""`traffic`, `device`, the asset list and the report, on the state of a small plant."""

import csv
import io
import re
import shlex
import shutil
from datetime import datetime, timedelta

import pytest

from rimewatch.text import local_time
from tests.store.against_tshark import compare
from tests.support import industrial, lan
from tests.support.captures import START, write_pcap
from tests.support.kept import Kept, State, command
from tests.support.needs import need_tools
from tests.support.report import rows_of

HMI, PLC, LAPTOP = industrial.HMI, industrial.PLC, "10.1.0.50"
CAMERA = lan.host(30)
LATER = 2 * 86400


def plant():
    polling = industrial.Line("Modbus").exchange(*[industrial.modbus_read()] * 3, pause=1)
    stop = industrial.Line("S7comm", client=LAPTOP, now=LATER).exchange(industrial.s7_stop())
    router = lan.Host(industrial.ROUTER_MAC, "10.1.0.1")
    cloud = lan.present(5, router, CAMERA) + lan.answer(9, router, CAMERA, "up.example.com", "93.184.216.34")
    cloud += lan.connection(10, CAMERA, router.forwarding("93.184.216.34"), 443)
    return [*polling.packets, *lan.stamped(cloud), *stop.packets]


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    state = State(folder / "state")
    state.run("replay", write_pcap(folder / "plant.pcap", plant()))
    state.run("device", PLC, "--name", "Filler PLC", "--zone", "Line", "--critical")
    return folder


@pytest.fixture
def state(replayed, tmp_path):
    return State(shutil.copytree(replayed / "state", tmp_path / "state"))


def test_who_talked_to_a_device_and_when(state):
    def clients(*words):
        return [(row["client"], row["service"]) for row in state.listed("traffic", *words)]

    polling, stop = (HMI, "tcp/502"), (LAPTOP, "tcp/102")
    assert clients("filler plc") == [polling, stop]
    assert clients(PLC, "--at", local_time(START + 100, "%F %H:%M")) == [polling]
    assert clients(PLC, "--since", local_time(START + LATER, "%F")) == [stop]
    assert clients("example.com") == clients("93.184.216.34") == [(CAMERA.ip, "tcp/443")]
    first = state.listed("traffic", PLC)[0]
    assert (first["server_name"], first["connections"], first["bytes_to_server"]) == ("Filler PLC", 1, 36)
    assert "1 command" in state.run("traffic").splitlines()[1]
    assert "No traffic in that time" in state.run("traffic", "--at", "2001-01-01")
    assert "no device is known as nobody" in state.refuses("traffic", "nobody")
    assert "may be 2 January or 1 February" in state.refuses("traffic", "--since", "02/01/2030")


def test_a_running_sensor_is_asked_for_what_it_has_yet_to_save(tmp_path):
    with Kept(tmp_path) as kept:
        kept.hear(industrial.Line("Modbus").exchange(industrial.modbus_read()).packets)
        assert [row["reads"] for row in kept.listed("traffic")] == [1]


def test_all_about_a_device(state):
    said = " ".join(state.run("device", "Filler PLC").split())
    for fact in f"Filler PLC ({PLC})", "Zone Line", "critical", f"Told to stop by {LAPTOP} Accepted", "3 reads":
        assert fact in said
    state.run("device", PLC, "--no-critical", "--retire", "--zone", "")
    [device] = state.listed("device", PLC)
    assert (device["critical"], device["retired"], device["zone"]) == (False, True, None)


def test_an_import_is_all_or_nothing_and_can_be_undone(state, tmp_path):
    before, edited = state.run("devices", "--csv"), tmp_path / "assets.csv"
    edited.write_text(before)
    assert "Nothing to change" in state.run("devices", "--import", edited)
    edited.write_text(f"IP;Owner;Kind\n{HMI};=Ops;Operator panel\n{PLC};Ops;toaster\n")
    assert "row 3: toaster is no kind" in state.refuses("devices", "--import", edited)
    assert state.run("devices", "--csv") == before
    edited.write_text(edited.read_text().replace("toaster", "controller"))
    state.run("devices", "--import", edited)
    rows = {row["address"]: row for row in csv.DictReader(io.StringIO(state.run("devices", "--csv")))}
    assert (rows[HMI]["owner"], rows[HMI]["kind"], rows[PLC]["name"]) == ("'=Ops", "hmi", "Filler PLC")
    state.run("undo", max(decision["id"] for decision in state.listed("decisions")))
    assert state.run("devices", "--csv") == before


def test_the_report_of_a_state(state, tmp_path):
    def report(*words):
        state.run("report", "-o", tmp_path / "page.html", *words)
        return (tmp_path / "page.html").read_text()

    [incident] = state.incidents()
    state.run("ack", incident["incident"], "--note", "<b>planned</b>")
    page = report()
    assert 'class="card story sev1"' in page and "&lt;b&gt;planned" in page and ">ics_command" not in page
    assert rows_of(page, "Changes to controllers") == [
        [local_time(START + LATER), "Filler PLC", "Told to stop", LAPTOP, "Accepted", "High"]
    ]
    zones = {row[0]: row for row in rows_of(page, "Traffic between zones")}
    assert (zones["No zone → Line"][2], zones["No zone → Line"][6]) == ("2", "1") and "No zone → The outside" in zones
    assert len(rows_of(report("--since", local_time(START + LATER, "%F")), "Traffic between zones")) == 1
    assert "Nothing was reported" in report("--since", local_time(START + 2 * LATER, "%F"))
    assert "would be overwritten" in state.refuses("report", "-o", state.folder / "state.db")
    assert command("report", state.folder.parent, "--since", "soon")[0] == 2


def test_the_bytes_are_tsharks(replayed):
    need_tools("tshark")
    result = compare(replayed / "plant.pcap")
    assert (result.links, result.wrong, result.ours) == (4, [], result.theirs)


def test_a_time_needs_no_quotes_and_leaves_the_device_alone(state):
    day, clock = local_time(START + 100, "%F %H:%M").split()
    quoted = state.listed("traffic", PLC, "--at", f"{day} {clock}")
    assert len(quoted) == 1
    assert state.listed("traffic", "--at", day, clock, PLC) == quoted == state.listed("traffic", "--at", day, PLC)
    assert state.listed("traffic", "--at", day, clock, "Filler PLC") == quoted
    state.run("maintenance", "--for", 4, "hours", PLC, "--by", LAPTOP, "--from", "tomorrow", "8am")
    window = state.listed("decisions", "--in-force")[0]
    assert datetime.fromisoformat(window["until"]) - datetime.fromisoformat(window["starts"]) == timedelta(hours=4)


def test_slips_are_refused_with_what_was_meant(state):
    for typed in "filler", "Filer PLC":
        assert "did you mean `Filler PLC`?" in state.refuses("device", typed)
    assert "did you mean" not in state.refuses("device", "10.1.0.99")
    assert "needs quotes" in state.refuses("device", "Filler", "PLC")
    assert "did you mean `incidents`?" in command("incident")[1]
    assert "needs a unit" in state.refuses("mute", state.incidents()[0]["incident"], "--for", 4)
    state.run("device", LAPTOP, "--kind", "pc")
    assert "name the controllers first" in state.refuses("maintenance", LAPTOP, "--by", PLC, "--for", "1h")


def test_past_incidents_go_by_a_devices_new_name_until_that_is_undone(state):
    id = state.incidents()[0]["incident"]
    before = state.run("incidents", id).splitlines()[:2]
    assert before == [f"Filler PLC stopped by {LAPTOP}", f"ics_command: {LAPTOP} -> Filler PLC ({PLC} port 102)"]
    state.run("device", LAPTOP, "--name", r"Ann (OT\1)")
    assert state.run("incidents", id).startswith("Filler PLC stopped by Ann (OT\\1)\n")
    assert rf"Ann (OT\1) ({LAPTOP})" in state.run("incidents")
    state.run("undo", 2)
    assert state.run("incidents", id).splitlines()[:2] == before


def test_suggested_commands_work_on_the_state_that_was_asked(state, monkeypatch):
    monkeypatch.delenv("SUDO_USER", raising=False)
    state = State(state.folder.rename(state.folder.with_name("my plant")))
    advised = re.findall("`rimewatch (.*?)`", state.run("incidents", state.incidents()[0]["incident"]))
    for words in advised:
        undo = command(*shlex.split(words))[1].partition("take it back: rimewatch ")[2]
        assert command(*shlex.split(undo))[0] == 0
    assert [each["kind"] for each in state.listed("decisions")][1:] == ["maintenance", "undo", "ack", "undo"]
