from rimewatch.meter.decode.recent cimport Recent
from rimewatch.meter.layout cimport Packet

cdef class Decoys:
    cdef Recent tunnels

    cdef bint is_decoy(self, Packet* outer, Packet* inner) noexcept
