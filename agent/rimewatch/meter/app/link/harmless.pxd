# How many bytes evidence may keep of the messages that set up a link: up to the first option that is not listed here.
# The others hold boot URLs, vendors' settings and keys.

from rimewatch.meter.core.span cimport Span, be16, be32, has, lower, u8

cdef inline bint is_padded_name(Span data, Py_ssize_t at, Py_ssize_t end) noexcept:
    """Whether the field holds nothing but a host's name, or none, and zeros."""
    while at < end and (c'a' <= lower(u8(data, at)) <= c'z' or c'0' <= u8(data, at) <= c'9' or u8(data, at) in b"-."):
        at += 1
    return is_blank(data, at, end)

cdef inline bint is_blank(Span data, Py_ssize_t at, Py_ssize_t end) noexcept:
    while at < end and not u8(data, at):
        at += 1
    return at >= end

cdef inline Py_ssize_t harmless_dhcp(Span data) noexcept:
    cdef Py_ssize_t at = 240
    if u8(data, 0) not in (1, 2) or be16(data, 1) != 0x0106 or be32(data, 236) != 0x63825363U:
        return 0
    if not is_padded_name(data, 44, 108) or not is_blank(data, 108, 236):  # the boot server, and the file or URL
        return 44
    while at < data.size:
        if u8(data, at) in (0, 255):
            at += 1
        # Addresses, routes, times, names, and what the client is and asks for.
        elif u8(data, at) in (1, 2, 3, 6, 12, 15, 26, 28, 33, 42, 44, 46, 50, 51, 53, 54, 55, 57, 58, 59, 60, 61, 81):
            at += 2 + u8(data, at + 1)
        elif u8(data, at) in (108, 116, 118, 119, 121, 145, 249):
            at += 2 + u8(data, at + 1)
        else:
            break
        if u8(data, at) == 255:
            return data.size if is_blank(data, at + 1, data.size) else at + 1
    return at

cdef inline Py_ssize_t harmless_dhcp6(Span data) noexcept:
    cdef Py_ssize_t at = 4
    if not 1 <= u8(data, 0) <= 11:
        return 0
    # Identifiers, leases, what is asked for, times, the vendor's class, resolvers and names.
    while be16(data, at) in (1, 2, 3, 4, 6, 7, 8, 13, 14, 16, 20, 23, 24, 25, 32, 39, 82):
        at += 4 + be16(data, at + 2)
    return at if at > 4 else 0

cdef inline Py_ssize_t harmless_ndp(Span data, Py_ssize_t at) noexcept:
    """The options begin `at` there. Listed are MACs, prefixes, the MTU, a nonce, routes, resolvers and domains."""
    while u8(data, at) in (1, 2, 3, 5, 7, 14, 24, 25, 31) and u8(data, at + 1):
        at += 8 * u8(data, at + 1)
    return at

cdef inline Py_ssize_t harmless_lldp(Span data) noexcept:
    """The standard's own fields, and those of IEEE 802.1, IEEE 802.3, LLDP-MED and PROFINET."""
    cdef Py_ssize_t at = 0
    cdef int kind
    while has(data, at, 2):
        kind = u8(data, at) >> 1
        if not kind:
            return at + 2
        if kind > 8 and (kind != 127 or be32(data, at + 2) >> 8 not in (0x0080C2, 0x00120F, 0x0012BB, 0x000ECF)):
            break
        at += 2 + (be16(data, at) & 511)
    return at
