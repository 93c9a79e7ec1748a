# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""HTTP and RTSP: requests and their answers, the logins in headers and forms, and exploits."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.rimewatch.meter.app.logins.login import (
    ACCEPTED,
    PERHAPS,
    REFUSED,
    SURELY,
    UNDECIDED,
    attempt,
    hidden,
    is_shown,
    refuse,
    shown,
)
from cython.cimports.rimewatch.meter.app.parser import FINISHED, UNFINISHED, UNKNOWN_TURN, Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.app.statements import header, is_unsaid, text_of
from cython.cimports.rimewatch.meter.app.web.exploits import Exploits
from cython.cimports.rimewatch.meter.app.web.forms import Form, form_verdict, read_form
from cython.cimports.rimewatch.meter.core.addresses import is_private
from cython.cimports.rimewatch.meter.core.span import Span, after, digest, find, first, holds, starts, u8, until
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.app.statements import Statement
from rimewatch.meter.app.web.callbacks import Callback
from rimewatch.meter.app.web.exploits import Exploit, Forwarded, Spoils

State = cython.struct(
    form=Form,
    credentials=uint32_t,
    path=uint32_t,
    owed=uint32_t,  # bytes of the request's body
    in_headers=uint8_t,
    awaits=uint8_t,
    body_segments=uint8_t,
    early=uint8_t,
    attacked=uint8_t,  # segments of the answer to an exploit that are still to be read
)

HEADER = cython.declare(cython.int, 1)  # the verdict on an Authorization header
FORM = cython.declare(cython.int, 2)
LONGEST = cython.declare(cython.int, 1460)  # of a segment, this much is read
BODY_SEGMENTS = cython.declare(cython.int, 6)  # a login is not further into a request
ANSWER_SEGMENTS = cython.declare(cython.int, 8)
BULK = cython.declare(cython.int, 1000)  # a client that sends segments this long is not dawdling


@cython.cfunc
def is_request(data: Span) -> cython.bint:
    if starts(data, b"get /|post /|head /|put /|get http|post http|options |describe rtsp"):
        return True
    return starts(data, b"get |post |head |put |patch |delete ") and holds(until(data, b"\r\n"), b" http/1.")


@cython.cfunc
@cython.exceptval(check=False)
def number_at(text: Span) -> uint32_t:
    value: uint32_t = 0
    at: cython.Py_ssize_t
    for at in range(min(text.size, 9)):
        if not ord("0") <= u8(text, at) <= ord("9"):
            break
        value = 10 * value + u8(text, at) - ord("0")
    return value


@cython.cfunc
@cython.exceptval(check=False)
def follow_request(message: cython.pointer[Message], data: Span) -> cython.void:
    """Tell a request that is left unfinished, as in slow DoS, from a whole one that waits, as a long poll does."""
    state = cython.cast(cython.pointer[State], message.state)
    body: cython.Py_ssize_t = message.length
    if state.in_headers:
        end: cython.Py_ssize_t = 2 if body == 2 and starts(data, b"\r\n") else find(data, b"\r\n\r\n|\n\n")
        headers: Span = first(data, end) if end >= 0 else data
        state.owed = state.owed or number_at(after(headers, find(headers, b"content-length: |content-length:")))
        state.in_headers, body = end < 0, body - end if end >= 0 else 0
    state.owed -= min(state.owed, body)
    if not (state.in_headers or state.owed):
        message.session.turn = FINISHED
    elif message.length >= BULK or (state.in_headers and data.size < message.length):
        message.session.turn = UNKNOWN_TURN
    else:
        message.session.turn = UNFINISHED


@cython.cfunc
@cython.exceptval(check=False)
def may_be_search(path: Span, headers: Span) -> cython.bint:
    """Players and maps ask for pictures that are gone, and package managers try one repository after another."""
    ending: Span = after(path, max(0, path.size - 14))  # without a query, the version follows
    if holds(ending, b".ts|.m4s|.aac|.mp4|.png|.jpg|.jpeg|.webp|.pbf"):
        return False
    agent: Span = after(headers, find(headers, b"\nuser-agent: "))
    return not starts(agent, b"pip/|uv/|npm/|yarn/|conda/|nuget|gradle/|apache-maven/|debian apt|libdnf|conan/")


@cython.cfunc
def read_authorization(message: cython.pointer[Message], value: Span) -> cython.int:
    state = cython.cast(cython.pointer[State], message.state)
    state.awaits = HEADER
    if starts(value, b"basic|bearer|token"):
        state.credentials = shown(0, digest(0, value))
        attempt(message, state.credentials)
    else:  # its first go may only fetch a challenge, so it counts once it is refused
        state.credentials = hidden(digest(0, until(after(value, find(value, b"username=")), b",")))
    return 0


