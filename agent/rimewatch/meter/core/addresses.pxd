# What an address says by itself. IPv4 is mapped: `hi` is 0, and `lo` is 0xFFFF and the 32 bits.

from libc.stdint cimport uint64_t

cdef inline bint is_link_local(uint64_t hi, uint64_t lo) noexcept:
    return hi >> 54 == 0x3FA or (not hi and lo >> 16 & 0xFFFF == 0xA9FE)

cdef inline bint is_private(uint64_t hi, uint64_t lo) noexcept:
    """10/8, 172.16/12, 192.168/16, 100.64/10, fc00::/7, link-local or IPv4's loopback."""
    if hi:
        return hi >> 57 == 0x7E or hi >> 54 == 0x3FA
    cdef uint64_t top = lo >> 16 & 0xFFFF
    return top >> 8 in (10, 127) or top == 0xC0A8 or top >> 4 == 0xAC1 or top >> 6 == 0x191 or top == 0xA9FE

cdef inline bint is_host(uint64_t hi, uint64_t lo) noexcept:
    """Neither the blank address, nor loopback, nor a group."""
    if hi:
        return hi >> 56 != 0xFF
    return lo >> 32 == 0xFFFF and 0 < lo >> 24 & 255 < 224 and lo >> 24 & 255 != 127

cdef inline bint is_group(uint64_t hi, uint64_t lo, uint64_t mac) noexcept:
    if mac >> 40 & 1 or hi >> 56 == 0xFF:
        return True
    return not hi and (lo >> 29 & 7 == 7 or (not mac and lo & 255 == 255))

cdef inline uint64_t subnet_of(uint64_t hi, uint64_t lo) noexcept:
    """The same for all addresses of one /24 or /64."""
    return hi or lo >> 8

cdef inline bint same_campus(uint64_t hi, uint64_t lo, uint64_t peer_hi, uint64_t peer_lo) noexcept:
    """In one /16 or /48, as the public addresses of one organisation are."""
    return (hi ^ peer_hi) >> 16 == 0 if hi else not peer_hi and (lo ^ peer_lo) >> 16 == 0
