# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""SSH. All that matters is encrypted, so a login is followed by sizes."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint16_t, uint32_t
from cython.cimports.rimewatch.meter.app.logins.login import accept, doubt
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.span import starts

State = cython.struct(volume=uint32_t, service_accept=uint16_t, client_spoke_last=uint8_t)

BLOCK_BYTES = cython.declare(cython.uint, 8)
KEY_EXCHANGE_BYTES = cython.declare(cython.uint, 400)  # the least that a server sends before it encrypts


@cython.final
@cython.cclass
class Ssh(Parser):
    opens_with = {0: b"s"}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return starts(message.data, b"ssh-") or (message.server_port == 22 and not message.data.size)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        if not message.from_client:
            return self.infer(message)
        state = cython.cast(cython.pointer[State], message.state)
        state.client_spoke_last = True
        return 0

    @cython.cfunc
    def infer(self, message: cython.pointer[Message]) -> cython.int:
        """After the key exchange the server's first short reply accepts the login service.

        Success is at least one block of padding shorter than that under every cipher, and a refusal never is.
        """
        state = cython.cast(cython.pointer[State], message.state)
        length: uint32_t = message.length
        reply: cython.bint = state.client_spoke_last
        state.client_spoke_last = False
        state.volume += length
        if not state.service_accept:
            if reply and 20 < length <= 100 and state.volume > KEY_EXCHANGE_BYTES:
                state.service_accept, state.volume, message.session.looks = length, 0, 0
        elif (
            length + BLOCK_BYTES <= state.service_accept
            or (length >= 400 and state.volume > length)
            or message.session.looks > 64
        ):
            accept(message)
        elif reply and message.session.looks <= 16:
            doubt(message)
        return 0
