cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from rimewatch.meter.app.parser cimport Message
from rimewatch.meter.app.names.question cimport KEPT_LABELS, Question
from rimewatch.meter.core.cache cimport Cache
from rimewatch.meter.core.span cimport Span
from rimewatch.meter.core.table cimport Key, Slot, Table
from rimewatch.meter.core.window cimport Window

cdef extern from *:
    const int64_t FIVE_MINUTES "300000000LL"
    const int64_t TEN_MINUTES "600000000LL"

cdef struct Domain:  # a client, and a domain under which it has asked for names that could carry data
    Slot slot
    Window names_5m
    Window bytes_5m
    Window visits_5m  # to the addresses that those names stood for
    Window long_10m
    Window answered_10m  # with data
    Window direct_10m  # names filled to the brim, and sent to a server that is asked nothing else
    Window tasked_10m  # long names, or names for text, under one that the client had kept polling
    uint32_t labels[KEPT_LABELS]  # of the latest name
    uint8_t name[64]  # as on the wire

cdef struct Seeker:  # a client that has asked for a domain that does not exist
    Slot slot
    Window missing_1h
    Window found_1h

cdef struct Asking:  # what a DNS flow keeps
    uint64_t domain  # the busiest of those that it has asked under
    uint8_t missed  # its latest question for a whole domain failed

@cython.final
cdef class Lookups:
    cdef readonly Table domains, seekers
    cdef Cache seen, relayed, addresses, made
    cdef Cache resolvers  # the servers that have been asked for an ordinary name
    cdef Cache polls  # how often a client has come back to a name that begins with a number

    cdef Domain* take(self, Message* message, Span data) noexcept
    cdef Domain* ask(self, Key* client, Key* server, Question* question, Asking* asking, int64_t now) noexcept
    cdef void answer(self, Key* client, Question* question, Span data, Asking* asking, int64_t now) noexcept
    cdef Domain* count_name(self, Key* client, Question* question, Asking* asking, int64_t now, bint data) noexcept
    cdef void count_domain(self, Key* client, Question* question, bint missing, int64_t now) noexcept
    cdef void count_poll(self, Key* client, Question* question, int64_t now) noexcept
    cdef bint is_under_poll(self, Key* client, Question* question, int64_t now) noexcept
    cdef bint is_new(self, uint64_t key, int64_t now) noexcept
    cdef Domain* domain_of(self, Key* client, uint64_t domain) noexcept
    cdef Seeker* seeker_of(self, Key* client) noexcept
    cdef bint visit(self, Key* key, int64_t now) noexcept
