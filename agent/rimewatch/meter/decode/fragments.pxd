from libc.stdint cimport int64_t, uint8_t, uint16_t

from rimewatch.meter.decode.cursor cimport Cursor
from rimewatch.meter.decode.recent cimport Recent

cdef struct Datagram:
    int64_t stamp
    uint16_t proto
    uint16_t src_port
    uint16_t dst_port
    uint8_t icmp_type
    uint8_t icmp_code

cdef class Fragments:
    cdef Recent datagrams

    cdef void join(self, Cursor c) noexcept
