import csv
import json
import re
import shutil

import numpy as np
import pytest

from rimewatch.cli import main
from rimewatch.detect.model.bundle import Bundle, default_bundle
from rimewatch_trainer.captures import fitting, training
from rimewatch_trainer.captures.examples import gather
from rimewatch_trainer.captures.manifests import read_manifests
from rimewatch_trainer.recipe import Captures
from rimewatch_trainer.simulator import Scene, payloads
from tests.support.bundles import tiny_bundle
from tests.support.scenes import alerts, opened

QUICK = ["--evaluations", "3", "--jobs", "1"]


def rimewatch(*words):
    return main(list(map(str, words)))


@pytest.mark.parametrize("options", [["--tuner", "bayes"], ["--tuner", "rime", "--recipe", "rose-box"]])
def test_a_reduced_bundle_is_judged_on_unseen_origins_and_replays(corpus, tmp_path, monkeypatch, options):
    fitted_on = []

    def spy(examples, *rest):
        fitted_on.append(set(examples.data.groups))
        return fitting.fit_detector(examples, *rest)

    monkeypatch.setattr(training, "fit_detector", spy)
    out, log, stats = tmp_path / "model", tmp_path / "samples.csv", tmp_path / "stats.json"
    assert rimewatch("train", corpus, "-o", out, "--max-features", 5, *options, *QUICK) == 0
    assert sorted(map(len, fitted_on)) == [2, 2, 2, 3] and len(set(map(frozenset, fitted_on))) == 4
    incidents = json.loads((out / "metrics.json").read_text())["incidents"]
    assert (incidents["attacks"], incidents["benign"]) == (6, 9) and incidents["caught"] >= 3
    assert len(Bundle(out).manifest.features) <= 5
    capture = corpus / "attack/port_scan_syn-0.pcap"
    assert rimewatch("replay", capture, "--model", out, "--sample-log", log, "--stats", stats) == 0
    assert len(list(csv.DictReader(log.read_text().splitlines()))) == json.loads(stats.read_text())["samples"] > 0


def test_a_single_origin_is_split_by_time(corpus, tmp_path):
    shutil.copytree(corpus, tmp_path / "corpus")
    for manifest in tmp_path.glob("corpus/*/MANIFEST.csv"):
        manifest.write_text(manifest.read_text().replace("site1", "site0").replace("site2", "site0"))
    assert rimewatch("train", tmp_path / "corpus", "-o", tmp_path / "model", *QUICK) == 0
    metrics = json.loads((tmp_path / "model/metrics.json").read_text())
    assert "blocks of time" in metrics["summary"]["split"] and "incidents" not in metrics


def one_scan(folder, ports, origins=("a", "b")):
    """A manifest of a scan and a quiet capture."""
    attack, quiet = Scene(1), Scene(2)
    scanner, target = attack.hosts(2)
    for port in range(1, ports + 1):
        attack.tcp(scanner, target, port, 0).refused()  # all at one moment, so no split by time parts them
    client, server = quiet.hosts(2)
    for at in range(40):
        quiet.tcp(client, server, 80, at).open().exchange(b"ask", b"answer").close()
    attack.write(folder / "scan.pcap")
    quiet.write(folder / "quiet.pcap")
    rows = f"scan.pcap,scan,{scanner.address},{origins[0]}\nquiet.pcap,benign,,{origins[1]}"
    (folder / "m.csv").write_text(f"file,family,attackers,origin\n{rows}\n")
    return attack, quiet


@pytest.mark.parametrize("origins", ["ab", "aa"])
def test_one_scan_and_one_benign_capture_make_a_bundle_that_catches_the_scan(tmp_path, capsys, origins):
    attack, quiet = one_scan(tmp_path, 60, origins)
    assert rimewatch("train", tmp_path / "m.csv", "-o", tmp_path / "model", *QUICK) == 0
    assert "1 of 1 attacks caught; 0 of 1 benign captures alarmed" in capsys.readouterr().out
    assert [family for family, _, _ in opened(alerts(attack, tmp_path / "model"))] == ["scan"]
    assert alerts(quiet, tmp_path / "model") == []


