# What evidence may keep of a controller's memory.

from rimewatch.meter.core.span cimport Span, u8

cdef enum:
    TEXT_BYTES = 6  # printable characters in a row, which numbers seldom are

cdef inline Py_ssize_t numbers(Span values) noexcept:
    """How many bytes come before the first text. A memory area can hold anything, and text may be a password."""
    cdef Py_ssize_t at, run = 0
    for at in range(values.size):
        run = run + 1 if 32 <= u8(values, at) < 127 else 0
        if run == TEXT_BYTES:
            return at + 1 - run
    return values.size
