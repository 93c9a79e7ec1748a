# A PCCC message: a command, a status, a transaction number, and for most commands a function and its arguments.

from rimewatch.meter.core.span cimport Span, has, u8

cdef enum:  # added to the function of the commands 0x0F, 7 and 6, to any other command, and to a mode that is known
    PCCC = 0x400
    PCCC_PLC2 = 0x500
    PCCC_DIAGNOSTIC = 0x600
    PCCC_BASIC = 0x700
    PCCC_STOP = 0x7F0
    PCCC_RUN = 0x7F1

cdef enum:
    ROUTE_BYTES = 8  # before a message to or from DH+: the link and node of its destination, and of its source

cdef inline int pccc_code(Span pccc) noexcept:
    cdef int command = u8(pccc, 0), function = u8(pccc, 4), mode = u8(pccc, 5)
    if command != 0x0F:
        return PCCC_PLC2 + function if command == 7 else PCCC_DIAGNOSTIC + function if command == 6 else PCCC_BASIC + (command & 63)
    if function == 0x80 and mode in (1, 6):
        return PCCC_STOP if mode == 1 else PCCC_RUN
    if function == 0x3A and has(pccc, 5, 1) and mode & 3 in (0, 2):
        return PCCC_RUN if mode & 3 else PCCC_STOP
    return PCCC + function

cdef inline bint is_pccc_reply(Span pccc) noexcept:
    return u8(pccc, 0) & 0xF0 == 0x40

cdef inline bint is_pccc_refusal(Span pccc) noexcept:
    return is_pccc_reply(pccc) and u8(pccc, 1) != 0

cdef inline bint is_routed_pccc(Span data) noexcept:
    """No CIP message begins so: a request has a path, and a reply the high bit of its first byte."""
    if u8(data, 0) >= 128 or u8(data, 1) or u8(data, 3) or u8(data, 5) or u8(data, 7):
        return False
    return has(data, ROUTE_BYTES, 4) and u8(data, ROUTE_BYTES) & ~0x40 <= 0x0F

cdef inline Py_ssize_t harmless_pccc(Span pccc) noexcept:
    """Up to the function and a mode. A MicroLogix keeps its password as digits in the files that are read."""
    return 4 if is_pccc_reply(pccc) else 6
