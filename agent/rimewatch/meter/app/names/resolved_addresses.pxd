cimport cython
from libc.stdint cimport int64_t, uint64_t

from rimewatch.meter.core.cache cimport Cache
from rimewatch.meter.core.span cimport Span

@cython.final
cdef class Named:
    cdef Cache addresses

    cdef int add(self, Span address, uint64_t name, int64_t now) except -1
    cdef uint64_t name_of(self, uint64_t hi, uint64_t lo, int64_t now) noexcept
    cdef int add_reverse(self, Span name, int64_t now) except -1
    cdef void add_claimed(self, uint64_t hi, uint64_t lo, int64_t now) noexcept
    cdef bint by_dns(self, uint64_t hi, uint64_t lo, int64_t now) noexcept
    cdef bint has(self, uint64_t hi, uint64_t lo, int64_t now) noexcept
