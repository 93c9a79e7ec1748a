from collections import Counter

import numpy as np
import pytest

from rimewatch_trainer.fit.pipeline import fit
from rimewatch_trainer.fit.trials import Budget
from rimewatch_trainer.fit.tune.space import decode
from rimewatch_trainer.fit.tune.stage import TUNERS, tune
from rimewatch_trainer.recipe import Range
from tests.support.training import dataset, fitted, flows, recipe


def test_ends_of_the_cube_are_the_ends_of_each_range():
    space = {"whole": Range(low=3, high=10), "log": Range(low=1e-9, high=100.0, log=True), "list": [None, "sqrt"]}
    assert decode(space, np.zeros(3)) == {"whole": 3, "log": 1e-9, "list": None}
    assert decode(space, np.ones(3)) == {"whole": 10, "log": 100, "list": "sqrt"}


def test_whole_numbers_get_equal_shares():
    values = Counter(decode({"n": Range(low=1, high=4)}, [x])["n"] for x in (np.arange(100) + 0.5) / 100)
    assert values == {1: 25, 2: 25, 3: 25, 4: 25}


def test_a_continuous_parameter_is_not_rounded_to_its_whole_ends():
    assert decode({"reg_alpha": Range(low=0, high=1)}, [0.25]) == {"reg_alpha": 0.25}


@pytest.mark.parametrize("tuner", TUNERS)
def test_tuners_find_the_depth_that_the_data_needs(tuner):
    values = np.random.default_rng(0).random((300, 2))
    data = dataset(values, ((values[:, 0] > 0.3) ^ (values[:, 1] > 0.4)).astype(int))
    stumps = {"params": {"n_estimators": 3, "max_depth": 1}}
    result = fitted(data, model=stumps, tune={"method": tuner, "evaluations": 8, "space": {"max_depth": [1, 3, 4]}})
    assert result.params["max_depth"] > 1
    assert (len(result.history), result.fits <= 3) == (9, True)  # the untuned model too, and none fitted twice


def test_the_validation_alone_decides():
    class PrefersDoubt:
        folds = ((np.arange(150), np.arange(150, 300)),)

        def score(self, fold, probabilities):
            return 1 - probabilities.max(axis=1).mean()

    tune = {"method": "random", "evaluations": 8, "space": {"learning_rate": [0.01, 0.9]}}
    assert fit(flows(), recipe(tune=tune), PrefersDoubt(), 0, Budget(jobs=1)).params["learning_rate"] == 0.01


def test_tuned_parameters_that_fail_on_all_rows_give_way_to_the_untuned(monkeypatch):
    def chooses_badly(base, settings, trials, seed):
        tune(base, settings, trials, seed)
        return base.with_params({"min_child_weight": 1e6})

    monkeypatch.setattr("rimewatch_trainer.fit.pipeline.tune", chooses_badly)
    result = fitted(flows(), tune={"method": "random", "evaluations": 2})
    assert "min_child_weight" not in result.candidate.model.params
    assert "diverged" in result.notes[0]
