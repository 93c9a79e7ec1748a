cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from rimewatch.meter.app.names.lookups cimport Lookups
from rimewatch.meter.app.names.resolved_addresses cimport Named
from rimewatch.meter.core.cache cimport Budget, Cache
from rimewatch.meter.core.inside cimport Inside
from rimewatch.meter.core.span cimport Span
from rimewatch.meter.core.table cimport Key, Slot, Table
from rimewatch.meter.core.window cimport Window
from rimewatch.meter.flow.connection cimport Connection
from rimewatch.meter.layout cimport Packet, Sample

cdef enum:  # a connection's `identity.contact`
    UNSEEN  # its client has sent no data yet
    FOLLOWED
    IGNORED

cdef struct Series:  # occasions at least SHORTEST_GAP_S apart, in seconds: their gaps' count, sum and sum of squares
    uint32_t began
    uint32_t last
    float gaps
    float total
    float squares

cdef struct Contact:  # a host, and the outside port and address or name that it calls
    Slot slot
    Series connections
    Series sendings
    uint32_t record  # a digest of the last snapshot, as a stalled flow is looked at again without a packet
    uint32_t told_s
    uint16_t flows  # begun since then
    uint8_t opened
    uint8_t browsed
    uint8_t was_regular
    uint8_t unvouched  # only then is the rest kept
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

cdef int oddness(int port, int greeting, Span data) noexcept

@cython.final
cdef class Contacts:
    cdef readonly Table contacts, parties
    cdef Inside inside
    cdef Named named
    cdef Lookups lookups
    cdef Cache known, made, pages
    cdef list events
    cdef Budget budget
    cdef public bint tells
    cdef readonly int64_t shed

    cdef void take(self, Connection* connection, Packet* packet, Span batch) noexcept
    cdef Contact* meet(self, Connection* connection, Packet* packet, Span data) noexcept
    cdef void look(self, Sample* snapshot) noexcept
    cdef Contact* contact_of(self, Sample* row) noexcept
    cdef void note_page(self, Contact* contact, uint64_t host, int64_t now) noexcept
    cdef int tell(self, Contact* contact, Sample* row) except -1
    cdef bint was_named(self, Key* key, int64_t now) noexcept
    cdef double count_party(self, Key key, bint peer, int64_t now, bint joins) noexcept
