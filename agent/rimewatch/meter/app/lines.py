# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""What the protocols that log in by lines of text have in common."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.rimewatch.meter.app.lines import ACCEPTED, REFUSED, UNDECIDED
from cython.cimports.rimewatch.meter.app.login import accept, attempt
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.span import Span, digest, first, starts, until

State = cython.struct(credentials=uint32_t, awaits=uint8_t)

PASS = cython.declare(cython.int, 1)  # the verdict on PASS, which is counted at once
OTHER = cython.declare(cython.int, 2)  # ... or on another login, which may take several lines and counts when refused


class LineLogin(Parser):
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        line: Span = first(message.data, 256)
        if not message.from_client:
            verdict: cython.int = self.verdict(line) if state.awaits else UNDECIDED
            if verdict == ACCEPTED:
                accept(message)
            elif verdict == REFUSED:
                if state.awaits == OTHER:
                    attempt(message, state.credentials)
                state.awaits = state.credentials = 0
        elif starts(line, b"user |pass "):
            state.credentials = digest(state.credentials, until(line, b"\r\n"))
            state.awaits = PASS if starts(line, b"pass ") else 0
            if state.awaits:
                attempt(message, state.credentials)
                state.credentials = 0
        elif self.needs_login(line):
            accept(message)
        else:
            login: Span = self.login_in(line)
            if login.size or state.awaits == OTHER:
                state.credentials = digest(state.credentials, login if login.size else line)
                state.awaits = OTHER
        return 0

    def verdict(self, reply: Span) -> cython.int:
        return UNDECIDED

    def login_in(self, command: Span) -> Span:
        """What a command that begins a login offers. Nothing for any other command."""
        return command if starts(command, b"auth ") and not starts(command, b"auth tls|auth ssl") else first(command, 0)

    def needs_login(self, command: Span) -> cython.bint:
        """Whether a client sends this only once it is in, which shows even where the server's side does not."""
        return False
