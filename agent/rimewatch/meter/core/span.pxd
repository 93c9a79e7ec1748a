# Raw bytes of a message, and the only ways in which a parser reads them. A number that lies past the end reads as 0.
#
# `words` is one word in lower case, or several with `|` between them. Letters match in either case.

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memchr, strchr, strlen

ctypedef const char* Words

cdef enum:
    STRETCH = 256

cdef struct Span:
    const uint8_t* bytes
    Py_ssize_t size

cdef inline bint has(Span span, Py_ssize_t at, Py_ssize_t size) noexcept:
    return at >= 0 and size >= 0 and at <= span.size - size

cdef inline Span after(Span span, Py_ssize_t count) noexcept:
    """All but the first `count` bytes. After a count that is negative, as a failed `find` gives, there is nothing."""
    if not 0 <= count <= span.size:
        count = span.size
    return Span(span.bytes + count, span.size - count)

cdef inline Span first(Span span, Py_ssize_t count) noexcept:
    return Span(span.bytes, max(0, min(count, span.size)))

cdef inline Span part(Span span, Py_ssize_t at, Py_ssize_t size) noexcept:
    return first(after(span, at), size)

cdef inline int u8(Span span, Py_ssize_t at) noexcept:
    return span.bytes[at] if has(span, at, 1) else 0

cdef inline int be16(Span span, Py_ssize_t at) noexcept:
    return span.bytes[at] << 8 | span.bytes[at + 1] if has(span, at, 2) else 0

cdef inline int le16(Span span, Py_ssize_t at) noexcept:
    return span.bytes[at + 1] << 8 | span.bytes[at] if has(span, at, 2) else 0

cdef inline uint32_t be32(Span span, Py_ssize_t at) noexcept:
    return <uint32_t>be16(span, at) << 16 | be16(span, at + 2) if has(span, at, 4) else 0

cdef inline uint32_t le32(Span span, Py_ssize_t at) noexcept:
    return <uint32_t>le16(span, at + 2) << 16 | le16(span, at) if has(span, at, 4) else 0

cdef inline uint64_t be48(Span span, Py_ssize_t at) noexcept:
    return <uint64_t>be16(span, at) << 32 | be32(span, at + 2) if has(span, at, 6) else 0

cdef inline uint64_t be64(Span span, Py_ssize_t at) noexcept:
    return <uint64_t>be32(span, at) << 32 | be32(span, at + 4) if has(span, at, 8) else 0

cdef inline int lower(int letter) noexcept:
    return letter + 32 if 65 <= letter <= 90 else letter

cdef inline Py_ssize_t matched(Span span, Words word) noexcept:
    """The length of the first word, if the bytes begin with it."""
    cdef Py_ssize_t i = 0
    while word[i] and word[i] != c'|':
        if i == span.size or <uint8_t>word[i] != lower(span.bytes[i]):
            return 0
        i += 1
    return i

cdef inline Py_ssize_t starts(Span span, Words words) noexcept:
    """The length of the first of the words that the bytes begin with, or 0."""
    if not strchr(words, c'|'):  # the compiler answers this for a literal
        return matched(span, words)
    cdef Py_ssize_t size
    cdef int initial = lower(u8(span, 0))
    cdef Words word = strchr(words, initial) if initial else NULL
    while word:
        if word == words or word[-1] == c'|':
            size = matched(span, word)
            if size:
                return size
        word = strchr(word + 1, initial)
    return 0

cdef inline Py_ssize_t index_of(Span span, Py_ssize_t at, int byte) noexcept:
    """The place of the first such byte from `at` on, or else the span's size."""
    cdef const uint8_t* found = <const uint8_t*>memchr(span.bytes + at, byte, span.size - at) if at < span.size else NULL
    return found - span.bytes if found else span.size

cdef inline Py_ssize_t find(Span span, Words words) noexcept:
    """Where the earliest of the words ends, or -1."""
    cdef Py_ssize_t at = 0, size
    if not strchr(words, c'|') and not c'a' <= words[0] <= c'z':
        while True:
            at = index_of(span, at, <uint8_t>words[0])
            if at == span.size:
                return -1
            size = matched(after(span, at), words)
            if size:
                return at + size
            at += 1
    cdef uint32_t firsts = 0, seconds = 0  # most places are passed over by the low bits of their first two bytes
    cdef Words word = words
    while word:
        firsts |= 1U << (word[0] & 31)
        seconds |= 1U << (word[1] & 31) if word[1] and word[1] != c'|' else ~0U
        word = strchr(word, c'|')
        word += word != NULL
    for at in range(span.size):
        if firsts >> (span.bytes[at] & 31) & seconds >> (span.bytes[at + (at + 1 < span.size)] & 31) & 1:
            size = starts(Span(span.bytes + at, span.size - at), words)
            if size:
                return at + size
    return -1

cdef inline bint holds(Span span, Words words) noexcept:
    return find(span, words) >= 0

cdef inline Span until(Span span, const char* stops) noexcept:
    """The bytes before the first that is one of `stops`."""
    cdef Py_ssize_t at = 0, end, i
    while at < span.size:  # a stretch at a time, or a stop that is absent would cost the whole span at each call
        end = min(at + STRETCH, span.size)
        for i in range(<Py_ssize_t>strlen(stops)):
            end = index_of(first(span, end), at, <uint8_t>stops[i])
        if end < at + STRETCH:
            return first(span, end)
        at = end
    return span

cdef inline uint32_t digest(uint32_t total, Span span) noexcept:
    """Add the bytes to a running hash."""
    cdef Py_ssize_t at
    for at in range(span.size):
        total = (total ^ span.bytes[at]) * 16777619U + 1
    return total

cdef inline bytes copy(Span span):
    return (<const char*>span.bytes)[:span.size]

cdef inline str label(Span span):
    """Up to 63 bytes of a name from outside, in lower case, with `_` for all but letters, digits and hyphens."""
    cdef char[64] text
    cdef Py_ssize_t at, size = min(span.size, 63)
    cdef int letter
    for at in range(size):
        letter = lower(span.bytes[at])
        text[at] = letter if 97 <= letter <= 122 or 48 <= letter <= 57 or letter == 45 else 95
    return text[:size].decode("ascii")
