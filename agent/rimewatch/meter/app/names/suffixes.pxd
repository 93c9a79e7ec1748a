# Keys for a domain name and for each domain above it, so that `example.com` is found for `www.example.com`.

from libc.stdint cimport uint8_t, uint64_t

from rimewatch.meter.app.names.dnswire cimport HEADER_BYTES
from rimewatch.meter.core.cache cimport mix
from rimewatch.meter.core.protocol cimport TCP, UDP
from rimewatch.meter.core.span cimport Span, after, be16, has, lower, u8
from rimewatch.meter.layout cimport Packet

cdef enum:
    NAME_BYTES = 256

cdef struct Suffix:
    Py_ssize_t start  # in the name
    uint64_t key

cdef inline bint widen(Span name, Suffix* suffix) noexcept:
    """Take in one more label, from the right. Begin with `Suffix(name.size + 1, 0)`."""
    cdef Py_ssize_t at = suffix.start - 2
    if at < 0:
        return False
    while at >= 0 and name.bytes[at] != c'.':
        suffix.key = (suffix.key ^ lower(name.bytes[at])) * 0x100000001B3ULL
        at -= 1
    suffix.start, suffix.key = at + 1, mix(suffix.key, c'.')
    return True

cdef inline Suffix top_level(Span name) noexcept:
    cdef Suffix suffix = Suffix(name.size + 1, 0)
    widen(name, &suffix)
    return suffix

cdef inline uint64_t name_key(Span name) noexcept:
    cdef Suffix suffix = top_level(name)
    while widen(name, &suffix):
        pass
    return suffix.key

cdef inline Span dns_message(Packet* packet, Span payload) noexcept:
    """Nothing, unless the packet begins an ordinary DNS message with one question."""
    cdef Span data = after(payload, 2 if packet.proto == TCP else 0)
    cdef bint is_dns = (packet.proto == UDP or packet.proto == TCP) and 53 in (packet.src_port, packet.dst_port)
    return data if is_dns and be16(data, 4) == 1 and not be16(data, 2) & 0x7800 else after(data, -1)

cdef inline Span asked_name(Span data, uint8_t* room) noexcept:
    """The name in a DNS message's question, with dots. `room` has NAME_BYTES."""
    cdef Py_ssize_t at = HEADER_BYTES, size = 0, length, i
    while True:
        length = u8(data, at)
        if not length or length > 63 or size + length >= NAME_BYTES or not has(data, at, length + 2):
            return Span(room, 0 if length or not size else size - 1)
        for i in range(length):
            room[size + i] = data.bytes[at + 1 + i]
        room[size + length] = c'.'
        size, at = size + length + 1, at + length + 1
