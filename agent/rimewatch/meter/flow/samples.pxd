cimport cython
from libc.stdint cimport int64_t

from rimewatch.meter.app.logins.accounts cimport Accounts
from rimewatch.meter.flow.covert cimport Covert
from rimewatch.meter.flow.flows cimport Flow
from rimewatch.meter.layout cimport Sample

@cython.final
cdef class SampleWriter:
    cdef object row_array, value_array
    cdef Accounts accounts
    cdef Covert covert
    cdef Sample* rows
    cdef double[:, ::1] values
    cdef Py_ssize_t[::1] columns
    cdef Py_ssize_t count, capacity
    cdef bint wants_detail, wants_original, wants_context, names_neighbours

    cdef bint is_full(self) noexcept
    cdef void write(self, Flow* flow, int64_t now, int64_t stamp, int64_t weight, bint first) except *
