"""From a false alarm to a promoted model and back, on a running sensor's store and socket."""

import json
import re
import shutil

import pytest

from rimewatch.capture.files import read_frames
from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch_trainer.simulator import Scene, payloads
from rimewatch_trainer.simulator.plain_attacks import Stage, play
from tests.support.bundles import tiny_bundle
from tests.support.kept import Kept, State, command
from tests.support.needs import shared
from tests.support.scenes import alerts, opened


def case(name):
    return shared("cases", "retraining", f"{name}.pcap.gz")


def families(state, capture):
    """Of the incidents in a replay by the models that the state has chosen."""
    lines = state.run("replay", capture, "--json").splitlines()
    return [family for family, _, _ in opened([json.loads(line) for line in lines if line.startswith("{")])]


def test_a_false_alarm_is_unlearnt_tried_as_a_shadow_promoted_and_rolled_back(tmp_path):
    state, feedback, model = State(tmp_path / "state"), tmp_path / "feedback.json", tmp_path / "site"
    assert families(state, case("honest-http-client")) == ["flood"]
    state.run("ack", state.incidents()[0]["incident"], "--false-alarm")
    assert "1 false alarm" in state.run("feedback", "-o", feedback)
    assert not re.search(r"10\.0\.0\.|00:1b", feedback.read_text())
    code, said = command("retrain", feedback, "-o", model)
    assert code == 0 and re.search("false alarms that alert +1 of 1 +0 of 1", said)
    assert re.search(r"HTTP flood +\d+ a second +\d+ a second", said)

    state.run("model", "add", model, "--shadow")
    assert families(state, case("honest-http-client-next-day")) == ["flood"]
    (status,) = state.listed("model", "status")
    assert [(each["opened_by"], each["family"]) for each in status["comparison"]["incidents"]] == [("live", "flood")]
    assert all(each["samples"] and each["cpu_us"] for each in status["models"])

    state.run("model", "promote")
    assert families(state, case("honest-http-client-next-day")) == []
    assert families(state, case("http-flood")) == ["flood"]
    state.run("model", "rollback")
    assert families(state, case("honest-http-client-next-day")) == ["flood"]
    assert [each["kind"] for each in state.listed("decisions")].count("model") == 3


def test_a_poller_gets_a_rule_and_a_sweep_never_goes_unseen_without_a_word(tmp_path):
    code, said = command("retrain", case("honest-controller"), "-o", tmp_path / "site")
    assert "{family: scan, source: 10.0.0.8, port: 502}" in said
    if code:
        assert "too like an attack" in said and not (tmp_path / "site").exists()
    else:
        old, new = map(int, re.search(r"sweep of one port +(\d+) probes +(\d+) probes", said).groups())
        assert old < 60 < new


def test_evidence_that_teaches_nothing_is_refused(tmp_path):
    quiet = Scene(1)
    quiet.tcp(*quiet.hosts(2), 80, 0).open().exchange(b"a", b"b").close()
    quiet.write(evidence := tmp_path / f"20270102T105233Z-flood-{'a' * 24}.pcapng")
    code, said = command("retrain", evidence, "-o", tmp_path / "site")
    assert code == 2 and "rimewatch feedback" in said and not (tmp_path / "site").exists()


def test_a_missed_attack_is_learnt_from_a_manifest(tmp_path):
    play(scene := Stage(), "sweep of one port", 38)
    assert not alerts(scene)
    scene.write(tmp_path / "sweep.pcap")
    (tmp_path / "MANIFEST.csv").write_text(f"file,family,attackers\nsweep.pcap,scan,{scene.attacker.address}\n")
    code, said = command("retrain", tmp_path / "MANIFEST.csv", "-o", tmp_path / "site")
    assert code == 0 and re.search("attacks caught +0 of 1 +1 of 1", said), said


def scan_at(folder, second):
    scene = Scene(second, network="10.0.0.0/24")
    scanner, target = scene.host(60 + second // 100), scene.host(2)
    for port in range(1, 11):
        scene.tcp(scanner, target, port, second + port / 10).refused()
    scene.ping(target, scanner, second + 10)
    scene.write(folder / "scan.pcap")
    return next(read_frames([folder / "scan.pcap"]))


def test_a_running_sensor_takes_each_change_at_once_and_keeps_it(tmp_path):
    eager = tiny_bundle(tmp_path / "eager", limit=5)
    with Kept(tmp_path / "state") as kept:

        def told(second):
            kept.events.clear()
            kept.sensor.feed(scan_at(tmp_path, second))
            return [each["rimewatch"]["model"] for each in kept.events if each["rimewatch"].get("state") == "open"]

        assert "no shadow" in kept.refuses("model", "promote")
        kept.run("model", "add", eager, "--shadow")
        assert told(100) == [] and kept.sensor.counters()["lineup"]["comparison"]["only_shadow"] == 1
        kept.run("model", "promote")
        assert told(200) == [Bundle(eager).label]
        kept.run("undo", 2)
        assert told(300) == []
        kept.run("model", "promote")
    with Kept(tmp_path / "state") as again:
        assert again.sensor.model_label == Bundle(eager).label
    for graph in (tmp_path / "state/models").glob("*/model.onnx"):
        graph.write_bytes(b"torn")
    with Kept(tmp_path / "state") as torn:
        assert torn.sensor.model_label == Bundle(default_bundle()).label
        assert "damaged" in torn.sensor.troubles()["model", "added"]


def test_a_broken_bundle_is_refused_and_nothing_changes(tmp_path):
    broken = shutil.copytree(default_bundle(), tmp_path / "broken")
    (broken / "model.onnx").write_bytes(b"torn")
    with Kept(tmp_path / "state") as kept:
        assert "damaged" in kept.refuses("model", "add", broken)
        assert kept.listed("decisions") == []


def plant(scene):
    master, meters = scene.host(), scene.hosts(8)
    for at in scene.times(1, 900, jitter=0.3):
        talk = scene.tcp(master, scene.dice.choice(meters), 502, at).open()
        talk.exchange(*payloads.modbus(scene.dice, 1, 10)).close()


def office(scene):
    people, servers = scene.hosts(5), [scene.remote() for _ in range(3)]
    for at in scene.times(0.2, 900, jitter=1):
        person, server = scene.dice.choice(people), scene.dice.choice(servers)
        for number in range(6):
            scene.udp_exchange(person, scene.router, 53, *payloads.dns(scene.dice), at + number / 20)
            payloads.web_fetch(scene.tcp(person, server, 80, at + number / 10).open(), False, 2000).close()


@pytest.mark.parametrize(("second_day", "drifts"), [(plant, False), (office, True)])
def test_drift_is_low_on_a_second_day_and_rises_with_another_sites_traffic(tmp_path, second_day, drifts):
    state = State(tmp_path / "state")
    for seed, day in enumerate((plant, second_day)):
        day(scene := Scene(seed))
        scene.write(tmp_path / "day.pcap")
        state.run("replay", tmp_path / "day.pcap")
    drift = state.listed("model", "status")[0]["models"][0]["drift_since_first_day"]
    assert drift["rows"] > 0.3 if drifts else max(drift["rows"], drift["scores"]) < 0.15
