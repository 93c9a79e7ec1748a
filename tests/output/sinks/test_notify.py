"""Notifications through the real Apprise, to servers on loopback."""

import io
import logging
import subprocess
import sys
import time

import pytest

from rimewatch.errors import InputError
from rimewatch.eve import notice
from rimewatch.output import health, notes
from rimewatch.output.router import send_test, validate
from rimewatch.output.sinks import notify
from tests.support.alerts import alert, settings
from tests.support.inboxes import Mailbox, Webhook
from tests.support.netns import wait_until


@pytest.fixture
def hook():
    with Webhook() as hook:
        yield hook


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(notify, "QUIET_S", 0)


def test_a_message_says_which_device_what_happened_and_what_to_do(hook, start):
    with Mailbox() as mailbox:
        ntfy = hook.url("ntfy") + "?mode=private"
        router = start(notify=[hook.url(), ntfy, mailbox.url()], hostname="pi")
        router.interface_of = lambda _: "eth1"
        router.send(alert(family="brute_force", src_name="<b>cam\n", dest_name="nas", src_vendor="Acme"))
        router.close(30)
    assert [sink["name"] for sink in router.health()[:3]] == ["notify:json", "notify:ntfy", "notify:mailto"]
    title = "<b>cam\\n is guessing passwords on nas and 2 others"
    assert [post["title"] for post in hook.posts] == [title, title] and mailbox.mails[0]["Subject"] == title
    assert "http" not in str(hook.posts)
    lines = hook.posts[0]["message"].splitlines()
    assert lines[0].endswith("-> 10.0.0.9:22 (nas) (+2 more) TCP, MAC 02:00:00:00:00:05, made by Acme")
    assert lines[1] == "- 1,000 ports tried in 5 s"
    assert lines[3].startswith("What to do: ") and "10.0.0.9 (nas)" in lines[3]
    assert lines[4].startswith("Severity medium. Seen by pi on eth1 at 2026-01-0")
    assert lines[5:] == ["See: rimewatch incidents i1"]
    assert mailbox.mails[0].get_body(["plain"]).get_content().splitlines() == lines


def test_a_sender_with_no_address_goes_by_its_mac_and_a_missing_target_is_left_out():
    note = notes.note(alert(src="0.0.0.0", dest="0.0.0.0"), "pi")
    assert note.title == "02:00:00:00:00:05 is scanning its network and 2 others" and "0.0.0.0" not in str(note.lines)


def test_by_default_it_sends_grave_openings_rises_and_troubles(hook, start, hurried):
    router = start(notify=[hook.url()])
    quiet = [alert(1, severity=3), alert(1, "update", severity=3), alert(2, "close"), notice("heartbeat", "alive")]
    loud = [
        alert(3),
        alert(1, "update", severity=1, previous_severity=3),
        notice("warning", "no packets", kind="silence"),
    ]
    for event in quiet:
        router.send(event)
    for count, event in enumerate(loud, 1):
        router.send(event)
        wait_until(lambda count=count: len(hook.posts) == count, "a notification")
    router.send(alert(1, "update", severity=1))
    router.close()
    assert [post["type"] for post in hook.posts] == ["warning", "failure", "warning"]
    assert "Severity high, up from low." in hook.posts[1]["message"]
    assert hook.posts[2]["message"].startswith("no packets\n")
    assert router.endpoints() == [("127.0.0.1", hook.port)]


def test_a_storm_is_one_digest_and_hides_nothing_else(hook, start, monkeypatch):
    monkeypatch.setattr(notify, "GATHER_S", 60)
    router = start(notify=[hook.url()], hostname="pi")
    for number in range(100):
        router.send(alert(number, family="brute_force", src=f"10.0.1.{number}"))
    wait_until(lambda: router.health()[0]["sent"], "the digest")
    assert hook.posts[0]["title"] == "Rimewatch on pi: 100 incidents"
    assert hook.posts[0]["message"].endswith("\n- and 91 more")
    monkeypatch.setattr(notify, "QUIET_S", 0)
    for number in range(100, 1000):
        router.send(alert(number, family="brute_force"))
    time.sleep(0.3)
    assert len(hook.posts) == 1 and router.health()[0]["ok"]
    router.send(alert(1000, family="flood", severity=1))
    wait_until(lambda: len(hook.posts) == 2, "the flood")
    assert hook.posts[1]["message"].startswith("10.0.0.9 is being flooded by 10.0.0.5\n")
    router.close(30)
    passed = sum(int(post["title"].split()[3]) for post in hook.posts[:2])
    assert f"with {1001 - passed} new incidents" in hook.posts[2]["message"]


def test_what_is_held_for_a_digest_goes_out_by_itself(hook, start, hurried, monkeypatch):
    monkeypatch.setattr(notify, "DIGEST_S", 1.5)
    router = start(notify=[hook.url()])
    for number in range(1, notify.SINGLES + 2):
        router.send(alert(number))
        wait_until(lambda number=number: router.health()[0]["sent"] == number, "a notification")
    assert hook.times[-1] - hook.times[-2] > 1.4


def test_a_failure_is_retried_and_shows_no_secret(tmp_path, hook, start, hurried, monkeypatch):
    log = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log)])
    monkeypatch.setattr(health, "PATIENCE_S", 0)
    hook.status = 403
    router = start(notify=[f"ntfy://me:t0ps3cret@127.0.0.1:{hook.port}/t0ps3cret?mode=private"])
    router.send(alert())
    wait_until(lambda: router.tick() or "is failing" in log.getvalue(), "the warning")
    assert router.health()[0]["error"] == "the service answered with HTTP status 403"
    hook.status = 200
    wait_until(lambda: router.tick() or "works again" in log.getvalue(), "the retry")
    router.close()
    assert [post["title"] for post in hook.posts] == ["10.0.0.5 is scanning 10.0.0.9 and 2 others"]
    files = [f"{path} {path.read_text()}" for path in tmp_path.rglob("*") if path.is_file()]
    assert "t0ps3cret" not in str([files, log.getvalue(), router.health()])


def test_a_test_passes_every_filter(hook):
    entry = {"url": hook.url(), "lowest_severity": "high", "families": ["flood"]}
    assert send_test(settings(notify=[entry]), [alert(severity=3)])[0]["sent"] == 1
    assert hook.posts[0]["title"].startswith("TEST ") and "needs no action" in hook.posts[0]["message"]


def test_a_bad_url_or_a_missing_extra_is_refused(monkeypatch):
    with pytest.raises(InputError, match=r"does not accept the nosuch:// URL; see its manual$"):
        validate(settings(notify=["nosuch://t0ps3cret"]))
    monkeypatch.setitem(sys.modules, "apprise", None)
    notify._load_apprise.cache_clear()
    with pytest.raises(InputError, match="pip install apprise"):
        validate(settings(notify=["json://127.0.0.1"]))


def test_nothing_is_loaded_until_it_is_configured():
    code = "import sys, rimewatch.output.router; print({'apprise', 'paho', 'requests', 'ssl'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
