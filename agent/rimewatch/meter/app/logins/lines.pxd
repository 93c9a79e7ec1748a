from rimewatch.meter.app.parser cimport Message, Parser
from rimewatch.meter.core.span cimport Span

cdef class LineLogin(Parser):
    cdef int parse(self, Message* message) except *
    cdef int verdict(self, Span reply) except *
    cdef Span login_in(self, Span command) noexcept
    cdef bint needs_login(self, Span command) except *
