from libc.stdint cimport uint8_t

from rimewatch.meter.core.span cimport Span

cdef bint is_text(Span data) noexcept
cdef bint is_prose(Span data) noexcept
cdef bint is_random_letters(Span data) noexcept
cdef bint wraps_text(Span data) noexcept
cdef Span from_base64(Span data, uint8_t* room, Py_ssize_t size) noexcept
