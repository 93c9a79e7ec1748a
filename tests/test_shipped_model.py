"""The shipped bundle, on traffic that it was not trained on."""

from datetime import datetime

import pytest

from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch_trainer.captures.evaluation import replay, summarise
from rimewatch_trainer.captures.manifests import read_manifests
from rimewatch_trainer.simulator.logins import SERVICES
from rimewatch_trainer.simulator.plain_attacks import ATTACKS, Stage, play, request
from tests.support.captures import START
from tests.support.honest import PROGRAMS
from tests.support.needs import shared
from tests.support.scenes import alerts, opened, sent_by


@pytest.fixture
def scene():
    return Stage()


@pytest.mark.parametrize("name", ATTACKS)
def test_a_plain_attack_is_one_timely_incident_with_reasons(scene, name):
    play(scene, name)
    family, _, _, seconds, _ = ATTACKS[name]
    events = alerts(scene)
    ((found, source, target),) = opened(events)
    assert found == family and (source == scene.attacker.address or target == scene.victim.address)
    assert datetime.fromisoformat(events[0]["timestamp"]).timestamp() - START <= seconds
    assert 1 <= len(events[0]["rimewatch"]["reasons"]) <= 3


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_honest_program_is_quiet(scene, name):
    PROGRAMS[name].play(scene, PROGRAMS[name].usual)
    assert alerts(scene) == []


def test_a_scans_alert_lists_what_it_found_open_and_not_what_else_the_scanner_uses(scene):
    scene.tcp(scene.attacker, scene.router, 443, -5).open().exchange(b"a", b"b").close()
    for port in range(1, 601):
        talk = scene.tcp(scene.attacker, scene.victim, port, port / 100)
        _ = talk.open().reset() if port in (22, 80, 502) else talk.refused()
    texts = [reason["text"] for reason in alerts(scene)[-1]["rimewatch"]["reasons"]]
    assert texts[-1] == f"found open: {scene.victim.address} (22, 80, 502)"
    assert "closed or silent" in texts[0]


def test_a_retry_storm_is_one_malfunction_however_long_it_lasts(scene):
    for start in (0, 4000, 8000):
        for number in range(2000):
            scene.tcp(scene.attacker, scene.victim, 443, start + number / 100).refused()
    events = alerts(scene)
    assert opened(events) == [("malfunction", scene.attacker.address, scene.victim.address)]
    assert [(it["rimewatch"]["state"], it["alert"]["severity"]) for it in events] == [("open", 4), ("close", 4)]


@pytest.mark.parametrize("refuses", [True, False])
def test_a_crowd_that_retries_a_dead_server_is_one_malfunction(scene, refuses):
    for number, client in enumerate(scene.hosts(400)):
        for at in range(0, 48, 8):
            talk = scene.tcp(client, scene.victim, 1883, at + number / 50)
            _ = talk.refused() if refuses else talk.unanswered(2)
    assert [(family, target) for family, _, target in opened(alerts(scene))] == [("malfunction", scene.victim.address)]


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


def test_a_scan_of_a_floods_victim_is_no_part_of_the_flood(scene):
    play(scene, "spoofed SYN flood", 30_000, 10_000)
    for port in range(100, 300):
        scene.tcp(scene.attacker, scene.victim, port, port / 100).refused()
    assert opened(alerts(scene))[1:] == [("scan", scene.attacker.address, scene.victim.address)]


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


@pytest.mark.parametrize("name", ["ssh", "telnet", "ftp"])
def test_a_person_who_goes_through_three_prompts_three_times_is_quiet(scene, name):
    login, at = SERVICES[name](scene, scene.victim), 0
    for run, pause in enumerate((4, 45, 12)):
        at = login.session(scene.attacker, at, [("pi", f"typo{run}{turn}") for turn in range(3)], pause=3) + pause
    login.session(scene.attacker, at, [("pi", "right")], succeeds=True, pause=3)
    assert alerts(scene) == []


def test_it_is_small():
    assert len(Bundle(default_bundle()).manifest.features) <= 40
    assert (default_bundle() / "model.onnx").stat().st_size < 1_000_000


def test_the_whole_path_works_on_the_public_corpus():
    bundle = Bundle(default_bundle())
    summary = summarise([replay(bundle, capture) for capture in read_manifests([shared("corpus")])])
    assert summary["caught"] >= 0.9 * summary["attacks"] and summary["benign_with_alarm"] <= 0.01 * summary["benign"]
