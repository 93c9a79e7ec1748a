from libc.stdint cimport uint8_t

from rimewatch.meter.app.web.techniques cimport Match
from rimewatch.meter.core.span cimport Span

cdef struct Attack:
    Match match
    Span value  # the unescaped field that `match` points into
    int part  # the place in `PARTS`

cdef Attack attack_in(Span request, uint8_t* room) noexcept
