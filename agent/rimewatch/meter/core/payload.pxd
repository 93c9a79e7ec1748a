# Bounds-checked reading of the payloads that events.py and names.py look into.

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t

@cython.boundscheck(True)
@cython.wraparound(False)
cdef inline uint64_t number(const uint8_t[::1] data, int64_t at, int size) except? 0:
    """A big-endian integer of up to eight bytes."""
    cdef uint64_t value = 0
    cdef int i
    for i in range(size):
        value = value << 8 | data[at + i]
    return value

@cython.boundscheck(True)
@cython.wraparound(False)
cdef inline int64_t dhcp_option(const uint8_t[::1] data, int64_t start, int64_t end, uint8_t code) except -1:
    """Where a whole option's length byte is in the DHCP message, or 0."""
    cdef int64_t at = start + 240
    if at > end or number(data, at - 4, 4) != 0x63825363:
        return 0
    while at + 2 <= end and data[at] != 255:
        if not data[at]:
            at += 1
        elif at + 2 + data[at + 1] > end:
            break
        elif data[at] == code:
            return at + 1
        else:
            at += 2 + data[at + 1]
    return 0

cdef inline str dotted(uint64_t address):
    """An IPv4 address as text, several times faster than `ipaddress` gives it."""
    cdef char[16] text
    cdef int size = 0, shift, octet
    for shift in range(24, -8, -8):
        octet = address >> shift & 255
        if octet >= 100:
            text[size] = 48 + octet // 100
            size += 1
        if octet >= 10:
            text[size] = 48 + octet // 10 % 10
            size += 1
        text[size], text[size + 1] = 48 + octet % 10, 46
        size += 2
    return text[: size - 1].decode("ascii")
