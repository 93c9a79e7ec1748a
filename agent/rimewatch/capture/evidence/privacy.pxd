from libc.stdint cimport int64_t, uint8_t

from rimewatch.meter.layout cimport Packet

cdef struct Payload:
    const uint8_t* bytes
    int64_t size

cdef int64_t harmless_bytes(const Packet* packet, Payload payload) noexcept
