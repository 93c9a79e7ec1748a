# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""What the protocols that log in by lines of text have in common."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.rimewatch.meter.app.logins.login import (
    ACCEPTED,
    REFUSED,
    UNDECIDED,
    accept,
    attempt,
    refuse,
    shown,
)
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.span import Span, digest, first, holds, starts, until

State = cython.struct(offered=uint32_t, awaits=uint8_t)

PASS = cython.declare(cython.int, 1)  # the verdict on PASS, which is counted at once
PLAIN = cython.declare(cython.int, 2)  # ... or on another login, which may take several lines and counts when refused
CHALLENGED = cython.declare(cython.int, 3)  # ... or on one that answers a challenge


@cython.cfunc
@cython.exceptval(check=False)
def credentials_of(state: cython.pointer[State]) -> uint32_t:
    return shown(0, state.offered) if state.awaits in (PASS, PLAIN) else 0


class LineLogin(Parser):
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        line: Span = first(message.data, 256)
        if not message.from_client:
            verdict: cython.int = self.verdict(line) if state.awaits else UNDECIDED
            if verdict == ACCEPTED:
                message.counts.credentials = credentials_of(state)
                accept(message)
            elif verdict == REFUSED:
                refuse(message, credentials_of(state), state.awaits == PASS)
                state.awaits = state.offered = 0
        elif starts(line, b"user "):
            state.awaits, state.offered = 0, digest(0, until(line, b"\r\n"))
        elif starts(line, b"pass "):
            state.awaits, state.offered = PASS, digest(state.offered, until(line, b"\r\n"))
            attempt(message, shown(0, state.offered))
        elif self.needs_login(line):
            message.counts.credentials = credentials_of(state)
            accept(message)
        else:
            login: Span = self.login_in(line)
            if login.size:
                state.offered = digest(0, login)
                state.awaits = (
                    CHALLENGED if holds(first(login, 30), b" cram-| scram-| digest-| ntlm| gssapi") else PLAIN
                )
            elif state.awaits == PLAIN:
                state.offered = digest(state.offered, line)
        return 0

    def verdict(self, reply: Span) -> cython.int:
        return UNDECIDED

    def login_in(self, command: Span) -> Span:
        """What a command that begins a login offers. Nothing for any other command."""
        return command if starts(command, b"auth ") and not starts(command, b"auth tls|auth ssl") else first(command, 0)

    def needs_login(self, command: Span) -> cython.bint:
        """Whether a client sends this only once it is in, which shows even where the server's side does not."""
        return False
