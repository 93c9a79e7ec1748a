cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from rimewatch.meter.app.parser cimport Message, Parser
from rimewatch.meter.app.repeats cimport Repeats
from rimewatch.meter.core.cache cimport Cache
from rimewatch.meter.core.span cimport Span

cdef struct Reply:
    uint64_t mac
    uint64_t addresses  # one of 64 bits for each ...
    uint64_t again  # ... and by another hash, since two different addresses may share one
    uint32_t first  # of the IPv4 addresses, or 0
    uint8_t ttl  # the IP header's

cdef struct Query:
    uint64_t key
    int64_t time
    Reply reply  # the first
    uint8_t asked
    uint8_t answered

@cython.final
cdef class Forgery:
    cdef object memory
    cdef Query* queries
    cdef Cache honest  # servers that have lately given a public address
    cdef readonly Repeats repeats

    cdef int take(self, Parser parser, Message* message) except -1
    cdef int compare(self, Parser parser, Message* message, Query* query, Reply reply) except -1
