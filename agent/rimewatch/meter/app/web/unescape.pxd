from libc.stdint cimport uint8_t

from rimewatch.meter.core.span cimport Span

cdef Span unescaped(Span raw, uint8_t* room) noexcept
