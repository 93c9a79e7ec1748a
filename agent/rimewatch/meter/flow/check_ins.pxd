cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from rimewatch.meter.app.repeats cimport Repeats
from rimewatch.meter.core.cache cimport Cache
from rimewatch.meter.core.span cimport Span
from rimewatch.meter.core.table cimport Slot, Table
from rimewatch.meter.flow.beacons cimport Contacts
from rimewatch.meter.flow.connection cimport Connection, Pace
from rimewatch.meter.layout cimport Packet

cdef enum:  # a connection's `identity.check_in`
    UNREAD  # its client has sent no data yet
    AWAITS_MESSAGE  # its first message had no sign, and may only have been a length
    AWAITS_BODY  # its first request had none in its headers
    AWAITS_TYPED_BODY
    PLAIN  # it has shown none, and is not looked at again
    WATCHED

cdef struct Conversation:  # a client, and a server's port at which it has shown a sign
    Slot slot
    int64_t began
    int64_t sent_at
    int64_t counted_at
    uint32_t hellos
    uint32_t signs
    uint32_t check_ins
    uint32_t request  # a digest of the latest HTTP request's first line
    uint16_t empty_answers  # in a row, to that same request
    uint16_t missing_answers
    uint8_t awaits  # AWAITS_BODY or AWAITS_TYPED_BODY, or 0
    uint8_t posted
    uint8_t is_ok  # the latest answer's status
    uint8_t is_http

cdef enum:
    SLOWING = 15  # messages
    LEAST_STEP = 20  # milliseconds. A program that backs off from a fault doubles its wait, or adds whole seconds.
    MOST_STEP = 400

@cython.cdivision(True)
cdef inline bint slows_down(Pace* pace, Packet* packet) noexcept:
    """Take a client's message. True when it has sent the same again and again, each time a little later."""
    cdef uint32_t now = packet.time // 1000
    cdef uint32_t gap = min(now - pace.sent_at, <uint32_t>0xFFFF)
    cdef bint in_step = pace.length == <uint8_t>packet.length and pace.gap + LEAST_STEP <= gap <= pace.gap + MOST_STEP
    pace.slowing = pace.slowing + 1 if in_step else 0
    pace.sent_at, pace.gap, pace.length = now, gap, packet.length
    return pace.slowing == SLOWING

@cython.final
cdef class CheckIns:
    cdef readonly Table conversations
    cdef readonly Repeats repeats
    cdef public bint wanted
    cdef Contacts contacts
    cdef Cache made

    cdef int take(self, Connection* connection, Packet* packet, bint from_client, Span batch) except -1
    cdef void note_slowing(self, Connection* connection, int64_t now) noexcept
    cdef uint32_t first_signs(self, Connection* connection, Packet* packet, Span data) noexcept
    cdef Conversation* meet(self, Connection* connection, int64_t now) noexcept
    cdef int tell(self, Conversation* conversation, Connection* connection, Packet* packet, bint from_client) except -1
