cimport cython
from libc.stdint cimport int64_t

from rimewatch.meter.app.link.echo cimport Echoes
from rimewatch.meter.app.names.lookups cimport Lookups
from rimewatch.meter.flow.check_ins cimport CheckIns
from rimewatch.meter.flow.connection cimport Connection
from rimewatch.meter.flow.beacons cimport Contacts
from rimewatch.meter.flow.values cimport Values

@cython.final
cdef class Covert:
    cdef readonly Lookups lookups
    cdef readonly Echoes echoes
    cdef readonly Contacts contacts
    cdef readonly CheckIns check_ins

    cdef void write(self, Connection* connection, int64_t now, Values* out) noexcept
    cdef void write_lookups(self, Connection* connection, int64_t now, Values* out) noexcept
    cdef void write_contact(self, Connection* connection, int64_t now, Values* out) noexcept
