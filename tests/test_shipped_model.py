"""The shipped bundle, on traffic that it was not trained on."""

from datetime import datetime

import pytest

from rimewatch.detect.bundle import Bundle, default_bundle
from rimewatch_trainer.captures.evaluation import replay, summarise
from rimewatch_trainer.data.manifests import read_manifests
from tests.lab.synthetic import Scene, payloads
from tests.lab.synthetic.logins import SERVICES
from tests.lab.synthetic.tcp import CLIENT
from tests.lab.synthetic.wire import ACK, RST, SYN
from tests.support.captures import START
from tests.support.needs import shared
from tests.support.scenes import alerts, opened, sent_by


@pytest.fixture
def scene():
    scene = Scene("shipped", network="10.9.0.0/22")
    scene.attacker, scene.victim = scene.host(900), scene.host(901)
    return scene


def raw(flags, port=lambda number: 80, source=lambda scene: scene.attacker, sport=None):
    return lambda s, n, at: s.tcp(source(s), s.victim, port(n), at, sport).raw().segment(CLIENT, flags)


def forged(scene):
    host = scene.remote()
    host.mac = b"\x02" + scene.dice.randbytes(5)
    return host


def guess(name):
    def attempt(scene, number, at):
        login = SERVICES[name](scene, scene.victim)
        login.port = login.ports[0]
        login.session(scene.attacker, at, [("root", f"guess{number}")])

    return attempt


def request(scene, _, at):
    payloads.web_fetch(scene.tcp(scene.attacker, scene.victim, 80, at).open(), False, 500).close()


def ping_host(scene, number, at):
    scene.ping(scene.attacker, scene.host(number + 2), at, answered=number % 9 == 0)


def datagram(port, filling):
    return lambda s, n, at: s.udp(s.attacker, s.victim, 4000, port(n), filling, at)


def stall(scene, _, at):
    scene.tcp(scene.attacker, scene.victim, 80, at).open().ask(b"GET /").settle()


ATTACKS = {  # family, shots, shots a second, seconds to the alert, one shot
    "port scan": ("scan", 1000, 1000, 2, raw(SYN, lambda n: n + 1)),
    "high ports only": ("scan", 1000, 1000, 2, raw(SYN, lambda n: n + 20000)),
    "slow port scan": ("scan", 100, 0.2, 500, raw(SYN, lambda n: n + 1)),
    "UDP scan": ("scan", 1000, 200, 2, datagram(lambda n: n + 1, b"")),
    "ARP sweep": ("scan", 250, 200, 2, lambda s, n, at: s.arp(s.attacker, s.host(n + 2), at, answered=n % 9 == 0)),
    "slow ping sweep": ("scan", 250, 0.3, 800, ping_host),
    "infected device": ("scan", 400, 5, 80, lambda s, n, at: s.tcp(s.attacker, s.remote(), 23, at).unanswered(1)),
    "SYN flood": ("flood", 3000, 1000, 2, raw(SYN)),
    "spoofed SYN flood": ("flood", 3000, 1000, 2, raw(SYN, source=Scene.remote)),
    "forged MACs too": ("flood", 9000, 5000, 2, raw(SYN, source=forged)),
    "ACK flood on one tuple": ("flood", 9000, 3000, 2, raw(ACK, sport=4000)),
    "RST flood": ("flood", 9000, 3000, 2, raw(RST)),
    "ping flood": ("flood", 3000, 1000, 2, lambda s, n, at: s.ping(s.attacker, s.victim, at, number=n)),
    "UDP flood": ("flood", 20000, 8000, 2, datagram(lambda n: 80, bytes(512))),
    "UDP to random ports": ("flood", 9000, 3000, 2, datagram(lambda n: n * 7 + 1, bytes(512))),
    "reflection": ("flood", 9000, 3000, 2, lambda s, n, at: s.udp(s.remote(), s.victim, 123, 4000, bytes(440), at)),
    "HTTP flood": ("flood", 1500, 500, 2, request),
    "slow headers": ("slow_dos", 150, 20, 30, stall),
    "SSH guessing": ("brute_force", 20, 1, 30, guess("ssh")),
    "Telnet guessing over an hour": ("brute_force", 30, 1 / 120, 3600, guess("telnet")),
}  # fmt: skip


def play(scene, name):
    _, shots, rate, _, shot = ATTACKS[name]
    for number in range(shots):
        shot(scene, number, number / rate)


@pytest.mark.parametrize("name", ATTACKS)
def test_a_plain_attack_is_one_timely_incident_with_reasons(scene, name):
    play(scene, name)
    family, _, _, seconds, _ = ATTACKS[name]
    events = alerts(scene)
    ((found, source, target),) = opened(events)
    assert found == family and (source == scene.attacker.address or target == scene.victim.address)
    assert datetime.fromisoformat(events[0]["timestamp"]).timestamp() - START <= seconds
    assert 1 <= len(events[0]["rimewatch"]["reasons"]) <= 3


def test_a_flood_hides_no_other_attack_and_blames_no_bystander(scene):
    play(scene, "spoofed SYN flood")
    scanner, guesser, bystander = scene.hosts(3)
    for scene.attacker, name in ((scanner, "port scan"), (guesser, "SSH guessing")):
        play(scene, name)
    scene.attacker = bystander
    for number in range(20):
        request(scene, number, number / 5)
    incidents = {family: source for family, source, _ in opened(alerts(scene))}
    assert incidents.pop("flood") not in (scanner.address, guesser.address, bystander.address)
    assert incidents == {"scan": scanner.address, "brute_force": guesser.address}


@pytest.mark.parametrize("name", ["SYN flood", "UDP flood", "ping flood", "slow headers", "SSH guessing"])
def test_a_scan_does_not_hide_what_the_scanner_does_next(scene, name):
    for port in range(1, 1001):
        scene.tcp(scene.attacker, scene.victim, port, port / 1000 - 3).refused()
    play(scene, name)
    assert [family for family, _, _ in opened(alerts(scene))] == ["scan", ATTACKS[name][0]]


def test_a_victims_answers_alone_accuse_nobody(scene):
    for number in range(3000):
        scene.tcp(scene.attacker, scene.victim, number + 1, number / 1000).refused()
        scene.ping(scene.attacker, scene.victim, number / 1000, number=number)
    assert alerts(scene, keep=sent_by(scene.victim)) == []


@pytest.mark.parametrize("name", SERVICES)
def test_a_password_mistyped_three_times_is_quiet(scene, name):
    login = SERVICES[name](scene, scene.victim)
    for number in range(4):
        login.session(scene.attacker, 20 * number, [("pi", f"typo{number}")], succeeds=number == 3, pause=3)
    assert alerts(scene) == []


def test_it_is_small():
    assert len(Bundle(default_bundle()).manifest.features) <= 24
    assert (default_bundle() / "model.onnx").stat().st_size < 1_000_000


def test_the_whole_path_works_on_the_public_corpus():
    bundle = Bundle(default_bundle())
    summary = summarise([replay(bundle, capture) for capture in read_manifests([shared("corpus")])])
    assert summary["caught"] >= 0.9 * summary["attacks"] and summary["benign_with_alarm"] <= 0.01 * summary["benign"]
