cimport cython
from libc.stdint cimport int64_t, uint64_t

cdef enum:
    SPOKES = 4096
    SPOKE_BITS = 15  # each stands for 33 ms, so one turn outlasts a record

cdef struct Timer:  # lives inside its owner
    int64_t due
    uint64_t order
    Timer* next  # on its spoke
    Timer** linked_from  # NULL while it is on none
    Py_ssize_t place  # in the heap; 0 while it is not there

cdef struct Pending:
    int64_t due
    uint64_t order
    Timer* timer

@cython.final
cdef class Timers:
    cdef object memory
    cdef Pending* heap
    cdef Py_ssize_t size, on_wheel
    cdef int64_t horizon  # timers that are due before it are in the heap
    cdef Timer* spokes[SPOKES]

    cdef void settle(self, Pending item, Py_ssize_t place) noexcept
    cdef void turn(self) noexcept
    cdef void set(self, Timer* timer, int64_t due, uint64_t order) noexcept
    cdef void cancel(self, Timer* timer) noexcept
    cdef Timer* next_due(self, int64_t now) noexcept
