"""The weekly digest and Home Assistant's counts, from a real store to a test server and a real broker."""

import contextlib
import json
import time
from datetime import datetime

import pytest

from rimewatch.daemon import briefing
from rimewatch.daemon.briefing import Briefing
from rimewatch.daemon.digest import last_due
from tests.support import industrial as wire
from tests.support.alerts import daemon_outputs, read_events
from tests.support.captures import START
from tests.support.inboxes import Webhook
from tests.support.industrial import HMI, PLC, Line
from tests.support.kept import Kept
from tests.support.mosquitto import Mosquitto
from tests.support.netns import wait_until

STATUS = {"troubles": ["no packet on eth1"], "packets": 1200, "kernel_drops": 3, "uptime_s": 3 * 86400}


@pytest.fixture
def kept(tmp_path):
    with Kept(tmp_path / "kept") as kept:
        kept.hear([(START + at, frame) for at, frame in Line("S7comm").exchange(wire.s7_stop()).packets])
        yield kept


@pytest.mark.parametrize(
    ("now", "due"),
    [("2027-01-04 08:00", "2027-01-04"), ("2027-01-04 07:59", "2026-12-28"), ("2027-01-10 23:00", "2027-01-04")],
)
def test_the_digest_is_due_on_monday_morning(now, due):
    assert last_due(datetime.fromisoformat(now).timestamp()) == datetime.fromisoformat(f"{due} 08:00").timestamp()


def test_the_digest_tells_of_the_week_once(kept, tmp_path, monkeypatch):
    monkeypatch.setattr(briefing, "SETTLE_S", 0)
    monkeypatch.setattr(briefing, "RETRY_S", 0)
    monkeypatch.setattr(time, "time", lambda: START + 7 * 86400)
    memory = {"told_until": START - 60}
    with Webhook() as phone:
        entries = [phone.url(), {"url": phone.url(path="other"), "digest": False}]
        outputs = daemon_outputs(tmp_path, notify=entries, site_name="Bottling")
        briefer = Briefing(kept.folder, outputs, memory, STATUS.copy)
        wait_until(lambda: briefer.tick([]) or phone.posts, "the digest")
        outputs.close(30)
    [post] = phone.posts
    assert post["title"] == "Bottling this week: 1 incident, 2 new devices, 1 trouble"
    lines = post["message"].splitlines()
    assert lines[:3] == ["Incidents: 1 high", f"- {PLC} stopped by {HMI}", "New devices: 2"]
    assert "Not yet handled: 1 incident" in lines and "- no packet on eth1" in lines
    assert memory == {"told_until": START + 7 * 86400}
    assert [event["event_type"] for event in read_events(tmp_path / "logs/eve.json")] == ["digest"]


def test_home_assistant_counts_unhandled_incidents_and_troubles(kept, tmp_path, monkeypatch):
    monkeypatch.setattr(briefing, "COUNT_EVERY_S", 0)
    with Mosquitto(tmp_path / "broker") as broker:
        outputs = daemon_outputs(tmp_path, mqtt=[{"url": broker.url(), "home_assistant": True}], hostname="pi")
        briefer = Briefing(kept.folder, outputs, {}, STATUS.copy)

        def shown(troubles):
            briefer.tick(troubles)
            retained = broker.retained()
            topics = (f"homeassistant/sensor/rimewatch_pi/{name}/config" for name in ("unhandled", "troubles"))
            with contextlib.suppress(KeyError):
                return [json.loads(retained[json.loads(retained[topic])["state_topic"]])["count"] for topic in topics]

        with contextlib.closing(outputs):
            wait_until(lambda: shown(["no packets", "disk full"]) == [1, 2], "the counts")
            kept.run("ack", kept.incidents()[0]["incident"][:8])
            wait_until(lambda: shown([]) == [0, 0], "the counts to fall")
