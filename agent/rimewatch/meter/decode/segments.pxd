from libc.stdint cimport int64_t, uint32_t, uint64_t

from rimewatch.meter.decode.recent cimport Recent
from rimewatch.meter.layout cimport Packet

cdef struct Pair:
    int64_t asked  # stamp of the opener's latest packet
    int64_t answered  # stamp of the other host's latest packet in `segment`
    uint32_t segment  # of the opener's latest packet
    uint32_t far_segment  # where copies of the pair's packets appear; `segment` if nowhere
    bint opener  # which of the two hosts spoke first

cdef class Segments:
    cdef Recent pairs

    cdef void reconcile(self, Packet* packet) noexcept
    cdef void link(self, Packet* copy, uint32_t original_segment) noexcept
    cdef void move(self, uint64_t key, Pair* pair, Packet* packet) noexcept
    cdef bint has_own_opener(self, uint64_t key, Packet* packet) noexcept
