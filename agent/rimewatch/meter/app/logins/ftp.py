# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""FTP's control connection."""

import cython
from cython.cimports.rimewatch.meter.app.logins.lines import LineLogin
from cython.cimports.rimewatch.meter.app.logins.login import ACCEPTED, REFUSED, UNDECIDED
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.core.span import Span, first, holds, starts


@cython.final
@cython.cclass
class Ftp(LineLogin):
    opens_with = {0: b"ufsoca2"}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        data: Span = first(message.data, 64)
        if message.from_client:
            return starts(data, b"user |feat\r|syst\r|opts |clnt |auth tls|auth ssl") != 0
        return starts(data, b"220 |220-") and (message.server_port == 21 or holds(data, b"ftp|filezilla"))

    @cython.cfunc
    def verdict(self, reply: Span) -> cython.int:
        return REFUSED if starts(reply, b"530") else ACCEPTED if starts(reply, b"230") else UNDECIDED

    @cython.cfunc
    def needs_login(self, command: Span) -> cython.bint:
        return starts(command, b"pasv|epsv|port |retr |stor |cwd |list") != 0
