cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from rimewatch.meter.decode.cursor cimport Cursor
from rimewatch.meter.decode.entries cimport Sighting
from rimewatch.meter.decode.recent cimport Recent

@cython.final
cdef class Copies:
    cdef Recent seen
    cdef int64_t aged_at
    cdef int doubling  # above DOUBLING while most packets come twice
    cdef uint32_t original_segment  # of the packet that the latest copy repeats

    cdef uint64_t approach(self, Cursor c) noexcept
    cdef bint is_copy(self, Cursor c, uint64_t key) noexcept
    cdef bint repeated(self, Sighting* sighting, int64_t stamp) noexcept
