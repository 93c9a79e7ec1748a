from libc.stdint cimport uint8_t, uint32_t, uint64_t

from rimewatch.meter.core.span cimport Span

cdef enum:
    KEPT_LABELS = 8

cdef struct Question:  # a name is its front, which the asker is free to choose, and the domain that somebody registered
    Span domain  # as on the wire; empty if the name ends in none
    uint64_t domain_hash
    uint64_t name_hash
    uint32_t labels[KEPT_LABELS]  # hashes of the front's labels; the last takes in all that follow
    uint8_t sizes[KEPT_LABELS]
    int count  # of those
    int front_bytes
    int kind  # the record type asked for; 0 if this is no question
    Py_ssize_t end
    bint is_service  # a label such as _ldap or _dmarc says what it is for

cdef str spell(Span name)
cdef void read_question(Span data, Question* question) noexcept
cdef bint is_registered(Question* question) noexcept
cdef bint begins_with_number(Span data) noexcept
cdef bint looks_made_up(Question* question) noexcept
cdef bint is_reputation_service(Question* question) noexcept
cdef bint is_dynamic(Question* question) noexcept
