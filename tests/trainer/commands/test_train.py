"""`rimewatch train` on flow tables, as a user runs it."""

import json
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from rimewatch.cli import main
from rimewatch.detect.model.bundle import Bundle
from rimewatch_trainer.commands.compare import RECIPES
from rimewatch_trainer.fit.training import train_and_test
from rimewatch_trainer.fit.trials import Budget
from rimewatch_trainer.tables.splits import split
from tests.support.training import TELLING, flows, recipe, write_table


@pytest.fixture
def table(tmp_path):
    data = flows(150)
    labels = np.concatenate([[3], data.labels[1:]])  # a class of one row
    return write_table(tmp_path / "flows.csv", replace(data, labels=labels, classes=[*data.classes, "Heartbleed"]))


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_makes_a_bundle_that_the_agent_loads(name, table, tmp_path, capsys):
    out = tmp_path / "out"
    options = ["--recipe", name, "--evaluations=2", "--max-features=4", "--jobs=1"]
    assert main(["train", str(table), "-o", str(out), *options]) == 0
    bundle, metrics = Bundle(out), json.loads((out / "metrics.json").read_text())
    assert len(bundle.manifest.features) <= 4 and bundle.label.startswith("out@")
    assert (bundle.manifest.scores, bundle.manifest.provenance["recipe"]["name"]) == ("flows", name)
    unseen = flows(seed=1).columns(bundle.manifest.features)
    verdicts = np.array(bundle.manifest.classes)[bundle.score(unseen.values).argmax(axis=1)]
    least = 0.85 if set(unseen.features) >= TELLING else 0.5  # two random masks may each miss one
    assert np.mean(verdicts == np.array(unseen.classes)[unseen.labels]) > least
    assert f"accuracy {metrics['test']['accuracy']:.2%}" in capsys.readouterr().out
    assert len(metrics["feature_curve"]) > 1 or name in ("multi-ids", "bird-taper")
    assert "SHAP" in (out / "report.html").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["flows.csv", "out"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("can_learn", [True, False])
def test_a_common_row_is_learnt_though_its_repeats_are_dropped_or_else_the_miss_is_told(tmp_path, can_learn, seed):
    data = flows(classes=2)
    probes = data.rows(np.concatenate([np.arange(len(data)), np.zeros(1350, int)]))  # copies of a row that looks benign
    probes.labels[len(data) :] = probes.labels[0] = 1
    probes.labels[-600:] = can_learn  # or else the same row is often benign too
    (quick := tmp_path / "quick.yaml").write_text("model: {params: {n_estimators: 20}}")
    table, out = write_table(tmp_path / "flows.csv", probes), tmp_path / "out"
    assert main(["train", str(table), "-o", str(out), f"--recipe={quick}", "--jobs=1", f"--seed={seed}"]) == 0
    bundle = Bundle(out)
    scores = bundle.score(probes.columns(bundle.manifest.features).values[:1])[0]
    assert scores[bundle.manifest.classes.index("PortScan")] > 0.9 or not can_learn
    assert ("in often repeated rows" in (out / "report.html").read_text()) != can_learn


def test_nothing_is_learnt_from_the_test_rows(monkeypatch):
    data = flows()
    sides = split(data, 0)
    monkeypatch.setattr("rimewatch_trainer.fit.training.split", lambda data, seed: sides)
    spoilt = replace(data, values=data.values.copy(), labels=data.labels.copy())
    spoilt.values[sides[1]] *= 1000
    spoilt.labels[sides[1]] = 0
    everything = recipe(
        prepare={"cap_z": 3, "scale": "minmax", "balance": "smote"},
        select={"method": "forest"},
        tune={"method": "bayes", "evaluations": 3},
    )
    clean, dirty = (train_and_test(rows, everything, 0, Budget(jobs=1)) for rows in (data, spoilt))
    assert (clean.fitted.onnx, clean.fitted.history) == (dirty.fitted.onnx, dirty.fitted.history)
    assert dirty.figures["accuracy"] < 0.5 < clean.figures["accuracy"]


def test_the_test_rows_are_the_same_however_the_model_does_on_them(monkeypatch):
    data = flows(rows=900, classes=2)
    _, tested = sides = split(data, 0)
    monkeypatch.setattr("rimewatch_trainer.fit.training.split", lambda data, seed: sides)
    attacks = tested[data.labels[tested] == 1]
    data = replace(data, copies=np.where(np.isin(np.arange(len(data)), attacks), 20.0, 1.0))
    hard = replace(data, values=data.values.copy())
    hard.values[attacks, -2] -= 60  # they now look benign, and are most of their class
    plain, missed = (train_and_test(rows, recipe(), 0, Budget(jobs=1)) for rows in (data, hard))
    assert (len(missed.test), missed.fitted.onnx) == (len(plain.test), plain.fitted.onnx)
    assert missed.figures["detection_rate"] < 0.2


def test_ctrl_c_leaves_no_bundle_and_the_same_command_carries_on(table, tmp_path):
    mine = tmp_path / "mine.yaml"
    mine.write_text("model: {params: {n_estimators: 20}}\nselect: {method: forest}\ntune: {method: pso}")
    arguments = ["train", str(table), "-o", str(tmp_path / "out"), "--recipe", str(mine), "--evaluations=40"]
    with subprocess.Popen([sys.executable, "-m", "rimewatch", *arguments], stderr=subprocess.PIPE, text=True) as run:
        next(line for line in run.stderr if "selection (forest)" in line)
        run.send_signal(signal.SIGINT)
        said = run.stderr.read()
    assert (run.returncode, "Traceback" in said, "carries on" in said) == (130, False, True), said
    assert not (tmp_path / "out").exists()
    kept = len((tmp_path / ".out.scores").read_text().split())
    assert main([*arguments, "--jobs=1"]) == 0
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert metrics["evaluations_fitted"] <= metrics["evaluations"] - kept < metrics["evaluations"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--max-features=0"], "--max-features: 0 is not between"),
        (["--time-budget=soon"], "not a length of time"),
        (["--tuner=grid"], "invalid choice"),
        (["--recipe=absent.yaml"], "absent.yaml: neither a file"),
    ],
)
def test_bad_usage_is_one_line(table, tmp_path, capsys, options, message):
    assert main(["train", str(table), "-o", str(tmp_path / "out"), *options]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
