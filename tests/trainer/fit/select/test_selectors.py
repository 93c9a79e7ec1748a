from dataclasses import replace

import numpy as np
import pytest
from sklearn.feature_selection import f_classif

from rimewatch_trainer.fit.select import ranking
from tests.support.training import TELLING, dataset, fitted, flows

NEIGHBOURS = {"model": {"kind": "knn"}, "prepare": {"scale": "standard"}}


@pytest.mark.parametrize(
    "select",
    [
        {"method": "forest", "tolerance": 0.01},
        {"method": "eliminate", "keep": 5, "tolerance": 0.01},
        {"method": "anova", "keep": 2},
        {"method": "vmf", "keep": 2},
        {"method": "all", "keep": 2},
    ],
    ids=lambda select: select["method"],
)
def test_rankers_find_the_telling_features(select):
    assert set(fitted(flows(), select=select).features) == TELLING


@pytest.mark.parametrize("method", ["ga", "pso", "binary-pso", "vns", "sboa", "hho", "cuckoo"])
def test_wrappers_keep_the_telling_features_and_drop_most_noise(method):
    select = {"method": method, "evaluations": 80, "sparsity": 0.2} | NEIGHBOURS
    features = fitted(flows(120), select=select).features
    assert set(features) >= TELLING
    assert len(features) <= 4


@pytest.mark.parametrize("method", ["all", "forest", "eliminate", "anova", "vmf", "vns", "sboa"])
def test_the_cap_on_features_binds_every_method(method):
    result = fitted(flows(), select={"method": method, "evaluations": 6}, limits={"features": 1})
    assert len(result.features) == 1
    assert all(len(trial.candidate.features) == 1 for trial in result.history)


@pytest.mark.parametrize(("dear", "cheap"), [("f0", "f1"), ("f1", "f0")])
def test_cost_decides_between_twins(dear, cheap):
    column = np.arange(60)
    data = dataset(np.column_stack([column, column]), column // 30)
    select = {"method": "vns", "evaluations": 20, "cost": 0.05, "costs": {dear: 10}} | NEIGHBOURS
    assert fitted(data, select=select).features == [cheap]


def test_forest_selection_stops_when_patience_runs_out():
    data = flows()
    data = replace(data, labels=np.where(np.arange(300) % 25 == 0, 0, data.labels))  # so that no score is perfect
    result = fitted(data, select={"method": "forest", "patience": 2, "tolerance": 0.05})
    assert [len(trial.candidate.features) for trial in result.history] == [1, 2, 3, 4]


def test_pixels_are_selected_inside_the_graph():
    data = flows()
    result = fitted(data, prepare={"image": "tab2img"}, pixels={"method": "vns", "evaluations": 3, "keep": 40})
    assert len(result.candidate.pixels) == 40
    assert result.features == data.features
    assert (result.predict_proba(data).argmax(axis=1) == data.labels).mean() > 0.9


def test_anova_agrees_with_scikit_learn():
    data = flows()
    assert ranking.by_anova(data) == [data.features[i] for i in np.argsort(-f_classif(data.values, data.labels)[0])]


@pytest.mark.parametrize("rank", [ranking.by_anova, ranking.by_information, lambda it: ranking.by_importance(it, 0)])
@pytest.mark.parametrize("heavy", [0, 1])
def test_rankings_honour_weights(rank, heavy):
    half, labels = np.arange(400) // 200, np.arange(400) % 2
    values = np.random.default_rng(0).normal(size=(400, 2))
    values[np.arange(400), half] += 5 * labels  # each feature tells the label in one half of the rows
    assert rank(dataset(values, labels, np.where(half == heavy, 20, 1)))[0] == f"f{heavy}"
