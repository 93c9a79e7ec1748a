# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Redis's AUTH."""

import cython
from cython.cimports.rimewatch.meter.app.lines import ACCEPTED, REFUSED, UNDECIDED, LineLogin
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.core.span import Span, first, starts


@cython.final
@cython.cclass
class Redis(LineLogin):
    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.from_client and self.login_in(message.data).size > 0

    @cython.cfunc
    def verdict(self, reply: Span) -> cython.int:
        return REFUSED if starts(reply, b"-err|-wrongpass") else ACCEPTED if starts(reply, b"+ok") else UNDECIDED

    @cython.cfunc
    @cython.exceptval(check=False)
    def login_in(self, command: Span) -> Span:
        return command if starts(command, b"*2\r\n$4\r\nauth|auth ") else first(command, 0)
