"""What each message does to the picture of the fleet, on a clock that the test turns."""

import contextlib
import html
import json
import sqlite3

import pytest

from rimewatch.console.app import create_app
from rimewatch.console.context import Console
from rimewatch.console.guards import Guards
from rimewatch.console_settings import ConsoleSettings
from rimewatch.daemon import places
from rimewatch.errors import InputError
from rimewatch.eve import notice, timestamp
from rimewatch.fleet import sites, store, watch
from rimewatch.fleet.sites import Fleet, Received
from rimewatch.fleet.store import Filter, Store
from rimewatch.output.broker import FleetSettings
from rimewatch.output.notes import note
from rimewatch.output.sink import Origin
from tests.support.alerts import START, alert, daemon_outputs, settings
from tests.support.console import COMPILED, add_users, logged_in
from tests.support.schema import conforming

NOW = START / 1e6 + 1000
SETTINGS = FleetSettings("mqtt://broker.test")
HOSTILE = "<img/src=x/onerror=alert(1)>'\"{{7*7}}`rm`"


def at(seconds):
    return timestamp(START + seconds * 10**6)


def report(seconds=0, **fields):
    plain = {"format": 1, "timestamp": at(seconds), "run": "a", "every_s": 60, "name": "Hall 3", "console": None}
    plain |= {"version": "0.2.0", "model": "m", "shadow": None, "troubles": [], "devices": 5, "partly_seen": 0}
    return plain | {"stopped": [], "unhandled": [0, 0, 0, 0]} | fields


def listing(seconds, *numbers, handled=(), complete=True, **fields):
    row = {"start": at(0), "state": "closed", "severity": 2, "family": "scan", "headline": "a scan"}
    rows = [row | {"id": f"i{n}", "handled": n in handled} | fields for n in (*numbers, *handled)]
    return {"format": 1, "timestamp": at(seconds), "run": "a", "complete": complete, "incidents": rows}


def hear(fleet, topic, payload, retained=False):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    fleet.take([Received(f"rimewatch/{topic}", body, retained)], NOW)


def to_do(fleet):
    return sorted(each.id for each in fleet.store.incidents(Filter(handled=False)))


