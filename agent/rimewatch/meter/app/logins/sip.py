# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""SIP (RFC 3261): the verdict on a telephone's registration."""

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.logins.login import SURELY, hidden, refuse
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.cache import Cache, mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND, TCP, UDP
from cython.cimports.rimewatch.meter.core.span import Span, after, digest, find, first, holds, starts, until

State = cython.struct(user=uint32_t, number=uint32_t, awaits=uint8_t, renews=uint8_t)

READ = cython.declare(cython.int, 1460)
FRESH = cython.declare(int64_t, 10 * SECOND)  # for a nonce; a telephone renews its registration later than this


@cython.cfunc
@cython.exceptval(check=False)
def number_of(data: Span) -> uint32_t:
    """A digest of the sequence number and method, which an answer repeats."""
    return digest(0, until(after(data, find(data, b"\ncseq:")), b"\r\n"))


@cython.cfunc
@cython.exceptval(check=False)
def nonce_of(header: Span) -> uint64_t:
    """A key for the server's nonce in a challenge or in the answer to one, or 0."""
    nonce: Span = until(after(header, find(header, b' nonce="|,nonce="|\tnonce="')), b'"')
    return mix(1, digest(0, nonce)) if nonce.size else 0


@cython.final
@cython.cclass
class Sip(Parser):
    protocols = (UDP, TCP)
    opens_with = {0: b"r"}

    challenges: Cache

    def __init__(self) -> None:
        self.challenges = Cache(10)

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.from_client and starts(message.data, b"register sip:|register sips:") != 0

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        """A first request only fetches a challenge, and so does one with an old nonce: few servers call that stale."""
        state = cython.cast(cython.pointer[State], message.state)
        data: Span = first(message.data, READ)
        now: int64_t = message.packet.time
        nonce: uint64_t = nonce_of(data)
        if nonce and not message.from_client:
            self.challenges.put(nonce, 0, now)
        if message.from_client and starts(data, b"register "):
            offer: Span = after(data, find(data, b"authorization:"))
            if offer.size:
                state.user = digest(0, until(after(offer, find(offer, b"username=")), b",\r\n"))
                state.number, state.awaits = number_of(data), True
                state.renews = nonce != 0 and not self.challenges.holds(nonce, now - FRESH)
        elif state.awaits and starts(data, b"sip/2.0 ") and not message.from_client and number_of(data) == state.number:
            status: Span = after(data, 8)
            is_stale: cython.bint = holds(data, b'stale=true|stale="true')
            state.awaits = starts(status, b"1") != 0
            if starts(status, b"2"):
                message.counts.accepted, message.counts.credentials = SURELY, hidden(state.user)
            elif starts(status, b"403") or (starts(status, b"401|407") and not (state.renews or is_stale)):
                refuse(message, hidden(state.user), False)
                message.counts.status = 401  # as over HTTP, one flow carries many logins
        return 0
