from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from rimewatch.meter.core.span cimport Span
from rimewatch.meter.layout cimport Packet

cdef enum:
    STATE_BYTES = 32
    LONGEST_HELD = 1024  # of a message that is split over segments, this much is put together

cdef enum:  # what `measure` may say in place of a length
    NEED_MORE = 0
    NO_MESSAGE = -2

cdef enum:  # `Session.turn`
    UNKNOWN_TURN
    UNFINISHED  # the client has begun a request, and keeps the server waiting for the rest
    FINISHED  # the client owes nothing, however long the server is silent

cdef enum:  # `Session.proof` that the client's address is its own
    UNPROVEN
    CHALLENGED  # the server has sent its first sequence number there
    PROVEN  # and the client has repeated it
    UNPROVABLE  # a packet came out of a tunnel, whose sender can write both sides

cdef struct Session:  # what the dispatcher keeps for one flow, across its records
    uint64_t state[4]  # STATE_BYTES
    uint32_t next_seq[2]  # the server's, then the client's; 0 before the first segment
    uint32_t unread[2]  # bytes still to come of a message that has been parsed
    uint32_t asked[2][3]  # reads, writes and commands of the server, then the client, that the history has yet to take
    uint16_t tries  # to log in, that were counted
    uint8_t logs_in  # it has held an attempt to
    uint8_t turn
    uint8_t parser  # its place in the list, from 1
    uint8_t looks  # payloads seen, up to 255
    uint8_t done  # nothing more is to be learned from this flow
    uint8_t proof

cdef struct Counts:  # what one packet adds to the context
    uint32_t requests
    uint32_t credentials  # a hash, or 0 where they cannot be seen
    uint32_t path  # a hash of the HTTP request that is answered, or 0 if it is no search for pages ...
    uint16_t status  # ... and the answer's code
    uint8_t tried
    uint8_t refused
    uint8_t accepted

cdef struct Message:
    Span data
    Py_ssize_t length  # on the wire; `data` is shorter if the capture was cut, or the message was too long to hold
    bint from_client
    int server_port
    Packet* packet  # the one that completed the message
    uint64_t flow  # serial number
    Session* session
    void* state  # the parser's own STATE_BYTES for this flow, zeros at first
    Counts counts

cdef class Parser:
    cdef list events
    cdef readonly bint wanted

    cdef bint recognise(self, Message* message) except *
    cdef Py_ssize_t measure(self, Message* message) except *
    cdef int parse(self, Message* message) except *
    cdef Py_ssize_t harmless(self, Message* message) except *
    cdef int infer(self, Message* message) except *
    cdef int tap(self, Packet* packet, Span payload) except *
    cdef int emit(self, Message* message, object kind, tuple fields) except *
