"""Every model, with every preparation, gives the same probabilities from its ONNX graph."""

from dataclasses import replace

import numpy as np
import pytest

from rimewatch.errors import InputError
from rimewatch_trainer.export.checks import ParityError, latency_us, run_onnx
from rimewatch_trainer.fit.predictor import Predictor
from tests.support.training import dataset, fitted, flows

MODELS = {kind: {"n_estimators": 3} for kind in ("xgboost", "forest", "lightgbm")} | {"knn": {}, "svm": {}}
PREPARATIONS = [
    {"scale": "minmax", "balance": "smote"},
    {"scale": "standard", "cap_z": 3, "balance": "weights"},
    {"scale": "log", "balance": "oversample"},
    {"image": "tab2img"},
    {"image": "gaf"},
]


def awkward(classes, seed):
    """As flow tables are: counts that tie, timeouts a float32's step apart, and huge tails."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=200)
    counts = rng.integers(3, size=200) + labels
    timeouts = 1.2e8 + 8 * (rng.integers(3, size=200) + labels)
    tails = np.where(rng.random(200) < 0.7, -1, rng.lognormal(10, 4, 200).round())
    return dataset(np.column_stack([counts, timeouts, tails]), labels, rng.random(200) + 0.1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("kind", "prepare"),
    [(kind, prepare) for kind in MODELS for prepare in PREPARATIONS + [{}] * (kind not in ("knn", "svm"))],
    ids=str,
)
def test_graph_matches_the_native_model_on_unseen_rows(kind, prepare, classes):
    result = fitted(awkward(classes, 0), model={"kind": kind, "params": MODELS[kind]}, prepare=prepare)
    unseen = awkward(classes, 1)
    native = result.predict_proba(unseen)
    assert run_onnx(result.onnx, unseen.values) == pytest.approx(native, abs=1e-5)
    assert native.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.ptp(native[:, 0]) > 0.05


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("kind", "params"),
    [("xgboost", {"gamma": 1e9}), ("lightgbm", {"min_child_samples": 1000}), ("forest", {"min_samples_leaf": 1000})],
)
def test_trees_that_never_split_give_the_class_shares(kind, params, classes):
    data = flows(classes=classes)
    data = replace(data, weights=np.where(data.labels == 0, 4.0 * (classes - 1), 1))
    result = fitted(data, model={"kind": kind, "params": params | {"n_estimators": 10}})
    assert run_onnx(result.onnx, data.values)[:, 0] == pytest.approx(0.8, abs=0.03)


def test_a_class_without_rows_keeps_its_place():
    data = flows()
    result = fitted(data.rows(data.labels != 1))
    probabilities = run_onnx(result.onnx, data.values)
    assert not probabilities[:, 1].any()
    assert (probabilities.argmax(axis=1) == data.labels)[data.labels != 1].mean() > 0.95


def test_an_export_that_disagrees_fails_the_run(monkeypatch):
    data = flows()
    other = fitted(replace(data, labels=data.labels[::-1])).onnx
    monkeypatch.setattr(Predictor, "to_onnx", lambda self: other)
    with pytest.raises(ParityError, match="disagrees with the trained model"):
        fitted(data)


@pytest.mark.parametrize("kind", ["xgboost", "forest", "lightgbm", "knn"])
def test_size_cap_is_kept(kind):
    data = flows(600)
    sections = {"model": {"kind": kind, "params": {} if kind == "knn" else {"n_estimators": 30}}}
    sections["prepare"] = {"scale": "standard"}
    cap_kb = len(fitted(data, **sections).onnx) / 2000
    capped = fitted(data, limits={"size_kb": cap_kb}, **sections)
    assert len(capped.onnx) <= cap_kb * 1000
    assert "made smaller" in capped.notes[0]
    assert (capped.predict_proba(data).argmax(axis=1) == data.labels).mean() > 0.8


def test_latency_cap_is_kept(monkeypatch):
    data = flows()
    assert latency_us(fitted(data).onnx, data.values) > 0
    monkeypatch.setattr("rimewatch_trainer.export.checks.latency_us", lambda graph, values: len(graph) / 1000)
    capped = fitted(data, model={"params": {"n_estimators": 60}}, limits={"latency_us": 6})
    assert len(capped.onnx) <= 6000
    assert capped.params["n_estimators"] < 60


@pytest.mark.parametrize(("limits", "unit"), [({"size_kb": 0.1}, "kB"), ({"latency_us": 1e-6}, "µs")])
def test_an_impossible_cap_is_refused(limits, unit):
    with pytest.raises(InputError, match=f"even the smallest xgboost model takes .* {unit}"):
        fitted(flows(), limits=limits)
