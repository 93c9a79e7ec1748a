# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""POP3's USER, PASS and AUTH."""

import cython
from cython.cimports.rimewatch.meter.app.logins.lines import LineLogin
from cython.cimports.rimewatch.meter.app.logins.login import ACCEPTED, REFUSED, UNDECIDED
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.core.span import Span, starts


@cython.final
@cython.cclass
class Pop3(LineLogin):
    opens_with = {0: b"+"}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return not message.from_client and starts(message.data, b"+ok") != 0

    @cython.cfunc
    def verdict(self, reply: Span) -> cython.int:
        return REFUSED if starts(reply, b"-err") else ACCEPTED if starts(reply, b"+ok") else UNDECIDED

    @cython.cfunc
    def needs_login(self, command: Span) -> cython.bint:
        return starts(command, b"retr |list") != 0
