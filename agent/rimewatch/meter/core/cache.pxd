cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef struct CacheEntry:
    uint64_t key
    uint64_t value
    int64_t time

cdef struct Budget:
    int64_t second
    int64_t spent

cdef inline uint64_t mix(uint64_t key, uint64_t word) noexcept:
    key = (key ^ word) * 0x9E3779B97F4A7C15ULL
    return key ^ key >> 29

cdef inline bint afford(Budget* budget, int64_t time, int64_t per_second) noexcept:
    if time - budget.second >= 1000000 or not budget.spent:
        budget.second = time
        budget.spent = 0
    budget.spent += 1
    return budget.spent <= per_second

@cython.final
cdef class Cache:
    cdef object memory
    cdef CacheEntry* entries
    cdef int shift

    cdef CacheEntry* slot(self, uint64_t key) noexcept
    cdef bint holds(self, uint64_t key, int64_t since) noexcept
    cdef void put(self, uint64_t key, uint64_t value, int64_t time) noexcept
