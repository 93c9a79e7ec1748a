# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""SIP (RFC 3261): the verdict on a telephone's registration."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.rimewatch.meter.app.logins.login import SURELY, hidden, refuse
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.protocol import TCP, UDP
from cython.cimports.rimewatch.meter.core.span import Span, after, digest, find, first, holds, starts, until

State = cython.struct(user=uint32_t, number=uint32_t, awaits=uint8_t)

READ = cython.declare(cython.int, 1460)


@cython.cfunc
@cython.exceptval(check=False)
def number_of(data: Span) -> uint32_t:
    """A digest of the sequence number and method, which an answer repeats."""
    return digest(0, until(after(data, find(data, b"\ncseq:")), b"\r\n"))


@cython.final
@cython.cclass
class Sip(Parser):
    protocols = (UDP, TCP)

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.from_client and starts(message.data, b"register sip:|register sips:") != 0

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        """A first request only fetches a challenge. A try counts once it is refused, as its nonce may be stale."""
        state = cython.cast(cython.pointer[State], message.state)
        data: Span = first(message.data, READ)
        if message.from_client and starts(data, b"register "):
            offer: Span = after(data, find(data, b"authorization:"))
            if offer.size:
                state.user = digest(0, until(after(offer, find(offer, b"username=")), b",\r\n"))
                state.number, state.awaits = number_of(data), True
        elif state.awaits and starts(data, b"sip/2.0 ") and not message.from_client and number_of(data) == state.number:
            status: Span = after(data, 8)
            state.awaits = starts(status, b"1") != 0
            if starts(status, b"2"):
                message.counts.accepted, message.counts.credentials = SURELY, hidden(state.user)
            elif starts(status, b"401|403|407") and not holds(data, b'stale=true|stale="true'):
                refuse(message, hidden(state.user), False)
                message.counts.status = 401  # as over HTTP, one flow carries many logins
        return 0
