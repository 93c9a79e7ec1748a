# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""MySQL and MariaDB: the server's verdict on a login."""

import cython
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.rimewatch.meter.app.logins.login import accept, accept_if_bulky, refuse
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, has, le16, u8

State = cython.struct(volume=uint32_t)

PROTOCOL_VERSION = cython.declare(cython.int, 10)
ERR_PACKET = cython.declare(cython.int, 0xFF)
ER_ACCESS_DENIED_ERROR = cython.declare(cython.int, 1045)


@cython.final
@cython.cclass
class Mysql(Parser):
    opens_with = {2: b"\0", 4: b"\x0a"}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return not message.from_client and be16(message.data, 2) == 0 and u8(message.data, 4) == PROTOCOL_VERSION

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        body: Span = after(message.data, 4)
        if not message.from_client:
            if u8(body, 0) == ERR_PACKET and le16(body, 1) == ER_ACCESS_DENIED_ERROR:
                refuse(message, 0, False)
            elif has(body, 0, 3) and u8(body, 0) == 0 and le16(body, 1) == 0:  # an OK packet, with no rows affected
                accept(message)
        accept_if_bulky(message, cython.address(state.volume))
        return 0
