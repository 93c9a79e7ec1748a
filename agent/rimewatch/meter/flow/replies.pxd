from libc.stdint cimport int64_t

from rimewatch.meter.flow.context cimport Context
from rimewatch.meter.flow.entries cimport Links
from rimewatch.meter.layout cimport Packet

cdef bint is_unasked(Links* links, Context context, Packet* packet, int64_t now) noexcept
cdef bint is_disguised_probe(Links* links, Context context, Packet* packet) noexcept
