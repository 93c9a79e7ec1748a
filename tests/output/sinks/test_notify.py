"""Notifications through the real Apprise, to servers on loopback."""

import io
import logging
import re
import subprocess
import sys
import time

import pytest

from rimewatch import eve
from rimewatch.errors import InputError
from rimewatch.eve import notice
from rimewatch.output import health, notes
from rimewatch.output.inert import inert
from rimewatch.output.router import Router, send_test, validate
from rimewatch.output.sink import Origin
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


def test_a_message_leads_with_the_fact_and_says_where_when_and_what_to_do(hook, start, monkeypatch, request):
    monkeypatch.setenv("TZ", "CET-1")
    time.tzset()
    request.addfinalizer(lambda: (monkeypatch.undo(), time.tzset()))
    with Mailbox() as mailbox:
        ntfy = hook.url("ntfy") + "?mode=private"
        router = start(notify=[hook.url(), ntfy, mailbox.url()], site_name="Bottling hall")
        router.interface_of = lambda _: "eth1"
        router.send(alert(family="brute_force", src_name="cam\n", dest_name="nas", src_vendor="Acme"))
        router.close(30)
    assert [sink["name"] for sink in router.health()[:3]] == ["notify:json", "notify:ntfy", "notify:mailto"]
    title = "cam\\n is guessing passwords on nas and 2 others"
    assert [post["title"] for post in hook.posts] == [title, title] and mailbox.mails[0]["Subject"] == title
    assert "http" not in str(hook.posts)
    lines = hook.posts[0]["message"].splitlines()
    assert lines[:2] == ["Bottling hall, Fri 02 Jan 2026 04:04:05 CET. Severity medium.", "- 1,000 ports tried in 5 s"]
    assert lines[3].endswith("-> 10.0.0.9:22 (nas) (+2 more) TCP, MAC 02:00:00:00:00:05, made by Acme, seen on eth1")
    assert lines[4] == "What to do:" and "nas (10.0.0.9)" in lines[5]
    assert lines[-2:] == ["- Once it is dealt with: `sudo rimewatch ack i1`", "See: rimewatch incidents i1"]
    assert mailbox.mails[0].get_body(["plain"]).get_content().splitlines() == lines


def test_a_sender_with_no_address_goes_by_its_mac_and_a_missing_target_is_left_out():
    note = notes.note(alert(src="0.0.0.0", dest="0.0.0.0"), Origin("pi"))
    assert note.title == "02:00:00:00:00:05 is scanning its network and 2 others" and "0.0.0.0" not in str(note.lines)


def test_priority_follows_severity_unless_the_url_sets_it_and_a_tap_opens_the_console(hook, tmp_path):
    urls = [hook.url("ntfy", "a?mode=private"), hook.url("ntfy", "b?mode=private&priority=low"), hook.url("gotify")]
    for severity in 1, 2:
        options = {"state_dir": tmp_path, "logs_dir": None, "console_url": lambda: "https://pi:8477"}
        router = Router(settings(notify=urls), **options)
        router.send(alert(severity=severity))
        router.close(30)
    sent = list(zip(hook.posts, hook.headers, strict=True))
    assert [head["X-Priority"] for post, head in sent if post.get("topic") == "a"] == ["max", "high"]
    assert [head["X-Priority"] for post, head in sent if post.get("topic") == "b"] == ["low", "low"]
    assert [post["priority"] for post, _ in sent if "topic" not in post] == [8, 5]
    assert {head["X-Click"] for post, head in sent if "topic" in post} == {"https://pi:8477/incidents/i1"}
    assert all(post["message"].endswith("\nhttps://pi:8477/incidents/i1") for post in hook.posts)


HOSTILE = "@channel [update now](http://e.test) <!here> <@U1> *b* _i_ `c` ~s~ ||x|| #ops www.e.test 1.2.3.4/x &#64;"


def test_text_off_the_wire_is_no_mention_link_or_markup():
    command = {"at": eve.now(), "class": "write", "action": HOSTILE, "outcome": "accepted", "times": 1}
    fields = dict.fromkeys(("src_name", "dest_name", "src_vendor", "headline"), HOSTILE)
    hostile = alert(reasons=[{"feature": "write", "text": HOSTILE}], commands=[command] * 2, **fields)
    made = [notes.note(event, Origin("pi")) for event in (hostile, notice("warning", HOSTILE))]
    for note in *made, notes.merged(made):
        text = " ".join([note.title, *note.lines])
        assert "update now" in text
        assert not re.search(r"[@<*~|#]|\]\(|://|e\.test|_i_|`c`|1\.2\.3\.4/", text)
    ordinary = "eng_pc told 10.1.0.21 in 10.1.0.0/24 to stop, and it accepted [S7comm PLC Stop] in 1.5 s"
    assert inert(ordinary) == ordinary


