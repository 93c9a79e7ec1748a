from libc.stdint cimport uint64_t

cdef extern from *:
    ctypedef unsigned long long uint128_t "__uint128_t"
    int lowest_bit "__builtin_ctzll" (unsigned long long) noexcept
    void prefetch "__builtin_prefetch" (const void*) noexcept

cdef inline uint64_t fold(uint64_t a, uint64_t b) noexcept:
    """Both halves of the product, in which every bit of either word has a say."""
    cdef uint128_t product = <uint128_t>a * b
    return <uint64_t>product ^ <uint64_t>(product >> 64)

cdef inline void fetch(const void* start, size_t size) noexcept:
    """Start to fetch so many bytes from memory."""
    cdef size_t line
    for line in range(0, size, 64):
        prefetch(<const char*>start + line)
