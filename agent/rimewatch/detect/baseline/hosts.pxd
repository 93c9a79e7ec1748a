# What the compiled parts of the baseline ask of an address.

from libc.stdint cimport uint64_t

from rimewatch.meter.core.cache cimport mix

cdef inline uint64_t host_key(uint64_t hi, uint64_t lo) noexcept:
    return mix(mix(1, hi), lo)

cdef inline bint is_link_local(uint64_t hi, uint64_t lo) noexcept:
    return hi >> 54 == 0x3FA or (not hi and lo >> 16 & 0xFFFF == 0xA9FE)

cdef inline bint is_private(uint64_t hi, uint64_t lo) noexcept:
    if hi:
        return hi >> 57 == 0x7E or is_link_local(hi, lo)
    cdef uint64_t top = lo >> 16 & 0xFFFF
    return top >> 8 in (10, 127) or top >> 4 == 0xAC1 or top == 0xC0A8 or top >> 6 == 0x191 or top == 0xA9FE

cdef inline bint is_group(uint64_t hi, uint64_t lo, uint64_t mac) noexcept:
    if mac >> 40 & 1 or hi >> 56 == 0xFF:
        return True
    return not hi and (lo >> 29 & 7 == 7 or (not mac and lo & 255 == 255))
