# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""VNC (RFB): the SecurityResult that follows the client's answer to a challenge."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.rimewatch.meter.app.logins.login import accept, accept_if_bulky, refuse
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.span import be32, first, has, holds, starts

State = cython.struct(volume=uint32_t, answered=uint8_t)

ANSWER_BYTES = cython.declare(cython.int, 16)
GREETINGS = cython.declare(cython.int, 3)  # both versions, and the security types or a refusal
OK = cython.declare(uint32_t, 0)
FAILED = cython.declare(uint32_t, 1)


@cython.final
@cython.cclass
class Vnc(Parser):
    opens_with = {0: b"r"}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return starts(message.data, b"rfb 00") != 0

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        if message.from_client:
            state.answered = message.length == ANSWER_BYTES
        elif state.answered and has(message.data, 0, 4):
            if be32(message.data, 0) == FAILED:
                refuse(message, 0, False)
            elif be32(message.data, 0) == OK:
                accept(message)
        elif message.session.looks <= GREETINGS and holds(first(message.data, 64), b"too many "):
            refuse(message, 0, False)  # the server has locked this client out for its failures
        accept_if_bulky(message, cython.address(state.volume))
        return 0
