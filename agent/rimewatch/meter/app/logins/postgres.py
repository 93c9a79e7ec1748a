# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""PostgreSQL: the server's verdict on a login."""

import cython
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.rimewatch.meter.app.logins.login import accept, accept_if_bulky, refuse
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.span import Span, after, be32, first, has, holds, starts, u8

State = cython.struct(volume=uint32_t)

VERSION_3 = cython.declare(uint32_t, 0x0003_0000)
ENCRYPTION_REQUEST = cython.declare(uint32_t, 0x04D2_16)  # less its last byte, which says TLS or GSSAPI


@cython.cfunc
def authentication_ok(data: Span) -> cython.bint:
    """It may follow the last message of SCRAM in one segment."""
    while u8(data, 0) == ord("R") and has(data, 0, 9):
        if be32(data, 1) == 8 and be32(data, 5) == 0:
            return True
        data = after(after(data, 1), be32(data, 1))
    return False


@cython.final
@cython.cclass
class Postgres(Parser):
    opens_with = {5: b"\3\xd2"}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        code: uint32_t = be32(message.data, 4)
        starts_up: cython.bint = code == VERSION_3 and starts(after(message.data, 8), b"user") != 0
        return message.from_client and (starts_up or code >> 8 == ENCRYPTION_REQUEST)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        data: Span = first(message.data, 256)
        if not message.from_client:
            if u8(data, 0) == ord("E") and holds(data, b"c28p01"):  # invalid_password
                refuse(message, 0, False)
            elif authentication_ok(data):
                accept(message)
        accept_if_bulky(message, cython.address(state.volume))
        return 0
