# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""MQTT: requests, and the verdict on a CONNECT."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.rimewatch.meter.app.login import refuse, shown
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, digest, first, holds, u8

State = cython.struct(credentials=uint32_t, connected=uint8_t)

CONNECT = cython.declare(cython.int, 1)
CONNACK = cython.declare(cython.int, 2)
PUBLISH = cython.declare(cython.int, 3)
SUBSCRIBE = cython.declare(cython.int, 8)
WILL_FLAG = cython.declare(cython.int, 0x04)
PASSWORD_FLAG = cython.declare(cython.int, 0x40)
USER_FLAG = cython.declare(cython.int, 0x80)


@cython.cfunc
def count_requests(message: cython.pointer[Message]) -> cython.int:
    """Those in a segment, scaled up if it was captured short."""
    data: Span = message.data
    at: cython.Py_ssize_t = 0
    count: cython.Py_ssize_t = 0
    while at + 2 < data.size and u8(data, at) >> 4 in (CONNECT, PUBLISH, SUBSCRIBE):
        count += 1
        size: cython.int = u8(data, at + 1)
        at += 2 + size if size < 128 else 3 + (size & 127) + (u8(data, at + 2) << 7)
    return max(count, count * message.length // at) if count and at + 2 >= data.size else count


@cython.cfunc
@cython.exceptval(check=False)
def after_varint(data: Span) -> Span:
    while u8(data, 0) & 128:
        data = after(data, 1)
    return after(data, 1)


@cython.cfunc
@cython.exceptval(check=False)
def after_properties(data: Span) -> Span:
    size: cython.int = u8(data, 0)
    return after(after_varint(data), size if size < 128 else (size & 127) + (u8(data, 1) << 7))


@cython.cfunc
@cython.exceptval(check=False)
def after_string(data: Span) -> Span:
    return after(data, 2 + be16(data, 0))


@cython.cfunc
def credentials_in(connect: Span) -> uint32_t:
    """The user and password come last, after a client identifier and a will that may change at each attempt."""
    header: Span = after_string(after_varint(after(connect, 1)))
    has_properties: cython.bint = u8(header, 0) == 5
    rest: Span = after(header, 4)
    rest = after_string(after_properties(rest) if has_properties else rest)
    if u8(header, 1) & WILL_FLAG:
        rest = after_string(after_string(after_properties(rest) if has_properties else rest))
    end: Span = after_string(rest) if u8(header, 1) & USER_FLAG else rest
    end = after_string(end) if u8(header, 1) & PASSWORD_FLAG else end
    return shown(0, digest(0, first(rest, rest.size - end.size)))


@cython.final
@cython.cclass
class Mqtt(Parser):
    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        connects: cython.bint = u8(message.data, 0) == CONNECT << 4
        return message.server_port == 1883 or (connects and holds(first(message.data, 64), b"\x04mqtt|\x06mqisdp"))

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        data: Span = message.data
        if message.from_client:
            message.counts.requests = count_requests(message)
        if state.connected:
            return 0
        if message.from_client and u8(data, 0) == CONNECT << 4:
            state.credentials = credentials_in(data)
        elif not message.from_client and u8(data, 0) == CONNACK << 4:
            if u8(data, 3) in (4, 5, 0x86, 0x87):  # bad credentials and not authorised, in versions 3 and 5
                refuse(message, state.credentials, False)
            else:
                message.counts.accepted = state.connected = True
                message.counts.credentials = state.credentials
        else:
            state.connected = True
        return 0
