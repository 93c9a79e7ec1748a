from libc.stdint cimport uint32_t

from rimewatch.meter.core.span cimport Span

cdef struct Form:  # hashes of what its fields hold, or 0
    uint32_t user
    uint32_t password
    bint is_plain  # the field's name leaves no doubt that it holds a password

cdef void read_form(Span text, Form* form) noexcept
cdef int form_verdict(int status, Span response) noexcept
