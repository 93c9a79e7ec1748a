# What the compiled parts of the baseline ask of an address.

from libc.stdint cimport uint64_t

from rimewatch.meter.core.cache cimport mix

cdef inline uint64_t host_key(uint64_t hi, uint64_t lo) noexcept:
    return mix(mix(1, hi), lo)