def test_a_threshold_that_would_miss_the_attack_is_lowered(tmp_path, monkeypatch):
    attack, _ = one_scan(tmp_path, 60)
    monkeypatch.setattr(fitting.IncidentValidation, "threshold", lambda *_: 1.0)
    assert rimewatch("train", tmp_path / "m.csv", "-o", tmp_path / "model", *QUICK) == 0
    assert len(opened(alerts(attack, tmp_path / "model"))) == 1


def test_an_attack_too_short_for_an_incident_is_refused_as_such(tmp_path, capsys):
    one_scan(tmp_path, 2)
    assert rimewatch("train", tmp_path / "m.csv", "-o", tmp_path / "model", *QUICK) == 2
    assert "scan.pcap: its scan is so short that it gives 2 snapshots" in capsys.readouterr().err
    assert not (tmp_path / "model").exists()


def test_an_attack_that_matches_no_flow_is_an_error(corpus, tmp_path, capsys):
    manifest = tmp_path / "manifest.csv"
    manifest.write_text(f"file,family,attackers,victims\n{corpus}/attack/guess_ftp-0.pcap,scan,203.0.113.9,*\n")
    assert rimewatch("train", manifest, "-o", tmp_path / "model", *QUICK) == 2
    assert "guess_ftp-0.pcap: no flow matches" in capsys.readouterr().err


def test_a_large_capture_weighs_no_more_than_a_small_one(corpus):
    examples = gather(read_manifests([corpus / "benign/MANIFEST.csv"]), ["src_flows_1m"], Captures(), 0, 1)
    assert len(set(np.bincount(examples.captures))) > 1
    assert np.bincount(examples.captures, examples.data.weights) == pytest.approx(3**-0.5)


@pytest.mark.parametrize(("other_traffic", "labels"), [("benign", {0, 1}), ("unknown", {1})])
def test_unlabelled_traffic_is_learnt_only_if_called_benign(tmp_path, other_traffic, labels):
    scene = Scene(1)
    scanner, target, other = scene.hosts(3)
    scene.tcp(scanner, target, 23, 0).refused()
    scene.ping(other, target, 0)
    scene.write(tmp_path / "a.pcap")
    row = f"a.pcap,scan,{scanner.address},{target.address},{other_traffic}"
    (tmp_path / "m.csv").write_text(f"file,family,attackers,victims,other_traffic\n{row}\n")
    examples = gather(read_manifests([tmp_path / "m.csv"]), ["src_flows_1m"], Captures(variations=0), 0, 1)
    assert set(examples.data.labels) == labels


def test_evaluate_counts_catches_misses_and_false_incidents(corpus, tmp_path, capsys):
    assert rimewatch("evaluate", tiny_bundle(tmp_path / "ports", ["pair_dead_ports_1h"]), corpus, "--json") == 0
    figures = json.loads(capsys.readouterr().out)
    assert {family: it["caught"] for family, it in figures["by_family"].items()} == {"brute_force": 0, "scan": 3}
    assert (figures["benign_with_alarm"], figures["median_incidents"]) == (0, 1)
    assert rimewatch("evaluate", tiny_bundle(tmp_path / "any", limit=-1), corpus, "--json") == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["caught"], figures["right_family"], figures["benign_with_alarm"]) == (6, 3, 9)


def test_retraining_quietens_a_site_and_keeps_the_attacks(tmp_path, capsys):
    site = Scene(6)
    logger, broker = site.hosts(2)
    logger.rtt = broker.rtt = 1e-4
    talk = payloads.mqtt_open(site.tcp(logger, broker, 1883, 0))
    for at in site.times(1300, 10, 1, 0.1):
        talk.until(at).ask(payloads.mqtt_publish("line/vibration", b"0.25"))
    site.write(tmp_path / "site.pcap")
    assert [family for family, _, _ in opened(alerts(site))] == ["flood"]
    assert rimewatch("retrain", tmp_path / "site.pcap", "-o", tmp_path / "model") == 0
    printed = capsys.readouterr().out
    old, new = map(float, re.search(r"benign runs that alarm +([\d.]+)% +([\d.]+)%", printed).groups())
    assert Bundle(default_bundle()).label in printed and new <= old
    assert alerts(site, tmp_path / "model") == []
    for number in range(3000):
        site.tcp(site.remote(), broker, 1883, 50 + number / 1000).unanswered(1)
    assert [family for family, _, _ in opened(alerts(site, tmp_path / "model"))] == ["flood"]
