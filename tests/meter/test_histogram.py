import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rimewatch.meter.core.histogram import Histogram


@given(st.lists(st.tuples(st.floats(1, 1e8), st.integers(1, 300)), min_size=1, max_size=30))
def test_quantiles_agree_with_numpy(batches):
    values = np.repeat(*zip(*batches, strict=True))
    by_batch, by_value = Histogram(), Histogram()
    for value, times in batches:
        by_batch.add(value, times)
    by_value.add_all(values)
    exact = dict(zip(("p50", "p99", "max"), np.quantile(values, [0.5, 0.99, 1], method="inverted_cdf"), strict=True))
    assert by_batch.summary() == pytest.approx(exact, rel=0.028)
    assert by_value.summary() == pytest.approx(exact, rel=0.028)


def test_no_values_and_extreme_values():
    histogram = Histogram()
    assert histogram.summary() == {"p50": 0, "p99": 0, "max": 0}
    histogram.add_all(np.array([0, 10**15]))
    assert histogram.summary()["max"] == 10**15
