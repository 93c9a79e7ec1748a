# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""IRC in the clear: a client that registers or chats, and that does not behave like a person's program."""

import cython
from cython.cimports.libc.stdint import uint8_t
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.app.remote_control.session import ControlParser
from cython.cimports.rimewatch.meter.core.span import Span, after, find, first, holds, starts, until

from rimewatch.meter.layout import AppEvent

State = cython.struct(commands=uint8_t, generated=uint8_t)

SURE = cython.declare(cython.int, 2)  # commands


class Chatting(AppEvent):
    sign: str  # what no person's program would do, or nothing


@cython.cfunc
def is_command(line: Span) -> cython.bint:
    """FTP and POP3 have a USER too, but with one argument."""
    if starts(line, b"user "):
        return holds(until(line, b"\r\n"), b" :")
    return starts(line, b"nick |join #|privmsg |pong :|pong irc|ping :") != 0


@cython.cfunc
def is_generated(line: Span) -> cython.bint:
    """A bot's nickname says in brackets what it has infected, and ends in something random."""
    name: Span = until(after(line, 5), b"\r\n")
    is_listed: cython.bint = holds(first(name, 4), b"[|{") and holds(name, b"xp|win|w7|x86|arm|mips|linux")
    return starts(line, b"nick ") != 0 and name.size >= 12 and is_listed


@cython.final
@cython.cclass
class Irc(ControlParser):
    opens_with = {0: b"punjc"}
    emits = (Chatting,)

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        if not (self.wanted and message.from_client):
            return False
        data: Span = first(message.data, 256)
        if starts(data, b"pass "):  # alone, it may be FTP's
            return holds(data, b"\nnick ") or 6660 <= message.server_port <= 6669
        return is_command(data) or starts(data, b"cap ls") != 0

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        if not message.from_client:
            return 0
        state = cython.cast(cython.pointer[State], message.state)
        rest: Span = first(message.data, 512)
        while rest.size:
            if starts(rest, b"cap ls|cap req|pass oauth:|ison |away"):  # these are a person's concerns
                message.session.done = True
                return 0
            state.commands += state.commands < SURE and is_command(rest)
            state.generated |= is_generated(rest)
            rest = after(rest, find(rest, b"\n"))
        if state.commands < SURE:
            return 0
        if message.server_port in (21, 25, 53, 80, 110, 443, 8080):
            return self.tell(message, Chatting, "on the port of another service")
        return self.tell(message, Chatting, "under a name that lists its system" if state.generated else "")
