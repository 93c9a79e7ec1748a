from rimewatch.meter.layout cimport Packet
from rimewatch.meter.core.octets cimport Octets
from rimewatch.meter.core.table cimport Key

cdef int read_key(Packet* packet, Key* key) noexcept
cdef bint read_quoted_key(Octets payload, Packet* packet, Key* key) except -1
cdef int sort_ends(Key* key) noexcept
