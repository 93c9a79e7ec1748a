"""Tunnels and beacons through the shipped model, in scenes that it was not trained on."""

import re
from base64 import b64encode
from datetime import datetime

import numpy as np
import pytest

from rimewatch.meter.decode import Decoder
from rimewatch.meter.layout import Frames
from rimewatch.meter.meter import Meter
from rimewatch_trainer.simulator import Scene, demo, names
from rimewatch_trainer.simulator.beacons import Beacon
from rimewatch_trainer.simulator.tunnels import domain, record, scrambled
from tests.support.captures import START
from tests.support.scenes import alerts, batches, opened


def seconds(alert):
    return datetime.fromisoformat(alert["timestamp"]).timestamp() - START


def reasons(alert):
    return [reason["text"] for reason in alert["rimewatch"]["reasons"]]


@pytest.mark.parametrize("sport", [None, 40000], ids=["a port each", "one socket"])
@pytest.mark.parametrize(("kind", "size"), [(names.NULL, 8), (names.TXT, 150), (names.A, 60)])
def test_a_slow_dns_tunnel_alerts_within_a_minute_and_names_client_and_domain(kind, size, sport):
    scene = Scene("tunnel")
    camera, upstream = scene.host(), scene.remote()
    for at in range(0, 300, 2):
        name, answer = f"{scrambled(scene.dice, size)}.t.sync.example", record(scene.dice, kind, 40, "")
        names.ask(scene, camera, name, kind, answer, at, sport=sport)
        names.ask(scene, scene.router, name, kind, answer, at + 1e-5, upstream)
    events = alerts(scene)
    assert opened(events) == [("tunnel", camera.address, scene.router.address)]
    assert seconds(events[0]) < 60
    first, *_, last = reasons(events[0])
    assert re.fullmatch(
        r"asked for \d+ different names under one domain in 5 minutes, carrying about .*(B|bytes)", first
    )
    assert last == "the domain is sync.example"


def test_a_shell_in_pings_alerts():
    scene = Scene("ping")
    host, peer = scene.host(), scene.remote()
    for number in range(60):
        scene.icmp(host, peer, 8, 0, number.to_bytes(4), number)
        scene.icmp(peer, host, 0, 0, number.to_bytes(4) + scene.dice.word().encode(), number + 0.1)
    events = alerts(scene)
    assert opened(events) == [("tunnel", host.address, peer.address)]
    assert seconds(events[0]) < 60


def test_made_up_domains_are_remote_control():
    scene = Scene("domains")
    host = scene.host()
    for at in range(200):
        names.ask(scene, host, domain(scene.dice), names.A, None, at)
    assert opened(alerts(scene)) == [("c2", host.address, scene.router.address)]


@pytest.mark.parametrize(
    ("beacon", "alarms"),
    [
        (Beacon(4444, 60, 60, True, jitter=0.2), True),
        (Beacon(443, 60, 90, True, "tls", jitter=0.2), True),
        (Beacon(4782, 4, 100, False, "tls", name="anyone.duckdns.org"), True),
        (Beacon(23, 60, 30, False), True),
        (Beacon(4444, 5, 1000, True, name="maker.example"), False),
        (Beacon(4444, 30, 1000, False), False),
        (Beacon(443, 10, 1000, False, "tls"), False),
        (Beacon(8883, 5, 1000, True, "tls"), False),
    ],
)
def test_which_beacons_alarm_without_a_baseline(beacon, alarms):
    scene = Scene("beacon")
    host, peer = scene.host(), scene.remote()
    beacon.play(scene, host, peer)
    assert opened(alerts(scene)) == [("c2", host.address, peer.address)] * alarms


def test_polling_a_public_address_that_is_on_the_site_is_no_beacon():
    scene = Scene("plant", network="198.51.100.0/24")
    client, plc = Scene("office").host(), scene.host()
    scene.arp(plc, scene.router, 0)
    Beacon(4444, 2, 200, True).play(scene, client, plc, 1)
    assert not alerts(scene)


def test_the_demo_shows_each_of_its_attacks_once():
    families = [family for family, _, _ in opened(alerts(demo.demo_scene()))]
    assert families == ["scan", "brute_force", "tunnel", "flood", "arp_spoof", "ics_command"]


