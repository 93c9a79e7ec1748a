cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from rimewatch.meter.app.logins.accounts cimport Accounts
from rimewatch.meter.app.parser cimport LONGEST_HELD, Counts, Message, Parser, Session
from rimewatch.meter.core.span cimport Span
from rimewatch.meter.layout cimport Packet

cdef enum:
    PARTIALS = 512
    PATCHES = 64
    MAX_PARSERS = 64
    OPENING = 8  # bytes of a message by which parsers are ruled out

cdef struct PortUse:  # sets of parsers
    uint64_t owners  # by their `ports`
    uint64_t users  # by those, or by their `usual_ports`

cdef struct Partial:  # the start of a message whose rest has yet to come
    uint64_t owner  # a flow and a direction, or 0
    Py_ssize_t size
    uint8_t bytes[LONGEST_HELD]

cdef struct Patch:  # a stretch of a stream that cannot be read yet: it has a hole, or no parser knows it so far
    uint64_t owner
    uint32_t seq  # of its first byte
    Py_ssize_t filled  # where the hole begins ...
    Py_ssize_t resumes  # ... and ends
    Py_ssize_t size
    uint8_t bytes[LONGEST_HELD]

@cython.final
cdef class Dispatcher:
    cdef readonly list parsers
    cdef readonly Accounts accounts
    cdef list events
    cdef object memory
    cdef Span batch
    cdef Partial* partials
    cdef Patch* patches
    cdef void* listed[MAX_PARSERS + 1]
    cdef uint64_t by_protocol[512]  # a bit for each place in the list
    cdef uint64_t framed, taps
    cdef uint8_t by_port[65536]  # a place in `port_uses`
    cdef PortUse port_uses[256]
    cdef uint64_t ruled_out[OPENING][256]  # by a byte in a place
    cdef public bint marks_harmless  # evidence is being kept
    cdef uint64_t partials_lost

    cdef int see(self, Packet* packet) except -1
    cdef int read(self, Session* session, Packet* packet, bint from_client, uint64_t flow, Counts* counts) except -1
    cdef int infer(self, Session* session, Packet* packet, uint32_t length, uint64_t flow, Counts* counts) except -1
    cdef int close(self, Session* session, Packet* packet, bint from_client) except -1
    cdef int refill(self, Session* session, Packet* packet, bint from_client, uint64_t flow) except -1
    cdef void note_hole(self, Message* message, Span before, Py_ssize_t gap) noexcept
    cdef int choose_by_pieces(self, Message* message) except -1
    cdef int mark_harmless(self, Parser parser, Message* message, Py_ssize_t at) except -1
    cdef int count_login(self, Message* message) except -1
    cdef int choose(self, Message* message, uint64_t among) except -1
    cdef uint64_t owners(self, Packet* packet) noexcept
    cdef PortUse* use_of(self, int port) noexcept
    cdef int read_stream(self, Parser parser, Message* message) except -1
