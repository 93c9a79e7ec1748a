import json

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as reference

from rimewatch_trainer import metrics
from rimewatch_trainer.metrics import interval
from tests.support.tables import dataset


@pytest.mark.parametrize("sampled", [False, True])
def test_figures_agree_with_scikit_learn(sampled):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=2000)
    probabilities = random.random((2000, 3)) + 0.4 * np.eye(3)[labels]
    weights, verdicts = np.where(labels == 0, 50.0, 1.0) if sampled else None, probabilities.argmax(axis=1)
    figures = metrics.score(dataset(labels, stands_for=weights), probabilities)

    f1 = reference.f1_score(labels, verdicts, average="macro", sample_weight=weights)
    assert figures["macro_f1"] == metrics.macro_f1(labels, verdicts, weights) == pytest.approx(f1)
    assert figures["accuracy"] == pytest.approx(reference.accuracy_score(labels, verdicts, sample_weight=weights))
    assert figures["false_positive_rate"] == pytest.approx(np.mean(verdicts[labels == 0] != 0))
    assert figures["detection_rate"] == pytest.approx(np.mean(verdicts[labels != 0] != 0))
    precision = reference.precision_score(labels, verdicts, average=None, sample_weight=weights)
    assert [row["precision"] for row in figures["per_class"].values()] == pytest.approx(precision)
    assert [row["support"] for row in figures["per_class"].values()] == np.bincount(labels).tolist()
    curve = figures["curves"]["attack1"]
    assert len(curve["roc"]) <= metrics.CURVE_POINTS
    area = reference.roc_auc_score(labels == 1, probabilities[:, 1], sample_weight=weights)
    assert reference.auc(*np.transpose(curve["roc"])) == pytest.approx(area, abs=0.01)


def test_a_class_without_test_rows_has_no_figures_and_the_file_is_strict_json(tmp_path):
    figures = metrics.score(dataset([1, 1, 2]), np.eye(3)[[1, 1, 2]])
    metrics.write_metrics(tmp_path, {"test": figures, "more": [np.float32(0.5), np.arange(2), float("nan")]})
    saved = json.loads((tmp_path / "metrics.json").read_text())
    assert (saved["test"]["macro_f1"], saved["test"]["false_positive_rate"]) == (1, None)
    assert saved["test"]["per_class"]["benign"] == {"precision": None, "recall": None, "f1": None, "support": 0}
    assert saved["more"] == [0.5, [0, 1], None]


def test_a_near_miss_is_not_worded_as_perfect():
    assert [metrics.percent(share) for share in (0.99999, 0.00001, 0.5, None)] == [
        "99.9990%",
        "0.0010%",
        "50.00%",
        "n/a",
    ]


def test_intervals_agree_with_scipy():
    for hits, rows in (4, 1481), (0, 20), (20, 20):
        wanted = binomtest(hits, rows).proportion_ci(method="wilson")
        assert interval(hits / rows, rows) == pytest.approx(wanted, abs=1e-4)
