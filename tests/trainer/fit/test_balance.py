import numpy as np
import pytest

from rimewatch_trainer.fit.balance import Weighted, balance, thin
from rimewatch_trainer.recipe import Prepare

LABELS = np.repeat([0, 1, 2], [400, 4, 1])
VALUES = np.concatenate([np.zeros(400), [10, 11, 12, 13], [50]]).astype(np.float32)[:, None] * [1, 2]
ROWS = Weighted(VALUES, LABELS, np.ones(405))


@pytest.mark.parametrize("method", ["smote", "oversample", "weights"])
def test_classes_end_with_equal_weight(method):
    rows = balance(Prepare(balance=method), ROWS, 0)
    assert np.bincount(rows.labels, rows.weights) == pytest.approx([400] * 3)
    assert len(rows.labels) == (405 if method == "weights" else 1200)


def test_half_strength_takes_the_root_of_the_ratios():
    rows = balance(Prepare(balance="weights", strength=0.5), ROWS, 0)
    assert np.bincount(rows.labels, rows.weights) == pytest.approx([400, 40, 20])


def test_smote_makes_new_rows_between_classmates_and_copies_a_lone_row():
    rows = balance(Prepare(balance="smote"), ROWS, 0)
    made = rows.values[rows.labels == 1]
    assert len(np.unique(made[:, 0])) > 300
    assert (made[:, 0].min(), made[:, 0].max()) == (10, 13)
    assert made[:, 1] == pytest.approx(2 * made[:, 0])
    assert (rows.values[rows.labels == 2] == [50, 100]).all()


def test_heavy_rows_are_copied_more():
    rows = balance(Prepare(balance="oversample"), ROWS._replace(weights=np.where(VALUES[:, 0] == 13, 27.0, 1)), 0)
    assert np.mean(rows.values[rows.labels == 1, 0] == 13) == pytest.approx(0.9, abs=0.05)


def test_thinning_keeps_rare_classes_whole_and_every_total():
    kept, weights = thin(LABELS, np.ones(405), 55, 0)
    assert np.bincount(LABELS[kept]).tolist() == [50, 4, 1]
    assert np.bincount(LABELS[kept], weights) == pytest.approx([400, 4, 1])


def test_thinning_keeps_the_share_of_a_small_heavy_origin():
    small = np.arange(10_000) < 20
    kept, weights = thin(np.zeros(10_000, int), np.where(small, 1 / 20, 1 / 9980), 200, 0)
    assert small[kept].sum() == 20
    assert weights[small[kept]].sum() == pytest.approx(1, rel=0.15)
