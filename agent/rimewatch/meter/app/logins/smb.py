# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""SMB, versions 1 to 3: the status of a session set-up."""

import cython
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.rimewatch.meter.app.logins.login import accept, accept_if_bulky, refuse
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.span import Span, after, le16, le32, starts, u8

State = cython.struct(volume=uint32_t)

SMB2 = cython.declare(cython.int, 0xFE)
SESSION_SETUP = cython.declare(cython.int, 1)
STATUS_SUCCESS = cython.declare(uint32_t, 0)
STATUS_LOGON_FAILURE = cython.declare(uint32_t, 0xC000006D)
STATUS_ACCOUNT_LOCKED_OUT = cython.declare(uint32_t, 0xC0000234)


@cython.final
@cython.cclass
class Smb(Parser):
    opens_with = {4: b"\xfe\xff"}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return starts(after(message.data, 4), b"\xfesmb|\xffsmb") != 0

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        header: Span = after(message.data, 4)
        if not message.from_client:
            modern: cython.bint = u8(header, 0) == SMB2
            status: uint32_t = le32(header, 8 if modern else 5)
            if status in (STATUS_LOGON_FAILURE, STATUS_ACCOUNT_LOCKED_OUT):
                refuse(message, 0, False)
            elif modern and status == STATUS_SUCCESS and le16(header, 12) == SESSION_SETUP:
                accept(message)
        accept_if_bulky(message, cython.address(state.volume))
        return 0
