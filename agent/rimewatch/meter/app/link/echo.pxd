cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t

from rimewatch.meter.app.parser cimport Message
from rimewatch.meter.core.cache cimport Cache
from rimewatch.meter.core.span cimport Span
from rimewatch.meter.core.table cimport Key, Slot, Table
from rimewatch.meter.core.window cimport Window

cdef enum:
    SAMPLE_BYTES = 64

cdef struct Content:  # of the latest message in one direction
    int64_t time
    uint32_t length
    uint32_t size
    uint8_t bytes[SAMPLE_BYTES]

cdef struct Pinger:  # a host and the one that it pings, once a payload was more than filler
    Slot slot
    Window carrying_10m
    Window text_bytes_10m
    Content latest[2]

@cython.final
cdef class Echoes:
    cdef readonly Table pingers
    cdef Cache requests, seen, made

    cdef int take(self, Message* message, bint replies) noexcept
    cdef Pinger* pinger_of(self, Key* key) noexcept
