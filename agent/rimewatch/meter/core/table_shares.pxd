# Shares a table out by host: the entries of one that makes very many push out only each other.

from libc.stdint cimport int64_t, uint64_t

from rimewatch.meter.core.cache cimport Cache, CacheEntry, mix
from rimewatch.meter.core.table cimport CROWD, PROBATION, Key

cdef enum:
    SHARE = 64  # new entries of one host ...
    SHARE_MICROSECONDS = 600000000  # ... in this time

cdef inline int tier_of_new(Cache made, Key* key, int64_t now) noexcept:
    """The tier for one more entry of the key's first host. `made` keeps the counts for one table."""
    cdef uint64_t host = mix(mix(1, key.a_hi), key.a_lo)
    cdef CacheEntry* share = made.slot(host)
    if share.key != host or now - share.time >= SHARE_MICROSECONDS:
        share.key, share.value, share.time = host, 0, now
    share.value += 1
    return CROWD if share.value > SHARE else PROBATION
