cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from rimewatch.meter.app.names.lookups cimport Lookups
from rimewatch.meter.app.names.resolved_addresses cimport Named
from rimewatch.meter.core.cache cimport Cache
from rimewatch.meter.core.inside cimport Inside
from rimewatch.meter.core.span cimport Span
from rimewatch.meter.core.table cimport Key, Slot, Table
from rimewatch.meter.core.window cimport Window
from rimewatch.meter.flow.connection cimport Connection
from rimewatch.meter.layout cimport Packet

cdef enum:  # a connection's `identity.contact`
    UNSEEN  # its client has sent no data yet
    FOLLOWED
    IGNORED

cdef struct Contact:  # a host, and the outside address and port that it calls
    Slot slot
    int64_t sent_at
    int64_t beat_at
    int64_t called_at  # when its latest connection sent its first data
    int64_t period
    uint32_t burst_bytes
    int32_t beats
    int32_t calls
    uint8_t misses  # beats in a row that were out of step
    uint8_t nameless
    uint8_t reports  # as a logger does
    uint8_t odd_port

cdef struct Party:  # a host, or an outside address and port, and how many contacts it has
    Slot slot
    Window contacts_1d

@cython.final
cdef class Contacts:
    cdef readonly Table contacts, parties
    cdef Inside inside
    cdef Named named
    cdef Lookups lookups
    cdef Cache known, made

    cdef void take(self, Connection* connection, Packet* packet, Span batch) noexcept
    cdef Contact* meet(self, Connection* connection, Packet* packet, Span data) noexcept
    cdef bint was_named(self, Key* key, int64_t now) noexcept
    cdef double count_party(self, Key key, bint peer, int64_t now, bint joins) noexcept
