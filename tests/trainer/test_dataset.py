import numpy as np
import pytest

from tests.support.tables import dataset


def test_rows_take_everything_that_is_per_row_along():
    data = dataset([0, 1, 0], groups=np.array(["a", "b", "c"]), times=np.array([7, 8, 9])).rows(np.array([2, 0]))
    assert (data.values.tolist(), data.groups.tolist(), data.times.tolist()) == ([[2], [0]], ["c", "a"], [9, 7])
    assert data.class_counts() == {"benign": 2, "attack1": 0}


@pytest.mark.parametrize("which", [["f0", "f2"], [0, 2], np.array([True, False, True])])
def test_columns_by_name_index_or_mask(which):
    data = dataset([0], [[5, 6, 7]]).columns(which)
    assert (data.features, data.values.tolist()) == (["f0", "f2"], [[5, 7]])
