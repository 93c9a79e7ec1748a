cimport cython
from libc.stdint cimport uint32_t

from rimewatch.meter.core.cache cimport Cache
from rimewatch.meter.decode.cursor cimport Cursor
from rimewatch.meter.layout cimport Packet

@cython.final
cdef class Overhead:
    cdef Cache opened
    cdef bint any_opened

    cdef void note(self, Packet* outer, uint32_t ident) noexcept
    cdef int holds(self, Cursor c) except -1
