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
ALPN = cython.declare(cython.int, 16)


@cython.cfunc
@cython.exceptval(check=False)
def as_name(host: Span) -> Span:
    """Without its port, or nothing if it is an address. An IPv6 one has a colon before any dot."""
    host = until(host, b":")
    return first(host, host.size if holds(host, b".") and u8(host, host.size - 1) > ord("9") else 0)


@cython.cfunc
@cython.exceptval(check=False)
def find_extension(data: Span, kind: cython.int, value: cython.pointer[Span]) -> cython.bint:
    """Set `value` if a TLS hello has the extension. False if the hello is cut off before that is settled."""
    end: cython.Py_ssize_t = 9 + be16(data, 7)
    at: cython.Py_ssize_t = SESSION_ID + 1 + u8(data, SESSION_ID)
    at += 2 + be16(data, at)  # cipher suites
    if u8(data, 5) != CLIENT_HELLO or not has(data, at, 1):
        return False
    at += 1 + u8(data, at) + 2  # compression methods, and the length of the extensions
    while at < end:
        if not has(data, at, 4):
            return False
        if be16(data, at) == kind:
            value[0] = part(data, at + 4, be16(data, at + 2))
            return has(data, at + 4, be16(data, at + 2))
        at += 4 + be16(data, at + 2)
    return True


@cython.cfunc
@cython.exceptval(check=False)
def host_in_hello(data: Span, host: cython.pointer[Span]) -> cython.bint:
    is_settled: cython.bint = find_extension(data, SERVER_NAME, host)
    host[0] = part(host[0], 5, be16(host[0], 3))
    return is_settled


def offers_protocols(hello: Span) -> cython.bint:
    """Whether a TLS hello has ALPN, as those of browsers and of most libraries do, or is too short to tell."""
    offer: Span = first(hello, 0)
    return not find_extension(hello, ALPN, cython.address(offer)) or offer.size != 0


@cython.cfunc
@cython.exceptval(check=False)
def host_in_request(data: Span, host: cython.pointer[Span]) -> cython.bint:
    """The same for the Host header."""
    data = first(data, 1024)
    at: cython.Py_ssize_t = find(data, b"\nhost:")
    if at < 0:
        return holds(data, b"\r\n\r\n")
    at += u8(data, at) == ord(" ")
    host[0] = until(after(data, at), b"\r\n")
    return at + host.size < data.size


def is_request(data: Span) -> cython.bint:
    return starts(data, b"get |post |head |put |connect ") != 0


def server_name(data: Span) -> Span:
    """The host name that a TLS hello or an HTTP request asks for, or nothing."""
    host: Span = first(data, 0)
    if be16(data, 0) == HANDSHAKE:
        return as_name(host) if host_in_hello(data, cython.address(host)) else first(data, 0)
    return as_name(host) if is_request(data) and host_in_request(data, cython.address(host)) else first(data, 0)


def greeting_of(data: Span) -> cython.int:
    host: Span = first(data, 0)
    if not data.size:
        return NAMES_SERVER
    if be16(data, 0) == HANDSHAKE:
        return BARE_TLS if host_in_hello(data, cython.address(host)) and not as_name(host).size else NAMES_SERVER
    if not is_request(data):
        return OTHER
    if not host_in_request(data, cython.address(host)) or as_name(host).size:
        return NAMES_SERVER
    return BARE_REPORT if starts(data, b"post|put") or holds(until(first(data, 1024), b"\r\n"), b"?") else BARE_HTTP
