import json

import numpy as np
import pytest

from rimewatch.cli import main
from rimewatch_trainer.export.checks import run_onnx, scorer
from rimewatch_trainer.export.estimators import convert
from rimewatch_trainer.fit.predictor import Candidate, fit_candidate
from tests.support.training import dataset, fitted, flows, recipe, write_table

LARGE = {"params": {"n_estimators": 30, "max_depth": 6}}
EDGE = {"method": "random", "objective": "edge", "evaluations": 3, "space": {"max_depth": [1, 2], "n_estimators": [6]}}


def chessboard():
    """Needs deep trees, and many."""
    values = np.random.default_rng(0).random((1200, 2))
    return dataset(values, (values * 3).astype(int).sum(axis=1) % 2)


def test_the_chosen_model_is_smaller_and_as_good():
    result, unseen = fitted(flows(), model=LARGE, tune=EDGE), flows(seed=1)
    assert len(result.onnx) < len(result.edge.untuned) / 2 and result.params["n_estimators"] < 6
    assert np.mean(run_onnx(result.onnx, unseen.values).argmax(axis=1) == unseen.labels) > 0.97


def test_a_cap_is_met_by_the_search_and_a_loss_of_quality_is_told():
    free = fitted(chessboard(), model=LARGE, tune=EDGE)
    assert free.onnx == free.edge.untuned and free.notes[0].startswith("the untuned model won")
    capped = fitted(chessboard(), model=LARGE, tune=EDGE, limits={"size_kb": 3})
    assert len(capped.onnx) <= 3000 and capped.params["max_depth"] <= 2
    assert ["the nearest was taken" in note for note in capped.notes] == [True]  # and nothing was cut afterwards


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "forest"])
@pytest.mark.parametrize("classes", [2, 3])
def test_stages_are_the_shorter_fits_and_the_converters_agree_with_our_graph(kind, classes):
    data = flows(classes=classes)
    steps = recipe(model={"kind": kind, "params": {"n_estimators": 4}})
    candidate = Candidate(tuple(data.features), steps.prepare, steps.model)
    predictor, unseen = fit_candidate(candidate, data, 0), flows(classes=classes, seed=1).values
    stage = list(predictor.classifier.stages(unseen))[1]
    shorter = fit_candidate(candidate.with_params(stage.params), data, 0).predict_proba(unseen)
    assert np.exp(stage.scores) / np.exp(stage.scores).sum(axis=1, keepdims=True) == pytest.approx(shorter, abs=1e-5)
    theirs = convert(predictor.classifier.estimator, len(data.features))
    assert scorer(predictor.to_onnx())(unseen) == pytest.approx(scorer(theirs)(unseen), abs=1e-5)


def test_shrinking_goes_down_to_one_round_of_stumps():
    smallest = len(fitted(flows(), model={"params": {"n_estimators": 1, "max_depth": 1}}).onnx)
    assert fitted(flows(), limits={"size_kb": (smallest + 20) / 1000}).params["n_estimators"] == 1


def test_of_two_identical_columns_one_is_a_candidate():
    data = flows()
    twinned = dataset(data.values[:, [6, 7, 7]] * [1, 1, 1 + 2e-7], data.labels)
    assert fitted(twinned).features == ["f0", "f1"]


def test_the_report_draws_every_candidate_and_its_matrix_agrees_with_its_table(tmp_path):
    table, out = write_table(tmp_path / "flows.csv", flows(600)), tmp_path / "out"
    (mine := tmp_path / "mine.yaml").write_text(json.dumps({"model": LARGE, "tune": EDGE}))
    options = ["--recipe", mine, "--max-rows=300", "--drop=Idle Mean", "--map=DDoS=storm", "--jobs=1"]
    assert main(["train", *map(str, [table, "-o", out, *options])]) == 0
    metrics, page = json.loads((out / "metrics.json").read_text()), (out / "report.html").read_text()
    assert len(metrics["candidates"]) == 4 and sum(it["chosen"] for it in metrics["candidates"]) == 1
    assert "Quality against size and latency" in page and "Tuning took the model from" in page
    supports = [figures["support"] for figures in metrics["test"]["per_class"].values()]
    assert np.sum(metrics["test"]["confusion"]["counts"], axis=1).tolist() == supports == [20, 20, 20]
    assert "Idle Mean" not in metrics["features"]
    assert sorted(family for family, *_ in metrics["incidents_open"]) == ["scan", "storm"]
