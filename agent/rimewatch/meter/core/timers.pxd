cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef struct Timer:  # lives inside its owner
    int64_t due
    Py_ssize_t place  # in the heap; 0 while not set

cdef struct Pending:
    int64_t due
    uint64_t order
    Timer* timer

@cython.final
cdef class Timers:
    cdef object memory
    cdef Pending* heap
    cdef Py_ssize_t size

    cdef void settle(self, Pending item, Py_ssize_t place) noexcept
    cdef void set(self, Timer* timer, int64_t due, uint64_t order) noexcept
    cdef void cancel(self, Timer* timer) noexcept
    cdef Timer* next_due(self, int64_t now) noexcept
