# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""HTTP and RTSP: requests, and the logins in their headers and forms."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.rimewatch.meter.app.login import attempt
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.span import Span, after, digest, find, first, starts, u8, until

State = cython.struct(credentials=uint32_t, path=uint32_t, awaits=uint8_t)

BASIC = cython.declare(cython.int, 1)  # the verdict on an Authorization header that shows its password
HIDDEN = cython.declare(cython.int, 2)  # ... or on one that does not
BODY = cython.declare(cython.int, 3)


@cython.cfunc
def is_request(data: Span) -> cython.bint:
    return starts(data, b"get /|post /|head /|put /|get http|post http|options |describe rtsp") != 0


@cython.cfunc
def form_password(data: Span) -> uint32_t:
    """The hash of a field named like `password` in a query, form or JSON object, or 0."""
    at: cython.Py_ssize_t = find(data, b'password=|passwd=|pass=|pwd=|password":')
    return digest(1, until(after(data, at), b"&,} \r\n")) if at >= 0 else 0


@cython.final
@cython.cclass
class Http(Parser):
    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.from_client and is_request(message.data)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        data: Span = first(message.data, 1024)
        if not message.from_client:
            if starts(data, b"http/1.|rtsp/1."):
                message.counts.path = state.path
                message.counts.status = 100 * (u8(data, 9) & 15) + 10 * (u8(data, 10) & 15) + (u8(data, 11) & 15)
                refused: cython.bint = starts(after(data, 9), b"401|403") != 0
                message.counts.accepted = state.awaits in (BASIC, HIDDEN) and not refused
                if state.awaits == HIDDEN and refused:
                    attempt(message, state.credentials)
                state.awaits = 0
            return 0
        password: uint32_t = 0
        if is_request(data):
            message.counts.requests = 1
            state.path = digest(0, until(data, b"?\r\n"))
            header: Span = after(data, find(data, b"\nauthorization: "))
            if header.size:
                state.awaits = BASIC if starts(header, b"basic") else HIDDEN
                state.credentials = digest(0, until(header, b"\r\n"))
                if state.awaits == BASIC:
                    attempt(message, state.credentials)
                return 0
            password = form_password(until(data, b"\n"))
            state.awaits = BODY if starts(data, b"post") else 0
            if state.awaits:
                data = after(data, find(data, b"\r\n\r\n"))
        if not password and state.awaits == BODY:
            password = form_password(data)
        if password:
            state.awaits = 0
            attempt(message, password)
        return 0
