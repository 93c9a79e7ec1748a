from libc.stdint cimport int64_t

from rimewatch.meter.flow.entries cimport Links
from rimewatch.meter.layout cimport Packet

cdef bint is_padded(Packet* packet) noexcept
cdef void count_target(Links* links, Packet* packet, int64_t now) noexcept
cdef void count_dead_target(Links* links, int64_t now) noexcept
cdef void count_second_call(Links* links, int64_t now) noexcept
cdef void count_neighbour(Links* links) noexcept
cdef void count_expiry(Links* links, int64_t now) noexcept
