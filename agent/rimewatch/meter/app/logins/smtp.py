# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""SMTP's AUTH."""

import cython
from cython.cimports.rimewatch.meter.app.logins.lines import LineLogin
from cython.cimports.rimewatch.meter.app.logins.login import ACCEPTED, REFUSED, UNDECIDED
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.core.span import Span, first, holds, starts


@cython.final
@cython.cclass
class Smtp(LineLogin):
    opens_with = {0: b"eha2"}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        data: Span = first(message.data, 64)
        if message.from_client:
            return starts(data, b"ehlo |helo |auth login|auth plain") != 0
        return starts(data, b"220 |220-") and holds(data, b"smtp")

    @cython.cfunc
    def verdict(self, reply: Span) -> cython.int:
        return REFUSED if starts(reply, b"530|535") else ACCEPTED if starts(reply, b"235") else UNDECIDED
