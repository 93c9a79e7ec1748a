# What evidence may keep of a controller's memory.

from rimewatch.meter.core.span cimport Span, u8

cdef enum:
    TEXT_BYTES = 6  # printable characters in a row, which numbers seldom are

cdef inline Py_ssize_t numbers(Span values) noexcept:
    """How many bytes come before the first text. A memory area can hold anything, and text may be a password."""
    cdef Py_ssize_t at, run = 0
    cdef Py_ssize_t[2] wide_runs = [0, 0]  # of characters with a zero after each, at even and at odd places
    cdef bint is_printable
    for at in range(values.size):
        is_printable = 32 <= u8(values, at) < 127
        run = run + 1 if is_printable else 0
        wide_runs[at & 1] = wide_runs[at & 1] + 1 if is_printable and not u8(values, at + 1) else 0
        if run == TEXT_BYTES:
            return at + 1 - run
        if wide_runs[at & 1] == TEXT_BYTES:
            return at + 2 - 2 * TEXT_BYTES
    return values.size