@cython.cfunc
def read_fields(message: cython.pointer[Message], text: Span) -> cython.int:
    state = cython.cast(cython.pointer[State], message.state)
    read_form(text, cython.address(state.form))
    if state.form.password and (state.form.is_plain or state.form.user):
        state.awaits, state.body_segments = FORM, 0
        state.credentials = shown(state.form.user, state.form.password)
        attempt(message, state.credentials)
        if state.early:
            conclude(message, state.early)
    return 0


@cython.cfunc
def read_request(message: cython.pointer[Message], data: Span) -> cython.int:
    state = cython.cast(cython.pointer[State], message.state)
    line: Span = until(data, b"\r\n")
    path: Span = until(line, b"?")
    message.counts.requests = 1
    headers: Span = after(data, line.size)
    state.path = digest(0, path) if may_be_search(path, headers) else 0
    state.awaits, state.body_segments, state.early = 0, 0, UNDECIDED
    state.form.user = state.form.password = state.form.is_plain = state.owed = 0
    state.in_headers = True
    follow_request(message, data)
    authorization: Span = after(headers, find(headers, b"\nauthorization: "))
    if authorization.size:
        return read_authorization(message, until(authorization, b"\r\n"))
    read_fields(message, after(line, path.size))
    if not state.awaits and starts(data, b"post"):
        state.body_segments = BODY_SEGMENTS
        read_fields(message, after(headers, find(headers, b"\r\n\r\n")))
    return 0


@cython.cfunc
def read_response(message: cython.pointer[Message], data: Span) -> cython.int:
    state = cython.cast(cython.pointer[State], message.state)
    status: cython.int = 100 * (u8(data, 9) & 15) + 10 * (u8(data, 10) & 15) + (u8(data, 11) & 15)
    if status < 200:
        return 0
    message.counts.status, message.counts.path = status, state.path
    message.session.turn, state.in_headers, state.owed = FINISHED, False, 0
    verdict: cython.int = UNDECIDED
    if state.body_segments:  # a server may answer a request's headers, before its body has come
        state.early = form_verdict(status, data)
        state.body_segments = state.early != UNDECIDED
        return 0
    if state.awaits == FORM:
        verdict = form_verdict(status, data)
    elif state.awaits and status in (401, 403):  # a digest's nonce that has expired says nothing of the password
        verdict = UNDECIDED if holds(data, b'stale=true|stale="true') else REFUSED
    elif state.awaits and status < 400:
        verdict = ACCEPTED
    return conclude(message, verdict)


@cython.cfunc
def conclude(message: cython.pointer[Message], verdict: cython.int) -> cython.int:
    state = cython.cast(cython.pointer[State], message.state)
    if verdict == REFUSED:
        refuse(message, state.credentials, is_shown(state.credentials))
    elif verdict == ACCEPTED:
        message.counts.accepted = SURELY if state.awaits == HEADER else PERHAPS
        message.counts.credentials = state.credentials
    state.awaits = 0
    return 0


@cython.final
@cython.cclass
class Http(Parser):
    opens_with = {0: b"gphod"}
    emits = (Statement, Exploit, Spoils, Callback, Forwarded)
    taps = True

    exploits: Exploits
    software: Repeats

    def __init__(self) -> None:
        self.exploits, self.software = Exploits(), Repeats()

    def counters(self) -> dict[str, int]:
        return {"exploits_shed": self.exploits.repeats.shed, "http_software_shed": self.software.shed}

    @cython.cfunc
    def tap(self, packet: cython.pointer[Packet], payload: Span) -> cython.int:
        return self.exploits.callbacks.see(self, packet, payload) if self.wanted else 0

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.from_client and is_request(message.data)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        data: Span = first(message.data, LONGEST)
        if self.wanted and message.session.looks <= 2:
            self.read_software(message, data)
        if not message.from_client:
            if state.attacked:
                state.attacked -= 1
                self.exploits.check_answer(self, message)
            return read_response(message, data) if starts(data, b"http/1.|rtsp/1.") else 0
        if is_request(data):
            read_request(message, data)
            state.attacked = ANSWER_SEGMENTS if self.wanted and self.exploits.begin(self, message) else 0
            return 0
        follow_request(message, data)
        if self.wanted and not state.attacked and self.exploits.resume(self, message):
            state.attacked = ANSWER_SEGMENTS
        if state.body_segments:
            state.body_segments -= 1
            read_fields(message, data)
        return 0

    @cython.cfunc
    def read_software(self, message: cython.pointer[Message], data: Span) -> cython.int:
        """What a host that may be the site's runs. Of one that keeps changing its story, eight versions will do."""
        if not (is_private(message.packet.src_hi, message.packet.src_lo) or message.packet.ttl in (64, 128, 255)):
            return 0
        software: Span = header(data, b"\nuser-agent:") if message.from_client else header(data, b"\nserver:")
        if software.size and is_unsaid(self.software, message, digest(0, software) >> 8 & 7):
            self.emit(message, Statement, ("user agent" if message.from_client else "web server", text_of(software)))
        return 0
