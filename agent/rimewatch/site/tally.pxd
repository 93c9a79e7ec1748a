cimport cython
from libc.stdint cimport uint64_t

@cython.final
cdef class Tally:
    cdef bytearray _memory
    cdef uint64_t *_slots
    cdef uint64_t _mask
    cdef readonly Py_ssize_t size

    cpdef int count(self, Py_hash_t key) noexcept
    cpdef int add(self, Py_hash_t key) except -1
    cdef uint64_t *_slot(self, uint64_t mark) noexcept
    cdef int _make_room(self, Py_ssize_t slots) except -1
