# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""RDP. It is encrypted, so a connection is one try, which has succeeded if the two sides go on taking turns."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.rimewatch.meter.app.logins.login import accept, accept_if_bulky, doubt
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.span import Span, be16, first, holds

State = cython.struct(volume=uint32_t, turns=uint8_t, client_spoke_last=uint8_t)

TPKT = cython.declare(cython.int, 0x0300)
LOGIN_TURN = cython.declare(cython.int, 4)  # the client's, after the negotiation and the TLS handshake
SESSION_TURN = cython.declare(cython.int, 8)  # CredSSP has refused by then, and a session's set-up takes more


@cython.final
@cython.cclass
class Rdp(Parser):
    opens_with = {0: b"\3", 1: b"\0"}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        data: Span = first(message.data, 64)
        return be16(data, 0) == TPKT and (message.server_port == 3389 or holds(data, b"mstshash"))

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        if message.from_client and not state.client_spoke_last:
            state.turns += 1
            if state.turns == LOGIN_TURN:
                doubt(message)
            elif state.turns == SESSION_TURN:
                accept(message)
        state.client_spoke_last = message.from_client
        accept_if_bulky(message, cython.address(state.volume))
        return 0

    @cython.cfunc
    def infer(self, message: cython.pointer[Message]) -> cython.int:
        return self.parse(message)
