cimport cython
from libc.stdint cimport uint32_t, uint64_t

from rimewatch.meter.decode.entries cimport Pair
from rimewatch.meter.decode.recent cimport Recent
from rimewatch.meter.layout cimport Packet

@cython.final
cdef class Segments:
    cdef Recent pairs

    cdef uint64_t approach(self, Packet* packet) noexcept
    cdef void reconcile(self, Packet* packet, uint64_t key) noexcept
    cdef void link(self, Packet* copy, uint32_t original_segment) noexcept
    cdef void move(self, uint64_t key, Pair* pair, Packet* packet) noexcept
    cdef bint has_own_opener(self, uint64_t key, Packet* packet) noexcept
