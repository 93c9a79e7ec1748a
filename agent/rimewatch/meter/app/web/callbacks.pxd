cimport cython
from libc.stdint cimport int64_t, uint64_t

from rimewatch.meter.app.parser cimport Parser
from rimewatch.meter.core.cache cimport Cache
from rimewatch.meter.core.span cimport Span
from rimewatch.meter.layout cimport Packet

@cython.final
cdef class Callbacks:
    cdef Cache contacts

    cdef int expect(self, Packet* request, str host, int port) except -1
    cdef int see(self, Parser parser, Packet* packet, Span payload) except -1
    cdef bint was_expected(self, uint64_t key, int64_t now) noexcept
