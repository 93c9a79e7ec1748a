from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

cdef struct Claim:  # CLAIM in events.py
    int64_t time
    int64_t stamp
    uint64_t sender
    uint64_t mac
    uint64_t user
    uint32_t segment
    uint32_t address
    uint32_t target
    uint8_t kind
    uint8_t sought
    uint8_t heard

cdef enum Kind:  # `How` in events.py
    LEASE
    ASK
    ANSWER
    ANNOUNCE
    SHOUT
    POLL
    PUSH
    SEEK
