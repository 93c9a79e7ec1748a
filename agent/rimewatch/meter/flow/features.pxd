from libc.stdint cimport int64_t

from rimewatch.meter.app.logins.accounts cimport Accounts
from rimewatch.meter.core.table cimport Key
from rimewatch.meter.flow.connection cimport Connection
from rimewatch.meter.flow.values cimport Values

cdef void write_context(Connection* connection, int64_t now, bint probe, Values* out) noexcept
cdef void write_logins(Accounts accounts, Key key, int64_t now, Values* out) noexcept
