# Which things a count is made of, in 128 bits. A table forgets, and counts what it forgot anew when that comes back.
# The sketch lives as long as the count, and so bounds it.

from libc.math cimport INFINITY, floor, log
from libc.stdint cimport uint64_t

cdef extern from *:
    int __builtin_popcountll(unsigned long long) noexcept

cdef struct Sketch:
    uint64_t words[2]

cdef inline int ones(uint64_t word) noexcept:
    return __builtin_popcountll(word)

cdef inline bint mark(Sketch* sketch, uint64_t thing, bint present) noexcept:
    """Put a thing in or take it out, and say whether that changed anything."""
    cdef unsigned int place = ((thing ^ thing >> 32) * 0x9E3779B97F4A7C15ULL) >> 57
    cdef bint changes = <int>(sketch.words[place >> 6] >> (place & 63) & 1) != present
    sketch.words[place >> 6] ^= <uint64_t>changes << (place & 63)
    return changes

cdef inline void clear(Sketch* sketch) noexcept:
    sketch.words[0] = sketch.words[1] = 0

cdef inline double most(Sketch* sketch) noexcept:
    """The most things that it can be holding: linear counting, and a quarter more for its error."""
    cdef int empty = 128 - ones(sketch.words[0]) - ones(sketch.words[1])
    return floor(1.25 * -128 * log(empty / 128.0)) if empty >= 8 else INFINITY
