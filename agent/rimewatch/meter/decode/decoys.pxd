from libc.stdint cimport uint64_t

from rimewatch.meter.decode.entries cimport Tunnel
from rimewatch.meter.decode.recent cimport Recent
from rimewatch.meter.layout cimport Packet

cdef class Decoys:
    cdef Recent tunnels

    cdef bint is_decoy(self, Packet* outer, Packet* inner) noexcept
    cdef Tunnel* follow(self, uint64_t key, Packet* outer, Packet* inner) noexcept
