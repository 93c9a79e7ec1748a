# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False
"""Whether a client's first bytes name the server that it wants, as nearly every honest web client's do."""

import cython
from cython.cimports.rimewatch.meter.app.web.greeting import BARE_HTTP, BARE_REPORT, BARE_TLS, NAMES_SERVER, OTHER
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    be16,
    find,
    first,
    has,
    holds,
    part,
    starts,
    u8,
    until,
)

HANDSHAKE = cython.declare(cython.int, 0x1603)  # a TLS record's type and major version
CLIENT_HELLO = cython.declare(cython.int, 1)
SESSION_ID = cython.declare(cython.int, 43)  # where its length stands, after two headers, the version and the random
SERVER_NAME = cython.declare(cython.int, 0)


@cython.cfunc
@cython.exceptval(check=False)
def is_name(host: Span) -> cython.bint:
    """Not an address. An IPv6 one has a colon before any dot."""
    host = until(host, b":\r\n")
    return holds(host, b".") and u8(host, host.size - 1) > ord("9")


@cython.cfunc
@cython.exceptval(check=False)
def hello_names_server(data: Span) -> cython.bint:
    end: cython.Py_ssize_t = 9 + be16(data, 7)
    at: cython.Py_ssize_t = SESSION_ID + 1 + u8(data, SESSION_ID)
    at += 2 + be16(data, at)  # cipher suites
    if u8(data, 5) != CLIENT_HELLO or not has(data, at, 1):
        return True
    at += 1 + u8(data, at) + 2  # compression methods, and the length of the extensions
    while at < end:
        if not has(data, at, 4):
            return True
        if be16(data, at) == SERVER_NAME:
            return not has(data, at + 4, be16(data, at + 2)) or is_name(part(data, at + 9, be16(data, at + 7)))
        at += 4 + be16(data, at + 2)
    return False


def greeting_of(data: Span) -> cython.int:
    if not data.size:
        return NAMES_SERVER
    if be16(data, 0) == HANDSHAKE:
        return NAMES_SERVER if hello_names_server(data) else BARE_TLS
    if not starts(data, b"get |post |head |put |connect "):
        return OTHER
    data = first(data, 1024)
    bare: cython.int = BARE_REPORT if starts(data, b"post|put") or holds(until(data, b"\r\n"), b"?") else BARE_HTTP
    host: cython.Py_ssize_t = find(data, b"\nhost:")
    if host < 0:
        return bare if holds(data, b"\r\n\r\n") else NAMES_SERVER
    line: Span = until(after(data, host), b"\r\n")
    return NAMES_SERVER if host + line.size == data.size or is_name(line) else bare
