cimport cython
from libc.stdint cimport int64_t, uint64_t

cpdef bint is_link_local(str address)
cdef bytes with_key(bytes keys, uint64_t key, Py_ssize_t most)

@cython.final
@cython.no_gc
cdef class Device:
    cdef readonly str id
    cdef public uint64_t mac, via, client_id
    cdef public tuple ports, former_macs, segments, names
    cdef readonly list addresses
    cdef public bytes keys
    cdef public object known, notes, guess, shared_since
    cdef public int64_t settled, first_seen, asked_at
    cdef public int source
    cdef public bint confirmed
    cdef public str seen
    cdef int64_t _last_time, _last_stamp
    cdef object _senders
    cdef set _roles
    cdef dict _facts

    cpdef heard(self, int64_t time, int64_t stamp, uint64_t key=*)
    cpdef bint has_role(self, str role)
