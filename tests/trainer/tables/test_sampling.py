import numpy as np
import pytest

from rimewatch_trainer.tables.sampling import Sampler, row_hashes


def sample(numbers, block, seed=0):
    """Stream rows whose class is 1 below 50 and otherwise 0; also give the most rows ever held."""
    sampler, most = Sampler(1050, keep_repeats=False, seed=seed), 0
    for part in np.array_split(numbers, len(numbers) // block):
        sampler.add(part[:, None].astype(np.float32), (part < 50).astype(int))
        most = max(most, sum(map(len, sampler.pools.values())))
    sampler.settle()
    return sampler, [sorted(sampler.pools[label].values[0].ravel().tolist()) for label in (0, 1)], most


def test_a_long_stream_is_sampled_evenly_in_bounded_memory():
    sampler, (large, small), most = sample(np.tile(np.arange(50_050), 3), block=500)
    assert most <= 1.5 * 1050
    assert small == list(range(50))
    assert len(set(large)) == 1000
    assert np.histogram(large, 5)[0].min() > 160
    assert sampler.stands_for(0) == pytest.approx(50, rel=0.1)  # distinct rows, not the 150 with repeats
    assert sampler.stands_for(1) == 1


def test_the_sample_depends_on_the_seed_and_not_on_the_order():
    numbers = np.arange(20_000)
    assert sample(numbers, 500)[1] == sample(numbers[::-1], 4000)[1] != sample(numbers, 500, seed=1)[1]


def test_only_equal_rows_share_a_hash():
    grid = np.stack(np.meshgrid(*[np.arange(-20, 20, dtype=np.float32)] * 3), axis=-1).reshape(-1, 3)
    assert len(np.unique(row_hashes(grid))) == len(grid)
    assert len(np.unique(row_hashes(np.array([[0.0], [-0.0]], np.float32)))) == 1


def test_the_copies_of_each_kept_row_are_counted():
    sampler, _, _ = sample(np.concatenate([np.arange(5000), np.full(700, 7), np.arange(5000)]), block=500)
    small = sampler.pools[1]
    assert dict(zip(small.values[0].ravel(), small.copies[0], strict=True)) == dict.fromkeys(range(50), 2) | {7: 702}
    assert set(sampler.pools[0].copies[0]) == {2}
