cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from rimewatch.meter.layout cimport Packet
from rimewatch.meter.core.table cimport Key, Link, Slot, Table
from rimewatch.meter.core.window cimport Window

cdef int64_t BRIEF, MINUTE, HOUR  # the spans of the windows

cdef struct Budget:  # of snapshots
    int64_t since
    uint32_t asked
    uint32_t owed  # new flows skipped since the last sample

# In these five, a "target" is a host and port, and a "dead" one has never had a real exchange with this source.

cdef struct Source:
    Slot slot
    Budget budget
    uint64_t last_hi  # its latest new target
    uint64_t last_lo
    Window flows_1m
    Window dead_1h
    Window dead_near_1h
    Window dead_swept_1h

cdef struct Destination:
    Slot slot
    Budget budget
    uint64_t last_mac  # that the latest flow came from
    uint64_t last_source  # of the latest flow or junk packet
    Window sources_5s
    Window dead_flows_5s[2]  # other protocols, and UDP
    Window junk_5s[2]
    Window requests_5s
    uint16_t popular_port  # by majority vote
    uint8_t votes
    uint8_t alive

cdef struct Pair:  # a source and a destination, with UDP apart from the rest
    Slot slot
    int64_t seen
    Window flows_5s
    Window junk_5s
    Window unanswered_5s
    Window dead_1m
    Window dead_1h
    Window dead_low_1h

cdef struct Sweep:  # a source and a port
    Slot slot
    uint32_t credentials[2]
    Window hosts_1h
    Window dead_1m
    Window dead_1h
    Window tries_1m
    Window tries_1h
    Window failed_1h
    Window accepted_1h

cdef struct Channel:  # a source and a target
    Slot slot
    Budget budget
    int64_t seen
    int64_t dead_since
    Window flows_5s
    Window requests_5s
    Window held_1m
    Window stalled_1m
    uint8_t alive
    uint8_t filled  # first tried with more payload than a port scan's probes carry
    uint8_t near  # to the source's previous new target
    uint8_t swept  # on a port where the source had met several dead hosts already

cdef struct Asker:  # a host's UDP port that has sent a question
    Slot slot
    int64_t asked

cdef struct Links:  # one connection's place in the context, and when it was counted there
    Key key  # from actor to target, with the target's port alone
    Link source
    Link destination
    Link pair
    Link sweep
    Link channel
    int64_t dead_at
    int64_t held_at
    int64_t stalled_at
    int64_t tried_at
    int32_t tries
    uint8_t echoes  # it only answers, so it is no act of its source; set before the connection is counted
    uint8_t probes  # one of the first few tries of a target that has never answered
    uint8_t is_junk
    uint8_t in_crowd
    uint8_t in_far_crowd

@cython.final
cdef class Context:
    cdef readonly Table sources, destinations, pairs, sweeps, channels, askers

    cdef int tier_for(self, Key* key) noexcept
    cdef void attach(self, Links* links, int64_t now, int tier) noexcept
    cdef void open(self, Links* links, Packet* packet, int64_t now, bint probing) noexcept
    cdef void answer(self, Links* links) noexcept
    cdef bint knows(self, Key* key) noexcept
    cdef bint solicited(self, Key* key, uint16_t src_port, int64_t now, int tier) noexcept

cdef void* entry(Link link) noexcept
cdef bint is_linked(Links* links) noexcept
cdef void count_packet(Links* links, int64_t now, bint unanswered, bint junk, uint32_t requests) noexcept
cdef void count_try(Links* links, int64_t now, uint32_t credentials) noexcept
cdef void count_login(Links* links, int64_t now) noexcept
cdef void count_held(Links* links, int64_t now, bint held, bint stalled) noexcept
cdef int64_t admit(Links* links, int64_t now, bint first, bint talked) noexcept
