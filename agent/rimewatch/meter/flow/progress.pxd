from libc.stdint cimport uint8_t, uint32_t

from rimewatch.meter.layout cimport Packet

cdef enum:  # layout.Opening
    REQUEST
    STRAY
    MIDSTREAM
    REPLY
    SOLICITED

cdef enum:
    NO_NEWS
    ACCEPTED
    REFUSED
    RESENT

cdef struct Endpoint:
    uint32_t seq  # of its latest packet
    uint32_t ack
    uint32_t sent  # the sequence number after its newest data
    uint32_t digest
    uint8_t seen
    uint8_t acking  # has sent ACK without SYN or RST
    uint8_t has_data  # seen directly, or through the other side's acknowledgements

cdef struct Progress:
    Endpoint ends[2]  # the actor, and the other side
    uint32_t monologue  # datagrams from the other side since the actor's last; for TCP, segments not yet reset
    uint8_t opening
    uint8_t started
    uint8_t handshake  # the actor's first packets, counted
    uint8_t two_way  # the other side has been seen, if only to refuse
    uint8_t accepted  # a SYN was
    uint8_t trickles  # met in mid-stream, with a scrap of text
    uint8_t talked
    uint8_t closed
    uint8_t window_shut
    uint32_t refusals  # ICMP errors about it

cdef struct Advance:  # what one packet added
    uint32_t acknowledged  # bytes from the other side
    bint new_data
    bint junk
    bint unanswered
    int handshake  # what it told of a SYN's fate

cdef bint is_icmp_error(Packet* packet) noexcept
cdef int opening_of(Packet* packet) noexcept
cdef Advance follow(Progress* progress, Packet* packet, bint actor) noexcept
cdef bint is_held(Progress* progress) noexcept
cdef bint is_stalled(Progress* progress, int turn) noexcept
