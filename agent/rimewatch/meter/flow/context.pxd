cimport cython
from libc.stdint cimport int64_t, uint16_t, uint32_t

from rimewatch.meter.app.names.resolved_addresses cimport Named
from rimewatch.meter.core.table cimport Key, Table
from rimewatch.meter.flow.entries cimport Destination, Links
from rimewatch.meter.layout cimport Packet

cdef struct Keys:  # of a connection's entries
    Key source
    Key destination
    Key channel
    Key sweep
    Key pair

@cython.final
cdef class Context:
    cdef readonly Table sources, destinations, pairs, sweeps, channels, askers, visitors
    cdef Named named
    cdef int64_t remembered_until

    cdef void approach(self, Packet* packet) noexcept
    cdef int tier_for(self, Key* key) noexcept
    cdef void attach(self, Links* links, int64_t now, int tier) noexcept
    cdef void open(self, Links* links, Packet* packet, int64_t now, bint probing) noexcept
    cdef void accept(self, Links* links, int64_t now) noexcept
    cdef void answer(self, Links* links, int64_t now) noexcept
    cdef void remember(self, Links* links, int64_t now) noexcept
    cdef bint knows(self, Key* key) noexcept
    cdef bint solicited(self, Key* key, uint16_t src_port, int64_t now, int tier) noexcept

cdef bint is_beside_crowd(Destination* destination, uint32_t port) noexcept
cdef void fetch_entries(Links* links) noexcept
cdef bint is_linked(Links* links) noexcept
cdef bint is_answer(Links* links) noexcept
cdef void count_two_way(Links* links) noexcept
cdef void count_refusal(Links* links, int64_t now) noexcept
cdef void count_resend(Links* links, int64_t now) noexcept
cdef void count_packet(Links* links, int64_t now, bint unanswered, bint junk, uint32_t requests) noexcept
cdef void count_held(Links* links, int64_t now, bint held, bint stalled) noexcept
cdef int64_t admit(Links* links, int64_t now, bint first, bint talked) noexcept
