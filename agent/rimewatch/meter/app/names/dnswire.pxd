# The message format that DNS, mDNS, LLMNR and NetBIOS name service share.

from libc.stdint cimport uint32_t

from rimewatch.meter.core.span cimport Span, be16, be32, has, lower, part, u8

cdef enum:
    HEADER_BYTES = 12
    MAX_LABELS = 128
    MAX_RECORDS = 32
    IS_RESPONSE = 0x8000
    TYPE_A = 1
    TYPE_AAAA = 28
    TYPE_OPT = 41

cdef struct Record:
    Py_ssize_t name  # where it starts
    Py_ssize_t end
    int kind  # 0 if the record is cut short
    bint flush  # mDNS: the sender alone owns the name
    uint32_t ttl
    Span value

cdef inline Py_ssize_t skip_name(Span data, Py_ssize_t at) noexcept:
    """Where the name at `at` ends; past the end of the data if it does not. Pointers need not be followed for that."""
    cdef int size
    for _ in range(MAX_LABELS):
        if not has(data, at, 1):
            break
        size = u8(data, at)
        if not size or size >= 0xC0:
            return at + 1 + (size != 0)
        at += 1 + size
    return data.size + 1

cdef inline Py_ssize_t follow(Span data, Py_ssize_t at) noexcept:
    """Where the label at `at` really is. A pointer must lead backwards, so there are no loops."""
    cdef Py_ssize_t target
    for _ in range(8):
        if u8(data, at) < 0xC0:
            return at
        target = be16(data, at) & 0x3FFF
        if target >= at:
            break
        at = target
    return data.size

cdef inline Span label_at(Span data, Py_ssize_t at) noexcept:
    at = follow(data, at)
    return part(data, at + 1, u8(data, at) if u8(data, at) < 64 and has(data, at + 1, u8(data, at)) else 0)

cdef inline Py_ssize_t next_label(Span data, Py_ssize_t at) noexcept:
    at = follow(data, at)
    return at + 1 + u8(data, at)

cdef inline uint32_t label_digest(Span label) noexcept:
    """A hash that ignores letter case."""
    cdef uint32_t total = 0
    cdef Py_ssize_t at
    for at in range(label.size):
        total = (total ^ lower(u8(label, at))) * 16777619U + 1
    return total

cdef inline Py_ssize_t skip_questions(Span data) noexcept:
    cdef Py_ssize_t at = HEADER_BYTES
    cdef int count = be16(data, 4)
    while count and at <= data.size:
        at = skip_name(data, at) + 4
        count -= 1
    return at

cdef inline Record record_at(Span data, Py_ssize_t at) noexcept:
    cdef Py_ssize_t fixed = skip_name(data, at)
    cdef int size = be16(data, fixed + 8)
    cdef int kind = be16(data, fixed) if has(data, fixed + 10, size) else 0
    return Record(at, fixed + 10 + size, kind, u8(data, fixed + 2) >> 7, be32(data, fixed + 4), part(data, fixed + 10, size))

cdef inline bint is_address(Record record) noexcept:
    return (record.kind == TYPE_A and record.value.size == 4) or (record.kind == TYPE_AAAA and record.value.size == 16)

cdef inline bint is_harmless(Record record) noexcept:
    """Addresses, names and EDNS's common options. Text records carry tokens, and TSIG a keyed hash."""
    cdef Py_ssize_t at = 0
    if record.kind != TYPE_OPT:
        return is_address(record) or record.kind in (2, 5, 6, 12, 15, 32, 33, 47)  # NS CNAME SOA PTR MX NB SRV NSEC
    while be16(record.value, at) in (4, 8, 10, 12):  # owner, client subnet, cookie, padding
        at += 4 + be16(record.value, at + 2)
    return at == record.value.size

cdef inline Py_ssize_t harmless_records(Span data) noexcept:
    """How many bytes evidence may keep of what has the form of a message: up to the value of the first doubtful record."""
    cdef Py_ssize_t end, at = HEADER_BYTES, kept = 0
    cdef Record record
    if u8(data, 4) or u8(data, 6) or u8(data, 8) or u8(data, 10):  # counts that no message has, and any text does
        return 0
    for _ in range(u8(data, 5)):
        end = skip_name(data, at) + 4
        if end > data.size or be16(data, end - 2) & 0x7FFF not in (1, 3, 255):  # the classes IN, CH and ANY
            return kept
        kept = at = end
    for _ in range(u8(data, 7) + u8(data, 9) + u8(data, 11)):
        record = record_at(data, at)
        end = record.end - record.value.size
        if not record.kind or (record.kind != TYPE_OPT and be16(data, end - 8) & 0x7FFF != 1):
            return kept
        if not is_harmless(record):
            return end
        kept = at = record.end
    return kept
