# The only ways in which the file walkers and the decoder read hostile bytes.
#
# Each reader indexes the memoryview at the first and the last byte that it wants, so an overrun is an IndexError.
# It then loads the bytes between them at once, which is faster than checking them one by one.

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef extern from *:
    """
    #if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
    #error "Rimewatch needs a little-endian CPU"
    #endif
    /* Left to itself, gcc finds the readers' error paths too long to inline. */
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    """
    uint16_t __builtin_bswap16(uint16_t) noexcept
    uint32_t __builtin_bswap32(uint32_t) noexcept
    uint64_t __builtin_bswap64(uint64_t) noexcept

cdef class Octets:
    cdef const uint8_t[::1] data

cdef inline int64_t u8(Octets o, Py_ssize_t at) except -1:
    return o.data[at]

cdef inline int64_t le16(Octets o, Py_ssize_t at) except -1:
    cdef uint16_t value
    u8(o, at + 1)
    memcpy(&value, &o.data[at], 2)
    return value

cdef inline int64_t le32(Octets o, Py_ssize_t at) except -1:
    cdef uint32_t value
    u8(o, at + 3)
    memcpy(&value, &o.data[at], 4)
    return value

cdef inline uint64_t le64(Octets o, Py_ssize_t at) except? 0xBAD:
    cdef uint64_t value
    u8(o, at + 7)
    memcpy(&value, &o.data[at], 8)
    return value

cdef inline int64_t be16(Octets o, Py_ssize_t at) except -1:
    return __builtin_bswap16(le16(o, at))

cdef inline int64_t be32(Octets o, Py_ssize_t at) except -1:
    return __builtin_bswap32(le32(o, at))

cdef inline int64_t be48(Octets o, Py_ssize_t at) except -1:
    return be16(o, at) << 32 | be32(o, at + 2)

cdef inline uint64_t be64(Octets o, Py_ssize_t at) except? 0xBAD:
    return __builtin_bswap64(le64(o, at))
