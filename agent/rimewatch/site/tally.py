# cython: language_level=3, annotation_typing=False, wraparound=False, auto_pickle=False
# mypy: disable-error-code="valid-type, index, attr-defined, has-type, operator, no-any-return"
"""Counts by hash, in a sixth of a dictionary's memory. Unlike the meter's tables it grows, and forgets nothing."""

import cython
from cython.cimports.libc.stdint import uint64_t

MOST = cython.declare(uint64_t, 0xFFFF)  # a slot has the count in these bits, and the key's mark in the rest
ODD = cython.declare(uint64_t, 0x9E3779B97F4A7C15)


class Tally:
    """Keys must be hashes that a sender cannot choose, as Python's are of anything that holds a string."""

    def __init__(self) -> None:
        self._make_room(64)

    def count(self, key: int) -> int:
        return self._slot(cython.cast(uint64_t, key) * ODD & ~MOST)[0] & MOST

    @cython.locals(mark=uint64_t)
    def add(self, key: int) -> int:
        """Count one more, and return the count before that. `size` is the number of different keys."""
        if 4 * self.size >= 3 * cython.cast(cython.Py_ssize_t, self._mask):
            self._make_room(2 * (self._mask + 1))
        mark = cython.cast(uint64_t, key) * ODD & ~MOST
        slot = self._slot(mark)
        before = cython.cast(cython.int, slot[0] & MOST)
        self.size += not before
        slot[0] = mark | min(cython.cast(uint64_t, before + 1), MOST)
        return before

    @cython.locals(at=uint64_t)
    def _slot(self, mark: int) -> list[int]:
        at = mark >> 32 & self._mask
        while self._slots[at] and self._slots[at] & ~MOST != mark:
            at = (at + 1) & self._mask
        return self._slots + at

    @cython.locals(before=bytearray, at=cython.Py_ssize_t)
    def _make_room(self, slots: int) -> int:
        old = self._slots
        before, self._memory = self._memory or bytearray(), bytearray(8 * slots)
        self._slots, self._mask = (
            cython.cast(cython.pointer(uint64_t), cython.cast(cython.p_char, self._memory)),
            slots - 1,
        )
        for at in range(len(before) // 8):
            if old[at]:
                self._slot(old[at] & ~MOST)[0] = old[at]
        return 0
