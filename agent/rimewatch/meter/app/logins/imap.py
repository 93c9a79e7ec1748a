# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""IMAP's LOGIN and AUTHENTICATE."""

import cython
from cython.cimports.rimewatch.meter.app.logins.lines import LineLogin
from cython.cimports.rimewatch.meter.app.logins.login import ACCEPTED, REFUSED, UNDECIDED
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.core.span import Span, after, first, starts, until


@cython.cfunc
@cython.exceptval(check=False)
def untagged(line: Span) -> Span:
    return after(line, until(line, b" ").size)


@cython.final
@cython.cclass
class Imap(LineLogin):
    opens_with = {0: b"*"}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return not message.from_client and starts(message.data, b"* ok") != 0

    @cython.cfunc
    def verdict(self, reply: Span) -> cython.int:
        status: Span = untagged(reply)
        return REFUSED if starts(status, b" no ") else ACCEPTED if starts(status, b" ok ") else UNDECIDED

    @cython.cfunc
    @cython.exceptval(check=False)
    def login_in(self, command: Span) -> Span:
        command = untagged(command)
        return command if starts(command, b" login | authenticate ") else first(command, 0)
