from libc.stdint cimport uint64_t

cdef class Inside:
    cdef const uint64_t[::1] ranges
    cdef const uint64_t[::1] subnets

    cpdef bint is_listed(self, uint64_t hi, uint64_t lo) noexcept
    cpdef bint holds(self, uint64_t hi, uint64_t lo) noexcept
    cdef bint leaves(self, uint64_t hi, uint64_t lo, uint64_t peer_hi, uint64_t peer_lo, int ttl) noexcept
