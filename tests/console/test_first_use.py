"""What an operator meets on a first visit: words that need no terminal, and a warning before a bad decision."""

import re
import shutil
import time

import pytest

from rimewatch.cli import main
from rimewatch.console import context
from rimewatch.daemon import control
from rimewatch.site.link_counts import End
from rimewatch.store import database, queries
from rimewatch.views.console import links
from rimewatch.views.console.site import Site, opened
from rimewatch_trainer.simulator import s7, week
from tests.support import industrial
from tests.support.captures import write_pcap
from tests.support.console import app_of, logged_in

HOUR = 3600


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """After learning, a new laptop joins and stops a controller."""
    folder = tmp_path_factory.mktemp("first_use")
    (folder / "rimewatch.yaml").write_text("site: {learn_days: 0.04}")
    for name, start in ("learning", 0), ("visit", 2 * HOUR):
        plant = week.Plant(0)
        for moment in range(start, start + 2 * HOUR, 120):
            plant.command("hmi", "filler", (moment, s7.read(1, b"1")))
        if name == "visit":
            plant.lease("service", start + HOUR)
            plant.command("service", "filler", (start + HOUR + 900, s7.stop()))
        plant.scene.write(folder / f"{name}.pcap")
        options = "--state", str(folder / "state"), "--config", str(folder / "rimewatch.yaml")
        assert main(["replay", str(folder / f"{name}.pcap"), *options]) == 0
    return folder / "state"


@pytest.fixture
def state(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "state")


@pytest.fixture
def client(state):
    return logged_in(app_of(state))


def incident(state, family):
    with database.reading(state) as db:
        return queries.incidents(db, queries.Filter(family=family))[0]


def post(client, path, **form):
    return client.post(path, data={"csrf": client.csrf, "back": "/decisions", **form}, follow_redirects=True).text


def test_a_change_that_would_trust_an_attacker_says_so_unless_that_was_a_false_alarm(client, state):
    stop = incident(state, "ics_command")
    changes = client.get("/api/v1/decisions").json["changes"]
    warned = {each["device"]["device"]: each["attack"] and each["attack"]["id"] for each in changes}
    assert warned.pop(stop.src_device) == warned.pop(stop.dest_device) == stop.id
    assert set(warned.values()) == {None}  # the router, which is new too
    assert "Look first" in client.get(f"/incidents/{incident(state, 'anomaly').id}").text
    page = post(client, f"/incidents/{stop.id}/ack")
    assert "Look first" in page and "Done: Mark as handled: " in page
    post(client, "/decisions/1/undo")
    assert "Look first" not in post(client, f"/incidents/{stop.id}/ack", false_alarm="1")


def test_home_remembers_a_stopped_controller_after_its_incident_is_handled_until_it_runs(client, state, capsys):
    def home():
        data = client.get("/api/v1/home").json
        return data["state"]["sentence"], [each["incident"]["id"] for each in data["stopped"]]

    stop = incident(state, "ics_command")
    with database.reading(state) as db:
        post(client, "/incidents/ack", incident=[each.id for each in queries.incidents(db)])
    assert home() == (f"{stop.dest_ip} is still stopped.", [stop.id]) and "It runs again" in client.get("/").text
    assert main(["device", stop.dest_ip, "--state", str(state)]) == 0
    assert re.search("Last told to:? +stop", capsys.readouterr().out)
    undo = re.search(r"/decisions/(\d+)/undo", post(client, f"/incidents/{stop.id}/running"))[1]
    assert home()[1] == [] and "Running, as an operator" in client.get(f"/devices/{stop.dest_device}").text
    assert main(["undo", undo, "--state", str(state)]) == 0 and home()[1] == [stop.id]
    plant = week.Plant(0)  # somebody else starts it, in an incident of its own
    plant.command("hmi", "filler", (5 * HOUR, s7.start()))
    plant.scene.write(state.parent / "start.pcap")
    assert main(["replay", str(state.parent / "start.pcap"), "--state", str(state)]) == 0 and home()[1] == []


def test_an_incident_says_each_thing_once_sends_nobody_to_a_terminal_and_charts_no_future(client, state):
    new = incident(state, "anomaly")
    page, data = client.get(f"/incidents/{new.id}").text, client.get(f"/api/v1/incidents/{new.id}").json
    assert page.count("was not seen while the site was learned") == 1
    assert "sudo" not in page and f'href="/devices/{new.src_device}">Open its page' in page
    assert data["traffic"]["volume"]["until"][:13] <= time.strftime(
        "%Y-%m-%dT%H", time.gmtime(new.start / 1e6 + 2 * HOUR)
    )


def test_a_download_between_a_stop_and_a_start_is_in_the_headline(recorded, tmp_path):
    commands = industrial.s7_stop(), industrial.s7_download(), industrial.s7_service(b"P_PROGRAM", b"C ")
    line = industrial.Line("S7comm", industrial.HMI, industrial.PLC).exchange(*commands, pause=2)
    write_pcap(tmp_path / "work.pcap", line.packets)
    assert main(["replay", str(tmp_path / "work.pcap"), "--state", str(tmp_path / "state")]) == 0
    assert incident(tmp_path / "state", "ics_command").headline.endswith(", with its program changed")
    assert "program" not in incident(recorded, "ics_command").headline


def test_a_guest_is_kept_for_good_from_its_row(client, state):
    new = incident(state, "anomaly")
    assert "Keep for good" in post(client, f"/incidents/{new.id}/accept", until="1d")
    for change in client.get("/api/v1/decisions").json["changes"]:
        post(client, f"/changes/{change['number']}/dismiss")
    page = post(client, f"/devices/{new.src_device}/keep")
    assert "Done: Keep " in page and "Keep for good" not in page


def test_pages_with_traffic_have_the_sensor_save_it_but_not_at_every_request(client, state, monkeypatch):
    asked = []
    with database.reading(state) as db:
        status = queries.last_status(db)
    monkeypatch.setattr(context.Console, "status", lambda self: status)
    monkeypatch.setattr(control, "freshen_traffic", asked.append)
    client.get("/devices"), client.get("/map", headers={"X-Redraw": "1"})
    assert not asked
    client.get("/map"), client.get("/"), client.get("/api/v1/map")
    assert len(asked) == 1


def test_a_failing_destination_is_called_by_what_it_is(tmp_path):
    status = {
        "troubles": ["local: refused", "eth0 is down"],
        "sinks": [{"name": "local", "ok": False, "error": "refused"}],
    }
    with opened(tmp_path) as db:
        assert Site(db, status).troubles == [
            "This machine's system log (local) gets no messages: refused",
            "eth0 is down",
        ]


def test_a_crowd_of_outside_servers_hides_none_of_a_few_devices_on_the_map():
    groups = {End("outside", f"{n}.example"): "Outside" for n in range(40)} | {End("device", n): "PC" for n in "abc"}
    drawn = set(links._nodes(list(groups), groups, None).values())
    assert {node.end and node.end.key for node in drawn} == {"a", "b", "c", None}


def test_a_site_with_no_zones_is_mapped_by_kind(client):
    assert client.get("/api/v1/map").json["by"] == "kind"


def test_status_of_a_replay_names_the_commands_that_read_it(state, capsys):
    assert main(["status", "--state", str(state)]) == 2
    assert f"rimewatch console --state {state}" in capsys.readouterr().err
