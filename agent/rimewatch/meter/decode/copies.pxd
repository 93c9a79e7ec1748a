from libc.stdint cimport int64_t, uint32_t, uint64_t

from rimewatch.meter.decode.cursor cimport Cursor
from rimewatch.meter.decode.recent cimport Recent

cdef struct Sighting:
    int64_t stamp  # of the latest identical frame
    uint64_t link  # stands for both MACs
    uint32_t segment
    uint32_t gap  # between the latest two identical frames
    uint32_t repeats  # identical frames since the first
    unsigned char ttl
    unsigned char forwards  # forwarded copies that may still come
    unsigned char in_pairs  # the identical frames have come two by two so far

cdef class Copies:
    cdef Recent seen
    cdef int doubling  # above DOUBLING while most packets come twice
    cdef uint32_t original_segment  # of the packet that the latest copy repeats

    cdef bint is_copy(self, Cursor c) noexcept
    cdef bint repeated(self, Sighting* sighting, int64_t stamp) noexcept
