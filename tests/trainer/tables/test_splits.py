import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rimewatch.errors import InputError
from rimewatch_trainer.tables.splits import describe_split, folds, split
from tests.support.tables import dataset


def test_each_class_is_split_in_proportion_and_by_seed():
    data = dataset([0] * 100 + [1] * 10 + [2] * 2 + [3])
    train, test = split(data, seed=1)
    assert np.bincount(data.labels[test]).tolist() == [20, 2, 1]
    assert sorted([*train, *test]) == list(range(113))
    assert test.tolist() == split(data, seed=1)[1].tolist() != split(data, seed=2)[1].tolist()


def test_folds_judge_every_row_once_but_for_a_class_of_one():
    parts = folds(dataset([0] * 50 + [1] * 3 + [2]), 5, seed=0)
    assert sorted(np.concatenate([judge for _, judge in parts])) == list(range(53))


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 12))), st.integers(0, 99))
def test_equal_rows_stay_together_and_every_class_can_be_learnt(rows, seed):
    data = dataset(*zip(*rows, *((0, 100 + i) for i in range(10)), strict=True))
    for fit, judge in [split(data, seed), *folds(data, 3, seed)]:
        assert not set(data.values[fit, 0]) & set(data.values[judge, 0])
        assert set(data.labels[fit]) == set(data.labels)


def test_repeats_straddle_only_when_allowed():
    labels = [0, 1] * 20
    assert len(split(dataset(labels, labels, repeats_may_straddle=True), 0)[1]) == 8
    with pytest.raises(InputError, match="too few different rows"):
        split(dataset(labels, labels), 0)


@pytest.mark.parametrize("origins", [2, 3, 11])
def test_an_origin_is_never_on_both_sides(origins):
    data = dataset(np.arange(330) // 165, groups=np.array([f"site{i % origins}" for i in range(330)]))
    parts = folds(data, 5, seed=0)
    assert (describe_split(data), len(parts)) == ("by origin", min(origins, 5))
    for fit, judge in [split(data, 0), *parts]:
        assert not set(data.groups[fit]) & set(data.groups[judge])


def test_a_row_that_another_origin_repeats_is_not_judged():
    data = dataset([0, 1, 0, 1], [1, 2, 1, 3], groups=np.array([0, 0, 1, 1]))
    assert [judge.tolist() for _, judge in folds(data, 2, 0)] == [[1], [3]]


def test_a_single_origin_is_split_by_blocks_of_time():
    times = np.random.default_rng(0).permutation(100)
    data = dataset(((times >= 30) & (times < 50)).astype(int), groups=np.zeros(100), times=times)
    assert sorted(times[split(data, 0)[1]]) == [*range(46, 50), *range(84, 100)]
    assert sorted(times[folds(data, 4, 0)[0][1]]) == [*range(20), *range(30, 35)]
