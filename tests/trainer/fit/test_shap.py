import numpy as np
import pytest
import xgboost

from rimewatch_trainer.fit import shap
from tests.support.training import fitted, flows


def test_sampled_values_approach_tree_shap():
    data = flows()
    booster = fitted(data).predictor.classifier.estimator.get_booster()

    class Margins:
        def predict_proba(self, values):
            return booster.inplace_predict(values, predict_type="margin")

    exact = booster.predict(xgboost.DMatrix(data.values[1:2]), pred_contribs=True)[0, :, :-1].T
    sampled = shap.shapley_values(Margins(), data.values[1], data.values, np.random.default_rng(0))
    assert np.abs(exact).max() > 1
    assert sampled == pytest.approx(exact, abs=0.15)


def test_each_class_is_credited_to_its_own_feature():
    found = shap.importance(fitted(flows()).predictor, flows(), 0)
    leading = {name: max(values, key=values.get) for name, values in found.items()}
    assert (leading["PortScan"], leading["DDoS"]) == ("Flow Duration", "Total Fwd Packet")
