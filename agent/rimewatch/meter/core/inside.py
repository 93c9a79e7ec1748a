# cython: language_level=3, wraparound=False, boundscheck=False, initializedcheck=False, auto_pickle=False
"""Whether an address is inside the site, for compiled code. `site/networks.py` fills it."""

from array import array
from bisect import insort
from collections.abc import Iterable

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.rimewatch.meter.core.addresses import is_host, is_private, same_campus, subnet_of


class Inside:
    def __init__(self) -> None:
        self.list_ranges(())
        self.subnets = array("Q")

    def list_ranges(self, ranges: Iterable[tuple[int, int, int, int]]) -> None:
        """The configured networks, each as the halves of its first and of its last address."""
        self.ranges = array("Q", [half for each in ranges for half in each])

    def add_subnet(self, hi: uint64_t, lo: uint64_t) -> None:
        """A learned network, by one of its addresses."""
        subnets = self.subnets.base[:]  # type: ignore[attr-defined]  # an array cannot grow while it is viewed
        insort(subnets, subnet_of(hi, lo))
        self.subnets = subnets

    def is_listed(self, hi: uint64_t, lo: uint64_t) -> cython.bint:
        """Private, configured, or no host's at all. No traffic changes this answer, so no outsider can."""
        if is_private(hi, lo) or not is_host(hi, lo):
            return True
        at: cython.Py_ssize_t
        for at in range(0, len(self.ranges), 4):
            if self.ranges[at] <= hi <= self.ranges[at + 2] and self.ranges[at + 1] <= lo <= self.ranges[at + 3]:
                return True
        return False

    def holds(self, hi: uint64_t, lo: uint64_t) -> cython.bint:
        """Listed, or in a subnet that the site has learned. It learns after the meter has finished a step."""
        if self.is_listed(hi, lo):
            return True
        subnet: uint64_t = subnet_of(hi, lo)
        first: cython.Py_ssize_t = 0
        end: cython.Py_ssize_t = len(self.subnets)
        while first < end:
            middle: cython.Py_ssize_t = (first + end) >> 1
            if self.subnets[middle] == subnet:
                return True
            first, end = (middle + 1, end) if self.subnets[middle] < subnet else (first, middle)
        return False

    def leaves(self, hi: uint64_t, lo: uint64_t, peer_hi: uint64_t, peer_lo: uint64_t, ttl: cython.int) -> cython.bint:
        """Whether a packet goes from the site to the world, however the packets before it were cut into steps.

        A host of the site on a public address that is not listed is known by having passed at most two routers.
        """
        if self.is_listed(peer_hi, peer_lo) or same_campus(hi, lo, peer_hi, peer_lo):
            return False
        return self.is_listed(hi, lo) or 62 <= ttl <= 64 or 126 <= ttl <= 128 or ttl >= 253
