# A count over a sliding span of time, in two buckets: the current span, and the one before it, which fades.
# Counting starts with the first event, so a burst shorter than the span is counted exactly.

cimport cython
from libc.stdint cimport int32_t, int64_t

cdef struct Window:
    int64_t start
    int32_t current
    int32_t previous

cdef inline void add(Window* window, int64_t span, int64_t now, int32_t count) noexcept:
    if now - window.start >= 2 * span:
        window.start, window.current, window.previous = now, 0, 0
    elif now - window.start >= span:
        window.start += span
        window.previous, window.current = window.current, 0
    window.current += count

cdef inline void retract(Window* window, int64_t span, int64_t then, int32_t count) noexcept:
    """Take back what was added at time `then`, if it still counts. A time of 0 means never."""
    if not then:
        return
    if then >= window.start:
        window.current = max(0, window.current - count)
    elif then >= window.start - span:
        window.previous = max(0, window.previous - count)

cdef inline void renew(Window* window, int64_t span, int64_t then, int64_t now) noexcept:
    """Count a thing once, however often it is seen: move it from `then` to `now`, or with 0 take it out."""
    retract(window, span, then, 1)
    if now:
        add(window, span, now, 1)

@cython.cdivision(True)
cdef inline double total(Window* window, int64_t span, int64_t now) noexcept:
    cdef double age = <double>(now - window.start) / span
    if age < 1:
        return window.current + window.previous * (1 - age)
    return window.current * (2 - age) if age < 2 else 0

cdef inline bint is_empty(Window* window, int64_t span, int64_t now) noexcept:
    return now - window.start >= 2 * span or not (window.current or window.previous)
