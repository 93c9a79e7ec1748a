cimport cython
from libc.stdint cimport uint32_t, uint64_t

from rimewatch.meter.app.indicators.lines cimport Entries
from rimewatch.meter.core.span cimport Span

@cython.final
cdef class IndicatorList:
    cdef readonly str name
    cdef readonly Entries entries
    cdef const uint64_t[::1] keys
    cdef const uint32_t[::1] starts

    cdef bint has(self, uint64_t key) noexcept
    cdef int prefix_of(self, uint64_t hi, uint64_t lo) noexcept
    cdef Py_ssize_t domain_of(self, Span name) noexcept

@cython.final
cdef class Indicators:
    cdef public tuple lists
