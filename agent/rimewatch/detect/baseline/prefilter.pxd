cimport cython
from libc.stdint cimport uint8_t, uint64_t

from rimewatch.meter.core.cache cimport Cache, mix
from rimewatch.meter.layout cimport Sample

cdef inline uint64_t host_key(uint64_t hi, uint64_t lo) noexcept:
    return mix(mix(1, hi), lo)

cdef uint64_t address_key(str address)

@cython.final
cdef class Focus:
    cdef public bint strangers
    cdef Cache known
    cdef uint8_t marks[32768]
    cdef uint8_t counted[8192]

    cdef bint wants(self, const Sample* row) noexcept
    cdef inline bint counts(self, uint64_t host) noexcept:
        return self.counted[host >> 51] >> (host >> 48 & 7) & 1

    cdef int interest(self, uint64_t hi, uint64_t lo, uint64_t mac) noexcept
    cdef bint is_marked(self, uint64_t key) noexcept
    cdef void mark(self, uint64_t key) noexcept
