# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""RDP. Past the TLS handshake a connection is one try, until it grows into a session."""

import cython
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.rimewatch.meter.app.login import accept_if_bulky, attempt
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.span import Span, be16, first, holds

State = cython.struct(volume=uint32_t)

TPKT = cython.declare(cython.int, 0x0300)


@cython.final
@cython.cclass
class Rdp(Parser):
    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        data: Span = first(message.data, 64)
        return be16(data, 0) == TPKT and (message.server_port == 3389 or holds(data, b"mstshash"))

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        if message.session.looks == 7:
            attempt(message, 0)
        accept_if_bulky(message, cython.address(state.volume))
        return 0
