# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Telnet: the password prompt, and what follows the answer."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.rimewatch.meter.app.logins.login import accept, attempt, refuse, shown
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.span import Span, after, digest, first, holds, u8, until

State = cython.struct(credentials=uint32_t, sent=uint32_t, stage=uint8_t)

IAC = cython.declare(cython.int, 0xFF)
TYPING = cython.declare(cython.int, 1)  # the password
SENT = cython.declare(cython.int, 2)


@cython.final
@cython.cclass
class Telnet(Parser):
    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        data: Span = first(message.data, 64)
        if message.server_port in (23, 2323) or (u8(data, 0) == IAC and 0xFB <= u8(data, 1) <= 0xFE):  # WILL to DON'T
            return True
        return not message.from_client and holds(data, b"login: ")

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        data: Span = first(message.data, 256)
        if message.from_client:
            line: Span = until(data, b"\r\n")
            if u8(data, 0) != IAC and u8(data, 0):
                state.credentials = digest(state.credentials, line)
            if state.stage == TYPING and line.size < data.size:
                state.stage, state.sent, state.credentials = SENT, shown(0, state.credentials), 0
                attempt(message, state.sent)
        elif state.stage == SENT and not holds(data, b"incorrect|invalid|fail|denied|wrong|password:"):
            if holds(data, b"last login|welcome") or holds(after(data, data.size - 2), b"$|#|>|%"):
                accept(message)
        else:
            if state.stage == SENT:
                refuse(message, state.sent, True)
            state.stage = TYPING if state.stage == TYPING or holds(data, b"password") else 0
        return 0