def titles(fleet, seconds):
    """What reaches a phone as that much time passes."""
    warnings = [each for _ in range(seconds // 5) for each in fleet.warnings(5)]
    fleet.save()
    return [note(conforming(each | {"host": "hub"}), Origin("Office")).title for each in warnings]


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def start():
            fleet = Fleet(Store(tmp_path), SETTINGS)
            stack.callback(fleet.store.db.close)
            fleet.fault = None
            return fleet

        yield start


@pytest.fixture
def fleet(start):
    return start()


def test_a_site_that_hangs_pages_once_across_restarts_and_retained_messages_are_no_sign_of_life(fleet, start):
    hear(fleet, "pi/site", report())
    assert (titles(fleet, 175), titles(fleet, 600)) == ([], ["Hall 3 has gone silent"])
    fleet = start()
    hear(fleet, "pi/site", report(1), retained=True)
    hear(fleet, "pi/status", b"online", retained=True)
    hear(fleet, "pi", alert(test=True))
    assert (titles(fleet, 600), to_do(fleet)) == ([], [])
    hear(fleet, "pi/site", report(2))
    assert titles(fleet, 10) == ["Hall 3 is back"]


def test_a_sensor_that_sends_only_events_may_restart_and_pause_but_not_stay_away(fleet):
    hear(fleet, "pi", alert())
    assert titles(fleet, 900) == []
    hear(fleet, "pi/status", b"offline")
    assert titles(fleet, 120) == []
    hear(fleet, "pi/status", b"online")
    assert titles(fleet, 900) == []
    hear(fleet, "pi", notice("heartbeat", "stopped", state="stopped"))
    assert (titles(fleet, 180), to_do(fleet)) == (["pi has gone silent"], ["i1"])


def test_a_broker_that_is_away_or_flaps_pages_once_and_accuses_no_site(fleet):
    hear(fleet, "pi/site", report())
    told = []
    for _ in range(10):
        fleet.fault = "Connection refused"
        told += titles(fleet, 60)
        fleet.fault = None
        told += titles(fleet, 5)
    assert told == ["Rimewatch at Office cannot hear its sites"]
    assert titles(fleet, 30) == ["Rimewatch at Office hears its sites again"]


def test_lists_say_what_is_handled_and_late_alerts_or_stale_lists_do_not_undo_that(fleet):
    for number in 1, 2, 3:
        hear(fleet, "pi", alert(number))
    hear(fleet, "pi", alert(4, seconds=99))  # too new for its sensor's store
    hear(fleet, "pi/incidents", listing(100, 1, handled=[2], complete=False))
    assert to_do(fleet) == ["i1", "i3", "i4"]
    hear(fleet, "pi/incidents", listing(101, 5))
    hear(fleet, "pi/incidents", listing(50, 1, 2, 3), retained=True)
    hear(fleet, "pi", alert(2, "update", seconds=60, news=True))
    hear(fleet, "pi", alert(6, seconds=60))
    hear(fleet, "pi", alert(3, "close", seconds=200))
    assert to_do(fleet) == ["i4", "i5"]
    hear(fleet, "pi", alert(2, "update", seconds=200, news=True))
    hear(fleet, "other/incidents", listing(900))
    assert to_do(fleet) == ["i2", "i4", "i5"]


def test_two_sensors_under_one_name_are_noticed_and_do_not_settle_each_others_incidents(fleet):
    for seconds, run in enumerate("ab"):
        hear(fleet, "raspberrypi/site", report(seconds, run=run))
    assert not fleet.is_shared(fleet.sites["raspberrypi"], NOW)  # a restart
    hear(fleet, "raspberrypi/site", report(3, run="a"))
    hear(fleet, "raspberrypi/incidents", listing(100, 1))
    hear(fleet, "raspberrypi/incidents", listing(200, 2) | {"run": "b"})
    assert (fleet.is_shared(fleet.sites["raspberrypi"], NOW), to_do(fleet)) == (True, ["i1", "i2"])


def test_a_forgotten_site_stays_away_until_it_speaks(fleet, start):
    hear(fleet, "pi/site", report())
    hear(fleet, "pi", alert())
    fleet.forget("pi")
    fleet = start()
    hear(fleet, "pi/site", report(), retained=True)
    hear(fleet, "pi/incidents", listing(1, 1), retained=True)
    assert (fleet.known(), to_do(fleet), titles(fleet, 4000)) == ([], [], [])
    hear(fleet, "pi/status", b"online")
    assert len(fleet.known()) == 1


def test_no_value_in_any_field_gets_past_the_reader_as_an_error(fleet):
    def places(value, path=()):
        yield path
        for key, each in value.items() if isinstance(value, dict) else enumerate(value * isinstance(value, list) or ()):
            yield from places(each, (*path, key)) if isinstance(each, dict | list) else [(*path, key)]

    def with_value(value, path, odd):
        copy = value.copy() if path else odd
        if path:
            copy[path[0]] = with_value(value[path[0]], path[1:], odd)
        return copy

    command = {"class": "program", "outcome": "accepted", "action": "stop"}
    samples = {
        "pi": alert(commands=[command], **{"class": "control"}),
        "pi/site": report(),
        "pi/incidents": listing(1, 1),
    }
    odds = None, -1, 10**30, 1e308, "", "{0}\0" * 2000, "0001-01-01T00:00:00", "\ud800", [], [[]], {}, True
    batch = [
        Received(f"rimewatch/{topic}", json.dumps(with_value(sample, path, odd)).encode(), False)
        for topic, sample in samples.items()
        for path in places(sample)
        for odd in odds
    ]
    bodies = b"\xff", b'{"x":' + b"[" * 100_000, b" " * (1 << 20)
    batch += [Received(f"rimewatch/{topic}", body, False) for topic in (*samples, "pi/status") for body in bodies]
    fleet.take(batch, NOW)
    assert fleet.refused.total() > 300 and len(fleet.refused) < 10
    assert max(len(str(row)) for row in fleet.store.incidents(Filter())) < 2000


def test_a_crowd_of_sites_or_one_sites_incidents_push_out_no_other(fleet, monkeypatch):
    monkeypatch.setattr(store, "MAX_INCIDENTS", 40)
    monkeypatch.setattr(sites, "MAX_SITES", 3)
    hear(fleet, "quiet", alert(0, severity=3))
    hear(fleet, "noisy", alert(1, severity=1))
    hear(fleet, "noisy/incidents", listing(1, *range(2, 150), complete=False))
    for number in range(5):
        hear(fleet, f"forged{number}/status", b"online")
    assert {"i0", "i1"} < set(to_do(fleet)) and len(to_do(fleet)) + fleet.store.dropped == 150 > 110 + len(to_do(fleet))
    assert (len(fleet.sites), fleet.refused) == (3, {"this console has room for 3 sites": 4})


def test_a_newer_store_or_message_is_refused_by_name_and_a_damaged_store_is_set_aside(tmp_path, start):
    fleet = start()
    hear(fleet, "pi/site", {"format": 2})
    assert "newer release" in next(iter(fleet.refused))
    fleet.store.db.execute("PRAGMA user_version = 2")
    fleet.store.db.close()
    with pytest.raises(InputError, match="format 2, from a newer"):
        start()
    (tmp_path / store.FILE_NAME).write_bytes(b"x" * 5000)
    assert start().sites == {} and (tmp_path / "fleet.db.damaged").exists()


def test_a_batch_that_cannot_be_stored_is_not_reported_as_taken(fleet):
    fleet.store.db.execute("PRAGMA query_only = ON")
    with pytest.raises(sqlite3.Error):
        hear(fleet, "pi", alert())


def test_the_console_pages_through_none_of_the_destinations_that_speak_for_its_own_sensor(tmp_path):
    output = {"syslog": ["local", "mqtt://b"], "mqtt": ["mqtt://c"], "heartbeat": ["http://d"], "notify": ["json://e"]}
    _, kept = watch.read_settings({"fleet": {"url": "mqtt://b"}, "output": output}, tmp_path / "rimewatch.yaml")
    assert [entry.url for _, entry in kept.destinations()] == ["local", "json://e"]
    with pytest.raises(InputError) as refusal:
        watch.read_settings({"fleet": {"mqtt://u:s3cret@b": None}, "output": {}}, tmp_path / "rimewatch.yaml")
    assert "s3cret" not in str(refusal.value)


def test_a_sites_words_stay_text_on_the_pages_and_on_the_phone_and_only_an_operator_forgets(tmp_path):
    watching = watch.Watch(tmp_path / "fleet", SETTINGS, settings(), lambda: None)
    fleet, watching.outputs, plain = watching.fleet, daemon_outputs(tmp_path), ConsoleSettings()
    app = create_app(Console(places.find(tmp_path), add_users(tmp_path), plain, watching), Guards(plain))
    app.jinja_env.bytecode_cache, fleet.fault, key = COMPILED, None, HOSTILE.replace("/", " ")
    texts = dict.fromkeys(("name", "version", "model", "shadow"), HOSTILE)
    hear(
        fleet,
        f"{key}/site",
        report(**texts, troubles=[HOSTILE], stopped=[HOSTILE], console="javascript:alert(1)", unhandled=[1] * 4),
    )
    hear(fleet, f"{key}/incidents", listing(1, 1, headline=HOSTILE, family=HOSTILE))
    hear(fleet, "pi/site", report(name="@all http://evil.example", console="https://10.0.0.2:8477"))
    hear(fleet, "pi/incidents", listing(1, 1, id="../../logout"))
    assert "\N{FULLWIDTH COMMERCIAL AT}all http[:]//evil[.]example has gone silent" in titles(fleet, 200)
    with contextlib.closing(watching.outputs), contextlib.closing(fleet.store.db):
        operator, viewer = logged_in(app), logged_in(app, "vic")
        for path in "/sites", "/sites/incidents":
            page = operator.get(path).text
            assert HOSTILE in html.unescape(page) and "<img/" not in page and "<img src=x" not in page
            assert "javascript:" not in page and "../logout" not in page and "not running" not in page
            assert [app.test_client().get(each).status_code for each in (path, f"/api/v1{path}")] == [303, 401]
        for client, left in (viewer, 2), (operator, 1):
            client.post("/sites/forget", data={"csrf": client.csrf, "site": key})
            assert len(client.get("/api/v1/sites").json["sites"]) == left
