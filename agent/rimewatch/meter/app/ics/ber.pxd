# ASN.1's basic encoding rules, in which MMS and GOOSE are written. A value that is cut short is as long as what is there.

from libc.stdint cimport uint32_t

from rimewatch.meter.core.span cimport Span, after, has, part, u8

cdef struct Element:
    int tag  # its first byte, or -1 if there is no element
    int number  # of the tag, which may take a second byte
    Span value
    Span rest  # what follows it

cdef inline Element element(Span data) noexcept:
    cdef bint is_long = u8(data, 0) & 31 == 31
    cdef Py_ssize_t start = 2 + is_long, size = u8(data, 1 + is_long), length_bytes = size - 128
    if length_bytes == 0:  # an indefinite length
        size = data.size
    elif length_bytes > 0:
        size, start = integer(part(data, start, length_bytes)) & 0xFFFFFF, start + length_bytes
    return Element(
        u8(data, 0) if has(data, 0, start) else -1,
        u8(data, 1) if is_long else u8(data, 0) & 31,
        part(data, start, size),
        after(data, start + size),
    )

cdef inline Element inner(Element outer) noexcept:
    return element(outer.value)

cdef inline Element next_element(Element before) noexcept:
    return element(before.rest)

cdef inline uint32_t integer(Span value) noexcept:
    cdef uint32_t total = 0
    cdef Py_ssize_t at
    for at in range(value.size):
        total = total << 8 | u8(value, at)
    return total
