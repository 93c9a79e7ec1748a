# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Redis's AUTH."""

import cython
from cython.cimports.rimewatch.meter.app.logins.lines import LineLogin
from cython.cimports.rimewatch.meter.app.logins.login import ACCEPTED, REFUSED, UNDECIDED
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.core.span import Span, first, holds, starts, u8


@cython.final
@cython.cclass
class Redis(LineLogin):
    opens_with = {0: b"*a"}
    usual_ports = (6379,)

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.from_client and (message.server_port == 6379 or self.login_in(message.data).size > 0)

    @cython.cfunc
    def verdict(self, reply: Span) -> cython.int:
        return REFUSED if starts(reply, b"-err|-wrongpass") else ACCEPTED if starts(reply, b"+ok") else UNDECIDED

    @cython.cfunc
    @cython.exceptval(check=False)
    def login_in(self, command: Span) -> Span:
        """AUTH takes a password, or a user and one. HELLO may carry it too."""
        is_array: cython.bint = u8(command, 0) == ord("*") and holds(first(command, 40), b"\r\n$4\r\nauth\r\n")
        return command if is_array or starts(command, b"auth ") else first(command, 0)
