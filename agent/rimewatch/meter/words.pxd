from libc.stdint cimport uint32_t

from rimewatch.meter.layout cimport Packet
from rimewatch.meter.core.octets cimport Octets

ctypedef const char* Text

cdef int copy(Octets payload, Packet* packet, unsigned int limit, char* text) except -1
cdef bint starts(Text text, Text words) noexcept
cdef bint holds(Text text, Text words) noexcept
cdef uint32_t mix(uint32_t total, Text text, Text stops) noexcept
