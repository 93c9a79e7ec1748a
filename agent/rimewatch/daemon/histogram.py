"""Quantiles of any number of durations, in fixed memory."""

import math

import numpy as np

from rimewatch.meter.layout import Rows

SMALLEST_US = 0.01
STEPS_PER_DOUBLING = 16  # so a quantile is at most 2.2% off
BUCKETS = 36 * STEPS_PER_DOUBLING  # up to 11 minutes


class Histogram:
    def __init__(self) -> None:
        self._counts = np.zeros(BUCKETS, np.int64)
        self._max = 0.0

    def add(self, microseconds: float, times: int) -> None:
        bucket = int(math.log2(max(microseconds / SMALLEST_US, 1)) * STEPS_PER_DOUBLING)
        self._counts[min(bucket, BUCKETS - 1)] += times
        self._max = max(self._max, microseconds)

    def add_all(self, microseconds: Rows) -> None:
        buckets = np.log2(np.maximum(microseconds / SMALLEST_US, 1)) * STEPS_PER_DOUBLING
        self._counts += np.bincount(np.minimum(buckets.astype(int), BUCKETS - 1), minlength=BUCKETS)
        self._max = max(self._max, float(microseconds.max(initial=0)))

    def summary(self) -> dict[str, float]:
        """All zero while there is no value."""
        return {"p50": self._quantile(0.5), "p99": self._quantile(0.99), "max": round(self._max, 2)}

    def _quantile(self, share: float) -> float:
        running = np.cumsum(self._counts)
        bucket = int(np.searchsorted(running, share * running[-1]))
        return round(min(SMALLEST_US * 2 ** ((bucket + 0.5) / STEPS_PER_DOUBLING), self._max), 2)