def test_a_million_invented_names_fill_only_their_table_and_hide_no_tunnel():
    scene = Scene("names")
    inventor, camera, label = scene.host(), scene.host(), b"d" * 12
    for number in range(10_000):
        names.ask(scene, inventor, f"{'n' * 50}.{label.decode()}.com", names.NULL, None, number * 1e-4, sport=5000)
    [batch] = batches(scene, size=20_000)
    places = np.array([match.start() for match in re.finditer(label, batch.data)])[:, None] + np.arange(len(label))
    meter, decoder = Meter(["dns_data_answers_10m"], snapshots=True, finished=False, memory_mb=8), Decoder()
    rng, most = np.random.default_rng(0), 0
    for second in range(100):
        data, index = np.frombuffer(batch.data, np.uint8).copy(), batch.index.copy()
        data[places] = rng.integers(97, 123, (10_000, len(label))).repeat(2, axis=0)
        index["stamp"] += (second + 1) * 10**6
        scene.frames.clear()
        names.ask(scene, camera, f"q{second}.sync.example", names.NULL, b"x", second + 0.99999)
        for frames in (*batches(scene), Frames(data, index)):
            for step in meter.feed(frames.data, decoder.decode(frames)):
                most = max(most, step.snapshots.values.max(initial=0))
    table = meter.counters()["tables"]["domains"]
    assert table["used"] == table["capacity"] < 4000
    assert most == 100


PROSE = " ".join(f"line {number} of the payroll, {number * 7919} in all." for number in range(30)).encode()
BANNER = b"This is the network monitor of the second floor. "


@pytest.mark.parametrize(
    ("payloads", "count"),
    [
        ([PROSE[at : at + 95] for at in range(0, 380, 95)], 1),
        ([b64encode(PROSE)], 1),
        ([BANNER + b"Ask the help desk about it."] * 50, 0),
        ([BANNER * 20] * 3, 0),
    ],
    ids=["a file in pieces", "a file in base64", "a monitor's name", "that as filler"],
)
def test_a_few_pings_with_a_document_in_them_are_a_tunnel(payloads, count, monkeypatch):
    monkeypatch.setattr("rimewatch_trainer.simulator.wire.SNAP", 1500)
    scene = Scene("prose")
    host, peer = scene.host(), scene.remote()
    for number, data in enumerate(payloads):
        scene.ping(host, peer, 5 * number, number=number, data=data)
    assert opened(alerts(scene)) == [("tunnel", host.address, peer.address)] * count


@pytest.mark.parametrize(("is_resolver", "count"), [(False, 1), (True, 0)])
def test_a_few_very_long_names_are_a_tunnel_unless_they_go_to_a_resolver(is_resolver, count):
    scene = Scene("direct")
    host, server = scene.host(), scene.remote()
    if is_resolver:
        names.ask(scene, host, "www.example.com", names.A, server.ip, 0, server)
    for at in range(1, 5):
        names.ask(scene, host, f"{scrambled(scene.dice, 170)}.keys.txt", names.A, server.ip, at, server)
    assert opened(alerts(scene)) == [("tunnel", host.address, server.address)] * count


@pytest.mark.parametrize(("polled", "count"), [("7f3a.ns.sync.example", 1), ("www.sync.example", 0)])
def test_a_name_that_is_polled_and_then_grows_long_labels_is_a_tunnel(polled, count):
    scene = Scene("beacon")
    host = scene.host()
    for minute in range(10):
        names.ask(scene, host, polled, names.A, bytes(4), 60 * minute)
    for at in range(600, 604):
        names.ask(scene, host, f"post.{scrambled(scene.dice, 56)}.7f3a.ns.sync.example", names.A, bytes(4), at)
    assert opened(alerts(scene)) == [("tunnel", host.address, scene.router.address)] * count


@pytest.mark.parametrize(("pushes", "count"), [(0, 1), (6, 0)])
def test_a_heartbeat_to_a_server_that_sends_all_the_time_is_a_games(pushes, count):
    scene = Scene("game")
    host, peer = scene.host(), scene.remote()
    talk = scene.tcp(host, peer, 54993, 0).open()
    for at in range(1, 400, 3):
        talk.until(at).exchange(b"\0here", b"\0seen")
        for push in range(pushes):
            talk.until(at + 0.4 * (push + 1)).answer(bytes(200))
    events = alerts(scene)
    assert [event["alert"]["severity"] for event in events[:1]] == [3] * count
