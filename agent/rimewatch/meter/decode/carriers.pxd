from libc.stdint cimport int64_t, uint64_t

from rimewatch.meter.core.cache cimport Cache
from rimewatch.meter.core.inside cimport Inside
from rimewatch.meter.decode.recent cimport Recent
from rimewatch.meter.layout cimport Packet

cdef struct Carrier:
    uint64_t hi  # the tunnel's sender
    uint64_t lo
    int64_t since  # stamps
    int64_t latest

cdef class Carriers:
    cdef Inside site, senders  # None while every tunnel is believed
    cdef Recent recent
    cdef Cache closed  # the two ends of strangers' tunnels
    cdef bint any_noted
    cdef readonly uint64_t disbelieved

    cdef bint believes(self, Packet* outer) noexcept
    cdef bint is_trusted(self, uint64_t hi, uint64_t lo) noexcept
    cdef void note(self, Packet* packet, uint64_t hi, uint64_t lo) noexcept
    cdef void note_under(self, uint64_t key, uint64_t hi, uint64_t lo, int64_t stamp) noexcept
    cdef uint64_t key_of(self, uint64_t segment, uint64_t one, uint64_t other) noexcept
