from rimewatch.meter.decode.cursor cimport Cursor
from rimewatch.meter.decode.recent cimport Recent

cdef class Fragments:
    cdef Recent datagrams

    cdef void join(self, Cursor c) noexcept
