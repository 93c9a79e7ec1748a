cimport cython
from libc.stdint cimport int64_t, uint64_t

from rimewatch.site.device cimport Device

cdef tuple with_segment(tuple segments, uint64_t segment)

@cython.final
@cython.no_gc
cdef class Holding:
    cdef readonly Device device
    cdef readonly tuple former, segments
    cdef readonly int64_t since
    cdef readonly int reach
    cdef bint is_learned
    cdef int64_t used
    cdef uint64_t mac
    cdef bytes keys

cdef class DeviceTable:
    cdef readonly object networks, senders
    cdef readonly dict devices, macs, by_address
    cdef readonly list news
    cdef readonly set changed
    cdef readonly int64_t evicted
    cdef public int64_t now

    cpdef Holding holding(self, uint64_t segment, str address)
    cpdef list holdings(self, Device device)
    cpdef Device add(self, str id, object mac, uint64_t via, int64_t stamp)
    cdef Holding hold(self, Device device, str address, uint64_t segment, int reach, int64_t time)
    cdef give(self, Device device, str address, Holding holding)
    cdef release(self, Device device, str address)
    cdef int64_t last_used(self, Holding holding)
