import numpy as np
import pytest

from rimewatch.errors import InputError
from tests.support.training import dataset, fitted, flows


@pytest.mark.parametrize("kind", ["xgboost", "forest", "lightgbm", "knn", "svm"])
@pytest.mark.parametrize("favoured", [0, 1])
def test_weights_decide_between_contradicting_rows(kind, favoured):
    labels = np.arange(200) % 2
    data = dataset(np.arange(200)[:, None] // 20, labels, np.where(labels == favoured, 9, 1))
    params = {} if kind in ("knn", "svm") else {"n_estimators": 10}
    result = fitted(data, model={"kind": kind, "params": params}, prepare={"scale": "standard"})
    assert result.predict_proba(data)[:, favoured].min() > 0.7


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm"])
def test_monotone_constraints_follow_the_name_through_selection(kind):
    rng = np.random.default_rng(0)
    values = rng.random((600, 3))
    data = dataset(values, ((values[:, 2] > 0.3) & (values[:, 2] < 0.8)).astype(int))
    ramp = dataset(np.column_stack([np.full((50, 2), 0.5), np.linspace(0, 1, 50)]), [0, 1] * 25)

    def steps(monotone):
        model = {"kind": kind, "params": {"n_estimators": 10}, "monotone": monotone}
        return np.diff(fitted(data, model=model, features=["f2", "f0"]).predict_proba(ramp)[:, 1])

    assert steps({}).min() < -0.2
    assert steps({"f2": 1}).min() >= 0
    assert steps({"f2": 1}).max() > 0.1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"params": {"max_dpeth": 3}}, "`max_dpeth` is not a parameter of xgboost; did you mean `max_depth`"),
        ({"params": {"max_depth": -4}}, "xgboost refuses.*max_depth"),
        ({"kind": "forest", "params": {"max_features": "all of them"}}, "forest refuses.*max_features"),
        ({"kind": "lightgbm", "params": {"num_leaves": 0}}, "lightgbm refuses.*num_leaves"),
        ({"monotone": {"Flow Duration": 1}}, "needs two classes"),
    ],
)
def test_bad_parameters_are_refused_by_name(model, message):
    with pytest.raises(InputError, match=message):
        fitted(flows(), model=model, prepare={"scale": "log"})
