from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from rimewatch.meter.app.dispatch cimport Dispatcher
from rimewatch.meter.app.parser cimport Session
from rimewatch.meter.flow.context cimport Context
from rimewatch.meter.flow.entries cimport Links
from rimewatch.meter.layout cimport Packet
from rimewatch.meter.core.octets cimport Octets
from rimewatch.meter.flow.progress cimport Progress

cdef enum:  # how much a flow must do to bring its next snapshot forward ...
    BUSY = 256
    URGENT = 2048  # ... and to have it at once

cdef struct Identity:  # the part of a connection that outlives its records
    uint64_t serial
    uint64_t src_mac
    uint64_t dst_mac
    uint8_t actor  # which end of the flow key acted
    uint8_t sampled
    uint8_t recorded
    uint8_t seeks_neighbour  # ARP or its IPv6 twin
    uint8_t unasked
    uint8_t contact  # whether `contacts` follows it
    uint8_t check_in  # and whether `check_ins` does

cdef struct Pace:  # of the client's messages, in milliseconds
    uint32_t sent_at
    uint16_t gap
    uint8_t length  # the last byte of it
    uint8_t slowing  # messages in a row of one length, each after a slightly longer gap

cdef struct Connection:
    Identity identity
    Pace pace
    Progress progress
    Session session
    Links links

cdef void aim(Connection* connection, Octets payload, Packet* packet, bint from_actor) except *
cdef void begin(Connection* connection, Context context, Packet* packet, int64_t now, int tier) noexcept
cdef int track(
    Connection* connection, Context context, Dispatcher parsers, Packet* packet, bint from_actor, int64_t now
) except -1
cdef bint is_superseded(Connection* connection, Packet* packet, bint from_actor) noexcept
cdef void take_error(Connection* connection, Packet* error, int64_t now) noexcept
cdef void review(Connection* connection, Context context, int64_t now) noexcept
