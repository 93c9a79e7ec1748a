from libc.stdint cimport int64_t, uint32_t

from rimewatch.meter.flow.context cimport Context
from rimewatch.meter.flow.entries cimport Links

cdef void count_response(Links* links, Context context, int64_t now, int status, uint32_t request) noexcept
