# cython: language_level=3, wraparound=False, cdivision=True, auto_pickle=False
# mypy: disable-error-code="valid-type"
"""Quantiles of any number of durations, in fixed memory."""

import cython
from cython.cimports.libc.math import log2
from cython.cimports.libc.stdint import int64_t

from rimewatch.meter.layout import Rows

SMALLEST_US = cython.declare(cython.double, 0.01)
STEPS_PER_DOUBLING = cython.declare(cython.int, 16)  # so a quantile is at most 2.2% off
BUCKETS = cython.declare(cython.int, 576)  # up to 11 minutes


@cython.final
@cython.cclass
class Histogram:
    counts: int64_t[576]
    total = cython.declare(int64_t, visibility="readonly")
    sum = cython.declare(cython.double, visibility="readonly")
    largest: cython.double

    @cython.ccall
    def add(self, microseconds: cython.double, times: int64_t) -> cython.void:
        steps: cython.double = log2(max(microseconds / SMALLEST_US, 1)) * STEPS_PER_DOUBLING
        self.counts[cython.cast(cython.int, min(steps, BUCKETS - 1))] += times
        self.total += times
        self.sum += microseconds * times
        self.largest = max(self.largest, microseconds)

    def add_all(self, microseconds: Rows) -> None:
        values: cython.const[cython.double][:] = microseconds.astype(float, copy=False)
        number: cython.Py_ssize_t
        alike: int64_t = 0  # in a row, as most of a batch's are
        for number in range(values.shape[0]):
            alike += 1
            if number + 1 == values.shape[0] or values[number + 1] != values[number]:
                self.add(values[number], alike)
                alike = 0

    def absorb(self, other: "Histogram") -> None:
        bucket: cython.int
        for bucket in range(BUCKETS):
            self.counts[bucket] += other.counts[bucket]
        self.total, self.sum = self.total + other.total, self.sum + other.sum
        self.largest = max(self.largest, other.largest)

    def summary(self) -> dict[str, float]:
        """All zero while there is no value."""
        return {"p50": self.quantile(0.5), "p99": self.quantile(0.99), "max": round(self.largest, 2)}

    def quantile(self, share: cython.double) -> float:
        bucket: cython.int = 0
        running: int64_t = self.counts[0]
        while running < share * self.total:
            bucket += 1
            running += self.counts[bucket]
        return round(min(SMALLEST_US * 2 ** ((bucket + 0.5) / STEPS_PER_DOUBLING), self.largest), 2)
