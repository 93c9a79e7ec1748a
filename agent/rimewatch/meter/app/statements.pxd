from libc.stdint cimport int64_t, uint64_t

from rimewatch.meter.app.parser cimport Message
from rimewatch.meter.app.repeats cimport Repeats
from rimewatch.meter.core.span cimport Span

cdef str text_of(Span span)
cdef Span header(Span message, const char* names) noexcept
cdef bint is_unsaid(Repeats repeats, Message* message, uint64_t subject) noexcept
