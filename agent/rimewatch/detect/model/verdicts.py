# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
# mypy: disable-error-code="valid-type"
"""An exact cache of a tree model's verdicts: samples on the same side of every threshold get the same one."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcmp
from cython.cimports.rimewatch.meter.core.cache import mix

from rimewatch.meter.layout import Rows

CAPACITY = 8192  # cells; it starts afresh when they are used up
PLACES = cython.declare(uint64_t, 4 * CAPACITY)
MOST_SPLITS = 0xFFFF  # of one feature


@cython.final
@cython.cclass
class Verdicts:
    """`judge` gives float32 rows their verdicts and scores. Without `splits`, it is asked about every row."""

    judge: Any
    caches: cython.bint
    used: cython.Py_ssize_t
    thresholds: cython.float[::1]  # each feature's in ascending order, one feature after another
    starts: int32_t[::1]
    places: int32_t[::1]  # an open hash table of cells, counted from 1
    sides: cython.ushort[:, ::1]  # for each cell and feature, how many thresholds lie below
    verdicts: int64_t[::1]
    scores: cython.float[::1]

    def __init__(self, judge: Callable[[Rows], tuple[Rows, Rows]], splits: Sequence[Rows] | None) -> None:
        self.judge = judge
        if not splits or max(map(len, splits)) > MOST_SPLITS:
            return
        self.caches = True
        self.thresholds = np.concatenate([*splits, [0]], dtype=np.float32)
        self.starts = np.cumsum([0, *map(len, splits)], dtype=np.int32)
        self.places = np.zeros(PLACES, np.int32)
        self.sides = np.empty((CAPACITY, len(splits)), np.uint16)
        self.verdicts, self.scores = np.empty(CAPACITY, np.int64), np.empty(CAPACITY, np.float32)

    def of(self, values: Rows) -> tuple[Rows, Rows, Rows]:
        """For float64 rows: verdicts, scores, and the microseconds that each row cost."""
        count: cython.Py_ssize_t = len(values)
        began = time.perf_counter_ns()
        if not self.caches or count > CAPACITY:
            judged = self.judge(values.astype(np.float32))
            return judged[0], judged[1], np.full(count, since(began) / count)
        if values.shape[1] != self.sides.shape[1]:
            raise ValueError("the samples do not have the model's features")
        if self.used + count > CAPACITY:
            self.forget()
        rows: cython.const[cython.double][:, :] = values
        result = np.empty(count, np.int64), np.empty(count, np.float32), np.empty(count)
        verdicts: int64_t[::1] = result[0]  # holds each row's cell at first
        scores: cython.float[::1] = result[1]
        costs: cython.double[::1] = result[2]
        known: cython.Py_ssize_t = self.used
        firsts: list = []  # the rows that opened a cell
        row: cython.Py_ssize_t
        for row in range(count):
            before: cython.Py_ssize_t = self.used
            verdicts[row] = self.cell_of(rows, row)
            if self.used > before:
                firsts.append(row)
        looking: cython.double = since(began) / count
        scoring: cython.double = self.fill(values[firsts], known) / len(firsts) if firsts else 0
        for row in range(count):
            cell: cython.Py_ssize_t = verdicts[row]
            verdicts[row], scores[row], costs[row] = self.verdicts[cell], self.scores[cell], looking
            if cell == known:
                costs[row] += scoring
                known += 1
        return result

    @cython.cfunc
    def fill(self, values: Any, first: cython.Py_ssize_t) -> cython.double:
        """Ask the model about the new cells. Returns the microseconds that it took."""
        began = time.perf_counter_ns()
        try:
            verdicts, scores = self.judge(values.astype(np.float32))
        except BaseException:
            self.forget()
            raise
        self.verdicts.base[first : self.used], self.scores.base[first : self.used] = verdicts, scores
        return since(began)

    @cython.cfunc
    def forget(self) -> cython.void:
        self.used, self.places[:] = 0, 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def cell_of(self, rows: cython.const[cython.double][:, :], row: cython.Py_ssize_t) -> cython.Py_ssize_t:
        sides: cython.p_ushort = cython.address(self.sides[self.used, 0])
        key: uint64_t = 0
        feature: cython.Py_ssize_t
        for feature in range(self.sides.shape[1]):
            first: cython.p_float = cython.address(self.thresholds[self.starts[feature]])
            count: uint32_t = self.starts[feature + 1] - self.starts[feature]
            sides[feature] = below(first, count, cython.cast(cython.float, rows[row, feature]))
            if sides[feature]:
                key = mix(key, feature << 16 | sides[feature])
        place: uint64_t = key % PLACES
        while self.places[place]:
            cell: cython.Py_ssize_t = self.places[place] - 1
            if not memcmp(cython.address(self.sides[cell, 0]), sides, 2 * self.sides.shape[1]):
                return cell
            place = (place + 1) % PLACES
        self.used += 1
        self.places[place] = self.used
        return self.used - 1


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def below(thresholds: cython.p_float, count: uint32_t, value: cython.float) -> uint32_t:
    """How many thresholds send the value to the right. All do that with NaN."""
    if not count or value <= thresholds[0]:  # as most counts are
        return 0
    low: uint32_t = 0
    while count > 1:
        half: uint32_t = count // 2
        low += 0 if value <= thresholds[low + half] else half
        count -= half
    return low + 1


@cython.cfunc
def since(began: int) -> cython.double:
    return (time.perf_counter_ns() - began) / 1000
