from libc.stdint cimport int64_t

from rimewatch.meter.flow.connection cimport Connection
from rimewatch.meter.flow.values cimport Values

cdef void write_context(Connection* connection, int64_t now, bint probe, Values* out) noexcept
