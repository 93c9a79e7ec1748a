# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type"
"""A list in memory: eight bytes for each entry, in order, with an index of their top 16 bits."""

import cython
import numpy as np
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.indicators.lines import Entries, network_key
from cython.cimports.rimewatch.meter.app.names.suffixes import Suffix, top_level, widen
from cython.cimports.rimewatch.meter.core.bits import lowest_bit
from cython.cimports.rimewatch.meter.core.span import Span


class IndicatorList:
    def __init__(self, name: str, entries: Entries) -> None:
        keys = np.frombuffer(entries.keys, np.uint64)
        keys.sort()
        blocks = np.searchsorted(keys, np.arange(65536, dtype=np.uint64) << np.uint64(48))
        self.name, self.entries, self.keys = name, entries, keys
        self.starts = np.append(blocks, len(keys)).astype(np.uint32)

    def __len__(self) -> int:
        return len(self.keys)

    def has(self, key: uint64_t) -> cython.bint:
        """Keys are spread evenly, so the search begins where this one should be. Each cache line is a wait."""
        first: uint32_t = self.starts[key >> 48]
        end: uint32_t = self.starts[(key >> 48) + 1]
        at: uint32_t = first + ((key >> 32 & 0xFFFF) * (end - first) >> 16)
        while first < at < end and self.keys[at] > key:
            at -= 1
        while at < end and self.keys[at] < key:
            at += 1
        return at < end and self.keys[at] == key

    def prefix_of(self, hi: uint64_t, lo: uint64_t) -> cython.int:
        """The length, out of 128 bits, of the narrowest entry that holds the address; or 0."""
        length: cython.int
        if hi:
            for length in range(128, 0, -1):
                if self.entries.lengths6[length] and self.has(network_key(hi, lo, length)):
                    return length
            return 0
        lengths: uint64_t = self.entries.lengths4[lo >> 16 & 0xFFFF]
        while lengths:
            length = 128 - lowest_bit(lengths)
            if self.has(network_key(0, lo, length)):
                return length
            lengths &= lengths - 1
        return 0

    def domain_of(self, name: Span) -> cython.Py_ssize_t:
        """Where in the name a listed domain starts, or -1."""
        domain: Suffix = top_level(name)
        while self.entries.names and widen(name, cython.address(domain)):
            if self.has(domain.key):
                return domain.start
        return -1


class Indicators:
    """The lists in use. Another thread may replace the tuple at any time."""

    def __init__(self) -> None:
        self.lists: tuple = ()
