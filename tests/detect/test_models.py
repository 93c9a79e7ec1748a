"""Models side by side, and models of flow tables on packets."""

import csv
import json
import os
from datetime import datetime

import numpy as np
import pytest
from msgspec.structs import replace

from rimewatch.cli import main
from rimewatch.config import load_config
from rimewatch.detect.model.bundle import Bundle, bundle_folders, default_bundle
from rimewatch.detect.model.classes import assign_families
from rimewatch.detect.model.detector import judge
from rimewatch.engine import Engine
from rimewatch.errors import InputError
from rimewatch.meter.layout import SECOND
from rimewatch_trainer.simulator import Scene
from tests.support.agent import rimewatch
from tests.support.bundles import tiny_bundle
from tests.support.captures import START
from tests.support.scenes import alerts, batches, opened


def table_model(folder, family="probe", feature="SYN Flag Count", limit=0, **fields):
    return tiny_bundle(folder, [feature], family, limit, scores="flows", **fields)


def scan(answered=True, ports=100, gap=0.01):
    scene = Scene(4)
    scanner, target = scene.hosts(2)
    for port in range(1, ports + 1):
        probe = scene.tcp(scanner, target, port, port * gap)
        probe.refused() if answered else probe.unanswered(1)
    return scene


def replayed(capsys, scene, folder, *options):
    scene.write(folder / "scene.pcap")
    assert main(["replay", str(folder / "scene.pcap"), "--json", *map(str, options)]) == 0
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize("answered", [True, False])
def test_a_table_model_alerts_within_seconds_and_by_the_packets_dates(tmp_path, answered):
    scene, events = scan(answered), []
    engine = Engine(Bundle(table_model(tmp_path)), events.append)
    for frames in batches(scene):
        engine.feed(frames)
    engine.advance((START + 5) * SECOND)
    assert len(opened(events)) == 1
    engine.finish()
    ours, times = events[-1]["rimewatch"], [at for at, _, _ in scene.recorded()]
    start, end = (datetime.fromisoformat(ours[edge]).timestamp() - START for edge in ("start", "end"))
    assert (ours["flows"], start, end) == (100, pytest.approx(times[0], abs=0.02), pytest.approx(times[-1], abs=1e-3))


def test_a_flow_that_rests_often_is_evidence_once_and_its_last_state_is_scored(tmp_path, capsys):
    scene = Scene(4)
    client, server = scene.hosts(2)
    talk = scene.tcp(client, server, 80, 0).open()
    for at in (4, 11, 24, 49, 100):
        talk.until(at).exchange(b"ask", b"answer")
    model = table_model(tmp_path / "model", feature="Total Length of Fwd Packet", limit=14)
    assert replayed(capsys, scene, tmp_path, "--model", model, "--sample-log", tmp_path / "log.csv") == []
    verdicts = [row["verdict"] for row in csv.DictReader((tmp_path / "log.csv").read_text().splitlines())]
    assert verdicts == ["benign"] * 5 + ["probe"]
    assert alerts(scene, table_model(tmp_path / "every")) == []  # six looks, where five flows open an incident


def test_a_table_model_with_context_reads_it_when_the_table_did(tmp_path):
    """`flows --context` counts at a record's end, when the last five seconds hold nothing."""
    assert opened(alerts(scan(), table_model(tmp_path / "late", feature="service_flows_5s"))) == []
    assert len(opened(alerts(scan(), table_model(tmp_path / "hour", feature="pair_dead_ports_1h")))) == 1


def test_models_run_side_by_side_from_options_or_the_configuration(tmp_path, capsys):
    folders = tiny_bundle(tmp_path / "a", ["pair_dead_ports_1m"], "sweep"), table_model(tmp_path / "b", name="b")
    (tmp_path / "site.yaml").write_text("model: [default, a, b]")
    log = tmp_path / "log.csv"
    given = ["--model=default", *(f"--model={folder}" for folder in folders), "--sample-log", log]
    for options in given, ["--config", tmp_path / "site.yaml"]:
        events = replayed(capsys, scan(ports=300), tmp_path, *options)
        assert sorted(family for family, _, _ in opened(events)) == ["probe", "scan", "sweep"]
        assert len({event["alert"]["signature_id"] for event in events}) == 3
    verdicts = {row["verdict"] for row in csv.DictReader(log.read_text().splitlines())}
    assert f"{Bundle(folders[1]).label}:probe" in verdicts


def test_a_second_model_neither_adds_to_the_first_ones_evidence_nor_cuts_it_short(tmp_path):
    scene, first = scan(ports=30, gap=100), tiny_bundle(tmp_path / "a", ["pair_dead_ports_1h"])
    families, _ = assign_families(["benign", "scan"], "benign", {}, ["SYN Flag Count"])
    second = table_model(tmp_path / "b", "scan", name="b", families=families)

    def openings(*folders):
        events = []
        engine = Engine(Bundle(folders[0]), events.append)
        engine.reconfigure([Bundle(folder) for folder in folders])
        for frames in batches(scene):
            engine.feed(frames)
        return [event["timestamp"] for event in events if event["rimewatch"]["state"] == "open"]

    assert (len(openings(first)), openings(second)) == (1, [])
    assert openings(first, second) == openings(first)


