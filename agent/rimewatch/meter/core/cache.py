# cython: language_level=3
"""A fixed number of timed entries, for remembering what was seen lately at a constant cost.

A key has two possible places, and a new entry replaces the older of the two there. With no chains to lengthen,
the hash needs no secret, so the same packets always leave the same entries.
"""

import mmap

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.core.cache import CacheEntry


class Cache:
    def __init__(self, bits: int) -> None:
        self.memory = mmap.mmap(-1, cython.sizeof(CacheEntry) << bits, flags=mmap.MAP_PRIVATE)
        view: cython.uchar[::1] = self.memory
        self.entries = cython.cast(cython.pointer[CacheEntry], cython.address(view[0]))
        self.shift = 65 - bits

    def slot(self, key: uint64_t) -> cython.pointer[CacheEntry]:
        """The entry under `key`, or else the one that it would replace."""
        pair: cython.pointer[CacheEntry] = self.entries + 2 * (key >> self.shift)
        if pair[0].key == key:
            return pair
        if pair[1].key == key or (pair[0].key and pair[1].time <= pair[0].time):
            return pair + 1
        return pair

    def holds(self, key: uint64_t, since: int64_t) -> cython.bint:
        found: cython.pointer[CacheEntry] = self.slot(key)
        return found.key == key and found.time >= since

    def put(self, key: uint64_t, value: uint64_t, time: int64_t) -> cython.void:
        found: cython.pointer[CacheEntry] = self.slot(key)
        found.key, found.value, found.time = key, value, time
