# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined"
"""The budget of a path into Python, shared out by host.

Hosts are sorted into classes by how often they have asked lately: once, up to 4 times, up to 16, and so on. Each class
has a token bucket of its own. So a busy host spends only what other busy hosts could have, a crowd of forged senders
only what other strangers could have, and whoever begins to speak passes through every class on the way up.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND

BUSIEST = cython.declare(cython.int, 5)  # the class of those that have asked over 256 times
HALF_LIFE = cython.declare(int64_t, 120 * SECOND)  # of a host's count
ONE_IN = cython.declare(int64_t, 64)  # this many requests earn one more token, so that a larger site gets more ...
EARNING_GAP = cython.declare(int64_t, 100)  # ... if they are this many microseconds apart
MOST_EARNED = cython.declare(int64_t, SECOND // 100)  # by one request: what is dear enough to be rare stays so


class Shares:
    """Each class may have `burst` requests granted at once, and then `per_second`."""

    def __init__(self, burst: int = 1024, per_second: float = 2) -> None:
        self.hosts, self.pools = Cache(12), Cache(10)
        self.burst, self.pause = burst, round(SECOND / per_second)
        self.shed = 0

    def affords(self, lane: uint64_t, host: uint64_t, time: int64_t) -> cython.bint:
        """Whether to grant one request. A `lane` is one of a few kinds of request, and has buckets of its own."""
        key: uint64_t = mix(mix(lane + 1, host), 0) | 1
        asker: cython.pointer[CacheEntry] = self.hosts.slot(key)
        before: uint64_t = 0
        if asker.key == key:
            before = asker.value >> min(max(time // HALF_LIFE - asker.time // HALF_LIFE, 0), 63)
        asker.key, asker.value, asker.time = key, before + 1, time
        busyness: cython.int = 0
        while before and busyness < BUSIEST:
            before, busyness = before >> 2, busyness + 1

        key = mix(mix(lane + 1, 0), busyness) | 1
        pool: cython.pointer[CacheEntry] = self.pools.slot(key)  # its value is the time at which it is full again
        if pool.key != key:
            pool.key, pool.value, pool.time = key, time, time
        full_at: int64_t = pool.value
        if time - pool.time >= EARNING_GAP:
            full_at, pool.time = full_at - min(self.pause // ONE_IN, MOST_EARNED), time
        full_at = max(full_at, time)
        granted: cython.bint = full_at - time <= (self.burst - 1) * self.pause
        pool.value = full_at + self.pause * granted
        self.shed += not granted
        return granted
