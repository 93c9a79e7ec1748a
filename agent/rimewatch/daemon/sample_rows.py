# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
# mypy: disable-error-code="valid-type"
"""The text of the sample log's rows. It is compiled because a busy link gives thousands of them a second."""

import functools
from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint64_t
from cython.cimports.rimewatch.meter.core.rows import first_row
from cython.cimports.rimewatch.meter.layout import Sample

from rimewatch.eve import timestamp
from rimewatch.meter.layout import Rows, address

ROW_BYTES = cython.declare(int64_t, 240)  # at most, without the cells that are given as bytes
SECOND = cython.declare(int64_t, 1_000_000)


@functools.lru_cache(maxsize=4096)
def _ipv6(hi: int, lo: int) -> bytes:
    return address(hi, lo).encode()


@cython.final
@cython.cclass
class Text:
    data: uint8_t[::1]
    size: cython.Py_ssize_t

    @cython.cfunc
    @cython.inline
    def put(self, letter: uint8_t) -> cython.int:
        self.data[self.size] = letter
        self.size += 1
        return 0

    @cython.cfunc
    def add(self, text: bytes) -> cython.int:
        letter: uint8_t
        for letter in text:
            self.put(letter)
        return 0

    @cython.cfunc
    def number(self, value: uint64_t, least_digits: cython.int, then: uint8_t) -> cython.int:
        digits = cython.declare(uint8_t[20])
        count: cython.int = 0
        while value or count < least_digits:
            digits[count] = ord("0") + value % 10
            value //= 10
            count += 1
        while count:
            count -= 1
            self.put(digits[count])
        return self.put(then)

    @cython.cfunc
    @cython.inline
    def decimal(self, value: cython.double, places: cython.int, unit: uint64_t) -> cython.int:
        parts: uint64_t = cython.cast(uint64_t, value * unit + 0.5) if value > 0 else 0
        self.number(parts // unit, 1, ord("."))
        return self.number(parts % unit, places, ord(","))

    @cython.cfunc
    def address(self, hi: uint64_t, lo: uint64_t) -> cython.int:
        if hi or lo >> 32 != 0xFFFF:
            self.add(_ipv6(hi, lo))
            return self.put(ord(","))
        self.number(lo >> 24 & 255, 1, ord("."))
        self.number(lo >> 16 & 255, 1, ord("."))
        self.number(lo >> 8 & 255, 1, ord("."))
        return self.number(lo & 255, 1, ord(","))


def lines(scored: Any, delays_us: Rows, classes: list, cpu: bytes) -> bytes:
    """The rows of a `Scored`. `classes` and `cpu` are ready cells, each with the separator that follows it."""
    samples = cython.cast(cython.pointer[Sample], first_row(scored.rows, cython.sizeof(Sample)))
    cost: cython.const[cython.double][:] = scored.inference_us
    verdict: cython.const[int64_t][:] = scored.verdicts.astype("i8", copy=False)
    score: cython.const[cython.double][:] = scored.scores.astype(float, copy=False)
    delay: cython.const[cython.double][:] = delays_us.astype(float, copy=False)
    count: cython.Py_ssize_t = len(scored.rows)
    text: Text = Text()
    buffer = bytearray(count * (ROW_BYTES + max(map(len, classes)) + len(cpu)))
    text.data = buffer
    second: int64_t = -1
    date: bytes = b""
    number: cython.Py_ssize_t
    for number in range(count):
        sample: cython.pointer[cython.const[Sample]] = cython.address(samples[number])
        stamp: int64_t = max(sample.stamp, 0)
        if stamp // SECOND != second:
            second = stamp // SECOND
            date = timestamp(stamp)[:20].encode()
        text.add(date)
        text.number(stamp % SECOND, 6, ord("Z"))
        text.put(ord(","))
        text.number(sample.flow, 1, ord(","))
        text.address(sample.src_hi, sample.src_lo)
        text.number(sample.src_port, 1, ord(","))
        text.address(sample.dst_hi, sample.dst_lo)
        text.number(sample.dst_port, 1, ord(","))
        text.number(sample.proto, 1, ord(","))
        text.add(classes[verdict[number]])
        text.decimal(min(score[number], 1), 4, 10_000)
        text.decimal(cost[number], 3, 1000)
        text.number(count, 1, ord(","))
        text.number(cython.cast(uint64_t, delay[number]), 1, ord(","))
        text.add(cpu)
    return bytes(memoryview(buffer)[: text.size])