def test_flows_that_two_models_flag_count_once(tmp_path, capsys):
    both = [f"--model={table_model(tmp_path / name, name=name)}" for name in "ab"]
    assert replayed(capsys, scan(), tmp_path, *both)[-1]["rimewatch"]["flows"] == 100


def test_the_classes_of_one_family_add_up_in_its_score(tmp_path):
    manifest = replace(Bundle(table_model(tmp_path)).manifest, classes=["benign", "a", "b"])
    kin = replace(manifest, family_of={"a": "probe", "b": "probe"}).kin()
    verdicts, scores = judge(np.array([[0.25, 0.4, 0.35], [0.6, 0.2, 0.2]]), 0, kin)
    assert (verdicts.tolist(), scores.round(2).tolist()) == ([1, 0], [0.75, 0.6])


def test_check_does_not_ask_a_model_for_a_family_that_it_lacks(tmp_path, capsys):
    (tmp_path / "site.yaml").write_text(f"model: {table_model(tmp_path / 'model', limit=9)}")
    assert main(["check", "--no-capture", "--config", str(tmp_path / "site.yaml")]) == 0
    assert "skip  detection" in capsys.readouterr().out


def test_default_names_the_shipped_model_unless_it_stands_alone_for_a_bundle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (config := tmp_path / "site.yaml").write_text("model: default")
    assert bundle_folders(["default"]) == bundle_folders(load_config(config).model) == [default_bundle()]
    own = tiny_bundle(tmp_path / "default")
    assert [bundle_folders(it)[0].resolve() for it in (["default"], load_config(config).model)] == [own, own]
    assert bundle_folders(None) == bundle_folders(["default", "./default"])[:1] == [default_bundle()]


@pytest.mark.parametrize(
    ("family", "labels"),
    [
        ("flood", ["DoS Hulk", "DDoS", "DDOS attack-HOIC", "DrDoS_DNS", "DOS_SYN_Hping", "Mirai-UDP Flooding"]),
        ("scan", ["PortScan", "Portscan", "Infiltration - Portscan", "NMAP_TCP_scan", "Reconnaissance"]),
        ("slow_dos", ["DoS slowloris", "DoS Slowhttptest", "DoS attacks-SlowHTTPTest", "DDOS_Slowloris"]),
        ("brute_force", ["FTP-Patator", "SSH-Bruteforce", "Web Attack - Brute Force", "Metasploit_Brute_Force_SSH"]),
        (None, ["Heartbleed", "Brute Force -XSS", "Syn", "Windows"]),
    ],
)
def test_the_known_datasets_labels_have_families(family, labels):
    assert assign_families(["BENIGN", *labels], "BENIGN", {}, [])[1] == (
        dict.fromkeys(labels, family) if family else {}
    )


def test_a_chosen_family_outranks_the_usual_one():
    classes = ["BENIGN", "DoS Hulk", "Bot"]
    assert assign_families(classes, "BENIGN", {"dos hulk": "Slow DoS"}, [])[1] == {"DoS Hulk": "slow_dos"}
    with pytest.raises(InputError, match="no such attack class; there are DoS Hulk, Bot"):
        assign_families(classes, "BENIGN", {"Hulk": "flood"}, [])


def test_accented_names_work_under_an_ascii_locale(tmp_path):
    scene, model = scan(), table_model(tmp_path / "modèle", "pénétration")
    scene.write(tmp_path / "scene.pcap")
    ((_, source, _),) = opened(alerts(scene, model))
    (tmp_path / "site.yaml").write_text(f"devices: [{{address: {source}, name: Caméra}}]", encoding="utf-8")
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    words = "replay", tmp_path / "scene.pcap", "--model", model, "--config", tmp_path / "site.yaml"
    said = rimewatch(*words, env=os.environ | locale, encoding="utf-8").stdout
    assert "pénétration" in said and "Caméra" in said
    assert r"p\xe9n\xe9tration" in rimewatch(*words, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout


def test_the_sample_log_gives_the_cpu_that_keeping_pace_takes_and_is_drawn(tmp_path, capsys, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr("rimewatch.daemon.samples.time.process_time", lambda: next(ticks) / 10)
    log, page = tmp_path / "samples.csv", tmp_path / "page.html"
    replayed(capsys, scan(ports=50, gap=1), tmp_path, "--sample-log", log)
    shares = {float(row["cpu_percent"]) for row in csv.DictReader(log.read_text().splitlines())}
    assert 0.19 < min(shares) < 1 and max(shares) <= 100  # a few tenths of a second, over fifty of traffic
    assert main(["report", str(log), "-o", str(page)]) == 0
    assert "a sample (mean)" in page.read_text() and "CPU, % of one core" in page.read_text()
    assert "incident" not in capsys.readouterr().out and "Packets a second" not in page.read_text()
