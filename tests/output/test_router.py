import io
import json
import os
import shutil
import socket
import stat
import threading

import pytest

from rimewatch.errors import InputError
from rimewatch.eve import notice
from rimewatch.output import destinations, router, spool
from rimewatch.output import health as health_module
from rimewatch.output.router import Router
from rimewatch.output.sinks.syslog import Syslog, SyslogSettings
from rimewatch.output.terminal import JsonLines
from tests.support.alerts import alert, health, incidents, read_events, settings
from tests.support.disks import small_disk
from tests.support.needs import REPO
from tests.support.netns import wait_until
from tests.support.rsyslog import Rsyslog

NO_STORM = {"burst": 100_000}


@pytest.fixture
def dead():
    """The URL of a port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{held.getsockname()[1]}"


def warnings(events, kind):
    return [event["rimewatch"] for event in events if event["rimewatch"].get("kind") == kind]


def tick_until(outputs, condition):
    return wait_until(lambda: outputs.tick() or condition(), "the outputs")


def test_each_kind_of_event_goes_its_own_way_and_no_file_is_public(tmp_path, collector, start):
    outputs = start(collector.url("tcp"))
    for event in alert(), notice("stats", "a"), notice("heartbeat", "b"), notice("warning", "c"):
        outputs.send(event)
    outputs.close()
    collector.wait_for(lambda: len(collector.events()) == 3)
    places = collector.events(), read_events(tmp_path / "logs/eve.json"), read_events(tmp_path / "logs/stats.json")
    assert [[event["event_type"] for event in events] for events in places] == [
        ["alert", "heartbeat", "warning"],
        ["alert", "warning"],
        ["stats", "heartbeat"],
    ]
    made = [*tmp_path.glob("logs/*"), *tmp_path.glob("state/*/*")]
    assert [path.stat().st_mode & stat.S_IRWXO for path in made] == [0] * 5


def test_only_an_opening_is_forced_to_the_disk(tmp_path, start, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append(os.readlink(f"/proc/self/fd/{file}")))
    outputs, log = start(), tmp_path / "logs/eve.json"
    synced.clear()  # of the new spools
    for event in alert(1, "update"), alert(1, "close"), notice("stats", "a"):
        outputs.send(event)
    wait_until(lambda: sum(sink["sent"] for sink in outputs.health()) == 3, "the writes")
    assert synced == []
    outputs.send(alert(2))
    wait_until(lambda: synced, "a sync")
    assert (synced, incidents(read_events(log))) == ([str(log)], [1, 2])


def test_eve_json_rotates_and_statistics_cannot_push_alerts_out(tmp_path, start):
    outputs = start(eve={"max_mb": 0.01, "keep": 2}, storm=NO_STORM)
    for number in range(100):
        outputs.send(alert(number))
    for _ in range(200):
        outputs.send(notice("stats", "x" * 500))
    outputs.close()
    files = sorted(tmp_path.glob("logs/eve*"), reverse=True)
    assert [path.name for path in files] == ["eve.json.2", "eve.json.1", "eve.json"]
    assert all(path.stat().st_size <= 0.01 * 2**20 for path in files)
    kept = incidents(event for path in files for event in read_events(path))
    assert len(kept) > 24 and kept == list(range(100 - len(kept), 100))


def test_replay_uses_only_what_it_is_asked_to_and_runs_on_packet_time(collector):
    configured = settings(collector.url("udp"), collector.destination("tls"), home_networks=["10.0.0.0/8"])
    shown = io.StringIO()
    outputs = Router(
        configured, extra_syslog=[collector.url("tls")], state_dir=None, logs_dir=None, displays=[JsonLines(shown)]
    )
    for minute in range(300):  # more than a burst, but spread over five hours
        outputs.send(alert(minute, seconds=minute * 60))
        outputs.send(alert(1000 + minute, seconds=minute * 60, src="198.18.0.1", src_outside=True))
    outputs.close()
    assert shown.getvalue().count("\n") == 600
    assert [(sink["name"], sink["sent"]) for sink in outputs.health()] == [(collector.url("tls"), 305)]
    collector.wait_for(lambda: len(collector.alerts()) == 305)
    summaries = [each["rimewatch"]["summary"] for each in collector.alerts() if "summary" in each["rimewatch"]]
    assert [summary["top_sources"] for summary in summaries] == [[{"address": "198.18.0.1", "alerts": 60}]] * 5


def test_a_storm_reaches_the_log_as_a_count(tmp_path, start):
    outputs = start()
    for number in range(5000):
        outputs.send(alert(number))
    outputs.send(alert(5000, test=True))
    outputs.close()
    *singles, test, summary = read_events(tmp_path / "logs/eve.json")
    assert len(singles) < 200 and test["rimewatch"]["test"]
    assert summary["rimewatch"]["summary"]["incidents"] == 5000 - len(singles) == outputs.counters()["summarised"]


def test_an_outage_and_its_losses_are_reported_to_the_collector(collector, start, monkeypatch):
    monkeypatch.setattr(health_module, "PATIENCE_S", 0)
    collector.stop()
    outputs = start(collector.url("tcp"), spool_mb=0.02)
    tick_until(outputs, lambda: outputs.health()[0]["queued"])
    for number in range(100):
        outputs.send(alert(number, severity=3))
        wait_until(lambda: not health(outputs, "eve.json")["queued"] > 15, "the log")
    collector.start()
    tick_until(outputs, lambda: warnings(collector.events(), "sink_recovered"))
    outputs.close()
    sink = outputs.health()[0]
    collector.wait_for(lambda: len(collector.events()) == sink["sent"])
    assert len(warnings(collector.events(), "sink_failing")) == 1
    reported = sum(warning["lost"] for warning in warnings(collector.events(), "messages_lost"))
    assert reported == sink["lost"] == 100 - len(collector.alerts()) > 50


@pytest.mark.parametrize("how", ["reload", "restart", "reload twice"])
def test_undelivered_alerts_follow_a_corrected_url(tmp_path, collector, start, dead, how):
    outputs = start(dead)
    for number in range(5):
        outputs.send(alert(number))
    if how == "restart":
        outputs.close()
        start(collector.url("tcp"))
    else:
        outputs.reconfigure(settings() if how == "reload twice" else settings(dead))
        outputs.reconfigure(settings(collector.url("tcp")))
    collector.wait_for(lambda: incidents(collector.alerts()) == list(range(5)))
    assert len(list(tmp_path.glob("state/spool/tcp*"))) == 1


def test_a_spool_of_release_0_1_is_delivered_whole(tmp_path, collector, start):
    [stored] = REPO.glob("tests/released/17e4f14/state/spool/*")
    (tmp_path / "state/spool").mkdir(parents=True)
    shutil.copy(stored, tmp_path / "state/spool")
    waiting = [json.loads(line.split(" ", 4)[4]) for line in stored.read_text().splitlines() if " add " in line]
    assert destinations._spool_name(Syslog(SyslogSettings("tcp://127.0.0.1:5514"), "pi")) == stored.stem
    start(collector.url("tcp"))
    collector.wait_for(lambda: len(collector.events()) == len(waiting) > 5)
    assert [event["timestamp"] for event in collector.events()] == [event["timestamp"] for event in waiting]


def test_a_reload_applies_to_what_waits_and_a_bad_one_to_nothing(collector, start):
    outputs = start(collector.destination("tls", server_name="wrong.test"))
    outputs.send(alert())
    with pytest.raises(InputError, match=r"none\.pem"):
        outputs.reconfigure(settings(collector.destination("tls", ca_file="none.pem"), eve={"enabled": False}))
    assert [sink["name"] for sink in outputs.health()] == [collector.url("tls"), "eve.json", "stats.json"]
    outputs.reconfigure(settings(collector.destination("tls", format="cef")))
    assert collector.wait_for(collector.messages)[0]["cef"]["Extensions"]["cs1"] == "i1"


def test_reloads_leak_no_threads_or_descriptors(collector, start):
    def held():
        return threading.active_count(), len(os.listdir("/proc/self/fd"))

    outputs = start(collector.url("tcp"))
    outputs.send(alert())
    wait_until(lambda: all(sink["sent"] for sink in outputs.health()[:2]), "delivery")
    before = held()
    for scheme in ["udp", "tls", "tcp"] * 10:
        outputs.reconfigure(settings(collector.destination(scheme)))
    wait_until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)), "old senders to end")


def test_close_gives_up_on_a_collector_that_never_answers(start, monkeypatch, caplog):
    monkeypatch.setattr(router, "DELIVER_S", 0.2)
    monkeypatch.setattr("rimewatch.output.sinks.syslog.links.CONNECT_S", 3600)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        outputs = start(f"tls://127.0.0.1:{mute.getsockname()[1]}")
        outputs.send(alert())
        closing = threading.Thread(target=outputs.close, daemon=True)
        closing.start()
        wait_until(lambda: not closing.is_alive(), "close")
    assert "1 message kept for the next start" in caplog.text


@pytest.mark.parametrize("full_at_start", [False, True])
def test_a_full_disk_stops_no_alert_and_the_files_catch_up(
    tmp_path, tmp_path_factory, start, dead, monkeypatch, full_at_start
):
    monkeypatch.setattr(health_module, "PATIENCE_S", 0)
    monkeypatch.setattr(spool, "RETRY_DISK_S", 0)
    with Rsyslog(tmp_path_factory.mktemp("collector")) as collector, small_disk(tmp_path) as disk:
        if full_at_start:
            disk.fill()
        outputs = start(collector.url("tcp"), dead)
        disk.fill()
        for number in range(40):
            outputs.send(alert(number))
        tick_until(outputs, lambda: any(w["sink"] == "eve.json" for w in warnings(collector.events(), "sink_failing")))
        assert incidents(collector.alerts()) == list(range(40))
        assert "No space left" in health(outputs, collector.url("tcp"))["error"]
        disk.free()
        wait_until(lambda: [sink["name"] for sink in outputs.health() if not sink["ok"]] == [dead], "recovery")
        outputs.close()
        assert incidents(read_events(tmp_path / "logs/eve.json")) == list(range(40))
        assert health(start(dead), dead)["queued"] >= 40


@pytest.mark.parametrize("damage", [lambda data: data[:-30], lambda data: bytes(len(data))], ids=["torn", "zeros"])
def test_files_damaged_by_a_power_cut_are_reported_and_used_again(tmp_path, collector, start, damage):
    collector.stop()
    outputs = start(collector.url("tcp"))
    for event in alert(1), alert(2), notice("stats", "a"):
        outputs.send(event)
    outputs.close()
    for path in [*tmp_path.glob("logs/*"), *tmp_path.glob("state/spool/tcp*")]:
        path.write_bytes(damage(path.read_bytes()))
    collector.start()
    outputs = start(collector.url("tcp"))
    outputs.send(alert(3))
    tick_until(outputs, lambda: warnings(collector.events(), "messages_lost"))
    outputs.close()
    torn = any(damage(b"x" * 40))
    collector.wait_for(lambda: incidents(collector.alerts()) == ([1, 3] if torn else [3]))
    assert incidents(read_events(tmp_path / "logs/eve.json")) == ([1, 3] if torn else [3])
