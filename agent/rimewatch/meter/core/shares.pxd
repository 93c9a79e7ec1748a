cimport cython
from libc.stdint cimport int64_t, uint64_t

from rimewatch.meter.core.cache cimport Cache

@cython.final
cdef class Shares:
    cdef Cache hosts, pools
    cdef int64_t burst, pause
    cdef readonly int64_t shed

    cpdef bint affords(self, uint64_t lane, uint64_t host, int64_t time) noexcept
