cimport cython
from libc.stdint cimport int64_t, uint64_t

from rimewatch.meter.core.cache cimport Cache
from rimewatch.meter.core.shares cimport Shares
from rimewatch.meter.layout cimport Packet

@cython.final
cdef class Repeats:
    cdef Cache passed
    cdef Shares shares
    cdef readonly int64_t shed

    cdef bint is_news(self, Packet* packet, uint64_t subject, int64_t pause) noexcept
