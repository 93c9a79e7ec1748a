cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from rimewatch.meter.core.cache cimport mix
from rimewatch.meter.core.span cimport Span

cdef inline uint64_t network_key(uint64_t hi, uint64_t lo, int length) noexcept:
    """`length` counts all 128 bits, for IPv4 too."""
    if length <= 64:
        return mix(mix(length, hi >> (64 - length)), 0)
    return mix(mix(mix(length, hi), lo >> (128 - length)), 0)

@cython.final
cdef class Entries:
    cdef readonly object keys
    cdef readonly Py_ssize_t names, networks, links
    cdef uint32_t lengths4[65536]  # for each /16, a bit for each prefix length in use there
    cdef uint8_t lengths6[129]
    cdef uint64_t pending[1024]
    cdef int waiting

    cdef int put(self, uint64_t key) except -1
    cdef int take_line(self, Span line) except -1
    cdef int take_json(self, Span line) except -1
    cdef int take_field(self, Span field) except -1
    cdef int take_ipv4(self, Span text) except -1
    cdef int take_ipv6(self, Span text) except -1
    cdef int take_name(self, Span text) except -1
    cdef int put_ipv4(self, uint64_t address, int length) except -1
