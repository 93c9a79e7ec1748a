"""Every route without a login, with a token and as a viewer; and the pages of a sensor that has stopped."""

import html
import json
import re
import sqlite3
import subprocess
import sys

import pytest

from rimewatch.cli import main
from rimewatch.console.login import OPEN
from rimewatch.console.pages import PAGES
from rimewatch.store import database, queries
from rimewatch_trainer.simulator import demo, s7, week
from tests.support.console import add_users, app_of, logged_in
from tests.support.needs import REPO

HOSTILE = "<img/src=x/onerror=alert(1)>'\"{{7*7}}"


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    """A laptop with a hostile name scans a controller and stops it."""
    folder, plant = tmp_path_factory.mktemp("routes"), week.Plant(0)
    config = {"devices": [{"address": plant.hosts["service"].address, "name": HOSTILE}]}
    (folder / "rimewatch.yaml").write_text(json.dumps(config))
    plant.lease("service", 0)
    plant.command("hmi", "filler", (2, s7.read(1, b"1")))
    demo.port_scan(plant.scene, plant.hosts["service"], plant.hosts["filler"], 5)
    plant.command("service", "filler", (30, s7.stop()))
    plant.scene.write(folder / "plant.pcap")
    assert (
        main(
            [
                "replay",
                str(folder / "plant.pcap"),
                "--state",
                str(folder / "state"),
                "--config",
                str(folder / "rimewatch.yaml"),
            ]
        )
        == 0
    )
    return folder / "state"


@pytest.fixture(scope="module")
def app(state):
    return app_of(state)


@pytest.fixture
def stop(state):
    with database.reading(state) as db:
        return queries.incidents(db, order="worst")[0]


def requests_to(app, stop):
    """The endpoint, method and a real path of each route that needs a login."""
    found = [
        (rule.endpoint, method, re.sub("<int:number>", "1", rule.rule))
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
        if rule.endpoint not in OPEN
    ]
    assert len(found) > 30
    return [
        (name, how, path.replace("<id>", stop.id if "/incidents" in path else stop.dest_device))
        for name, how, path in found
    ]


def journal(state):
    with database.reading(state) as db:
        return queries.decisions(db)


def test_without_a_login_no_route_shows_or_does_anything(app, state, stop):
    before, client = journal(state), app.test_client()
    for _, method, path in requests_to(app, stop):
        answer = client.open(path, method=method)
        assert answer.status_code == (401 if path.startswith("/api/") else 303), path
        assert answer.status_code == 401 or answer.location.startswith("/login")
        assert "192.168" not in answer.text
    assert journal(state) == before


def test_a_token_opens_the_api_and_nothing_else(app, state, stop):
    client, headers = app.test_client(), {"Authorization": f"Bearer {add_users(state).new_token('grafana')}"}
    for _, method, path in requests_to(app, stop):
        assert client.open(path, method=method, headers=headers).status_code == (200 if "/api/" in path else 303), path


def test_a_viewer_sees_every_page_with_no_button_and_can_neither_post_nor_download(app, state, stop):
    before, client = journal(state), logged_in(app, "vic")
    for name, method, path in requests_to(app, stop):
        if name != "login.out":
            answer = client.open(path, method=method, data={"csrf": client.csrf, "note": "x"})
            assert answer.status_code == (403 if method == "POST" or name == "pages.packets" else 200), path
            assert re.findall(r'method="post" action="([^"]*)', answer.text) in ([], ["/logout"]), path
    assert journal(state) == before


def test_an_operators_form_without_its_token_is_refused(app, state, stop):
    before, client, other = journal(state), logged_in(app), logged_in(app)
    for _, method, path in requests_to(app, stop):
        if method == "POST":
            assert client.post(path, data={"csrf": other.csrf, "note": "x"}).status_code == 403, path
    assert journal(state) == before


def test_every_page_says_first_that_no_sensor_runs_and_keeps_names_as_text(app, stop):
    client, named = logged_in(app), 0
    for name, _, path in requests_to(app, stop):
        if name.removeprefix("pages.") in PAGES:
            page = client.get(path)
            assert page.text.index("No sensor is running") < page.text.index("<h1")
            assert "<img/" not in page.text.lower()
            assert not re.search(r"<script(?! defer src)|<style|\sstyle=|\son\w+=|(src|href)=\"(https?:)?//", page.text)
            assert "default-src 'none'; script-src 'self';" in page.headers["Content-Security-Policy"]
            named += HOSTILE.lower() in html.unescape(page.text).lower()
    assert named >= 6


def test_a_site_with_no_store_yet_has_pages_too(tmp_path):
    client = logged_in(app_of(tmp_path))
    for path in (path for path, _ in PAGES.values() if "<" not in path):
        assert "The sensor is not running" in client.get(path).text


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/incidents/ffffffff", 404, "no such incident"),
        ("/devices/nobody", 404, "no such device"),
        ("/incidents?page=0", 400, "whole number"),
        ("/incidents?since=whenever", 400, "not a time"),
        ("/devices?sort=password", 400, "must be one of"),
        ("/map?at=3/4/2025", 400, "month"),
        ("/decisions?page=" + "9" * 30, 400, "whole number"),
    ],
)
def test_a_bad_address_is_refused_by_its_cause(app, path, status, cause):
    client = logged_in(app)
    for answer in (client.get(path), client.get(f"/api/v1{path}")):
        assert (answer.status_code, cause in answer.text) == (status, True)


def test_with_no_sensor_a_decision_goes_to_the_file_and_earlier_incidents_take_the_new_name(app, state, stop):
    client = logged_in(app)
    form = {"csrf": client.csrf, "name": "Filler PLC", "was_name": "", "back": "/incidents?q=filler+p"}
    page = client.post(f"/devices/{stop.dest_device}", data=form, follow_redirects=True).text
    assert "Filler PLC stopped by" in page
    assert (journal(state)[0].by, journal(state)[0].kind) == ("ada", "device")
    too_long = client.post(f"/incidents/{stop.id}/ack", data=form | {"note": "x" * 1001}, follow_redirects=True)
    assert "a note 1,000" in too_long.text and len(journal(state)) == 1


def test_the_name_of_an_evidence_file_cannot_lead_out_of_its_folder(app, state, stop):
    client, path = logged_in(app), f"/incidents/{stop.id}/packets"
    assert client.get(path).data[:4] == b"\n\r\r\n"
    with sqlite3.connect(state / database.FILE_NAME) as db:
        db.execute("UPDATE alerts SET alert = json_set(alert, '$.rimewatch.evidence', '../console/accounts.db')")
    assert client.get(path).status_code == 404


def test_the_documented_keys_of_the_api_are_there(app, stop):
    client = logged_in(app)
    rows = re.findall(r"(?m)^\| `([a-z]+)(/ID)?` \|[^|]*\|(.*)\|$", (REPO / "docs/reference/console.md").read_text())
    assert len(rows) == len(PAGES) + 1
    for name, one, keys in rows:
        id = {"incidents": stop.id, "devices": stop.dest_device}[name] if one else ""
        text = client.get(f"/api/v1/{name}/{id}".rstrip("/")).text
        assert [key for key in re.findall(r"`(\w+)`", re.sub(r"\(.*?\)+", "", keys)) if f'"{key}":' not in text] == []


def test_the_console_imports_nothing_of_the_packet_path_or_of_a_fleet():
    probe = "import sys, rimewatch.commands.console; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "onnxruntime", "rimewatch.config", "rimewatch.meter"} & set(modules)
    assert [name for name in modules if re.search("fleet|paho|apprise|output.router", name)] == []