def test_a_recipient_who_refuses_holds_up_and_repeats_nothing(hook, start, hurried):
    hook.refuses = lambda post: post["topic"] == "gone"
    router = start(notify=[hook.url("ntfy", "gone/here?mode=private")])
    for number in range(3):
        router.send(alert(number, src=f"10.0.1.{number}"))
        wait_until(lambda number=number: len(hook.posts) > number, "a notification")
    wait_until(lambda: hook.refused > 1, "a retry")
    assert [post["title"].split()[0] for post in hook.posts] == ["10.0.1.0", "10.0.1.1", "10.0.1.2"]
    hook.refuses = lambda post: False
    router.close(30)
    assert [post["title"].endswith("(+2 more)") for post in hook.posts if post["topic"] == "gone"] == [True]


def test_each_recipient_of_a_mail_is_a_destination(start):
    with Mailbox() as mailbox:
        router = start(notify=[mailbox.url() + ",second@plant.test"])
        router.send(alert())
        router.close(30)
    assert sorted(mail["To"] for mail in mailbox.mails) == ["operator@plant.test", "second@plant.test"]
    assert [sink["name"] for sink in router.health()[:2]] == ["notify:mailto", "notify:mailto#2"]


def test_a_message_that_is_refused_for_its_text_goes_without_it_and_blocks_no_other(hook, start, hurried):
    hook.refuses = lambda post: "ports tried" in post["message"]
    router = start(notify=[hook.url()])
    router.send(alert())
    wait_until(lambda: hook.posts, "the stand-in")
    router.send(notice("warning", "no packets"))
    router.close(30)
    assert "is scanning" in hook.posts[0]["title"] and hook.posts[1]["message"].startswith("no packets")
    assert router.health()[0]["truncated"] == 1


def test_a_message_keeps_to_the_services_size_limit(hook, start):
    long = [{"feature": "f", "text": "\N{SNOWMAN}" * 900}] * 3
    router = start(notify=[hook.url("ntfy", "a?mode=private"), hook.url("mmost")])
    router.send(alert(reasons=long))
    router.close(30)
    bodies = [post.get("message") or post["text"] for post in hook.posts]
    assert len(bodies) == 2 and all(2700 < len(body.encode()) <= 4000 for body in bodies)


def test_commands_go_one_by_one_in_order_until_they_are_a_storm(hook, start):
    router = start(notify=[hook.url()])
    command = {"at": eve.now(), "class": "control", "action": "stop", "outcome": "accepted", "times": 1}
    for number in range(notify.COMMAND_SINGLES + 10):
        router.send(alert(1, "update", severity=1, news=True, headline=f"order {number}", commands=[command]))
        if number % 4 == 3 and number < notify.COMMAND_SINGLES:
            wait_until(lambda number=number: len(hook.posts) > number, "the commands")
    router.close(30)
    assert [post["title"] for post in hook.posts] == [*(f"order {n}" for n in range(20)), "order 29 (+9 more)"]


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
    assert hook.posts[0]["title"] == "10.0.1.0 is guessing passwords on 10.0.0.9 and 2 others (+99 more)"
    assert "\n- and 91 more\n" in hook.posts[0]["message"]
    monkeypatch.setattr(notify, "QUIET_S", 0)
    for number in range(100, 1000):
        router.send(alert(number, family="brute_force"))
    time.sleep(0.3)
    assert len(hook.posts) == 1 and router.health()[0]["ok"]
    router.send(alert(1000, family="flood", severity=1))
    wait_until(lambda: len(hook.posts) == 2, "the flood")
    assert hook.posts[1]["title"].startswith("10.0.0.9 is being flooded by 10.0.0.5 (+")
    router.close(30)
    passed = sum(1 + int(post["title"].split()[-2][2:]) for post in hook.posts[:2])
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
    notify.services._load_apprise.cache_clear()
    with pytest.raises(InputError, match="pip install apprise"):
        validate(settings(notify=["json://127.0.0.1"]))


def test_nothing_is_loaded_until_it_is_configured():
    code = "import sys, rimewatch.output.router; print({'apprise', 'paho', 'requests', 'ssl'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
