# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""A command shell in the clear, on a connection that the shell's own host opened."""

import cython
from cython.cimports.libc.stdint import uint8_t
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.app.remote_control.session import ControlParser
from cython.cimports.rimewatch.meter.core.span import Span, after, first, holds, starts, u8

from rimewatch.meter.layout import AppEvent

State = cython.struct(prompted=uint8_t, commanded=uint8_t, obeyed=uint8_t)

LOOKS = cython.declare(cython.int, 64)  # payloads, by which a shell has shown itself
LONGEST_PROMPT = cython.declare(cython.int, 200)
EPHEMERAL = cython.declare(cython.int, 32768)


class ReverseShell(AppEvent):
    sign: str  # what the host did


@cython.cfunc
def is_banner(data: Span) -> cython.bint:
    """What a shell prints when it starts without a terminal."""
    if starts(data, b"microsoft windows [version|microsoft windows xp [|microsoft windows 2000 [|windows powershell\r"):
        return True
    if starts(data, b"can't access tty; job control"):  # dash writes its own name apart
        return True
    if not starts(data, b"bash: |sh: |/bin/sh: |/bin/bash: |/bin/ash: |\n\nbusybox v|\r\n\r\nbusybox v"):
        return False
    return holds(first(data, 160), b"no job control|can't access tty|cannot set terminal process|built-in shell")


@cython.cfunc
def is_prompt(data: Span) -> cython.bint:
    mark: cython.int = u8(data, data.size - 1 - (u8(data, data.size - 1) == ord(" ")))
    if data.size > LONGEST_PROMPT:
        return False
    if mark == ord(">"):
        path: Span = after(data, starts(data, b"ps "))
        return starts(after(path, 1), b":\\") != 0
    if mark not in (ord("$"), ord("#")) or u8(data, data.size - 1) != ord(" "):
        return False
    return (
        data.size == 2 or starts(data, b"sh-|bash-|/ #|~ #") != 0 or (holds(data, b"@") and holds(data, b":~|:/| ~]"))
    )


@cython.cfunc
def is_command(data: Span) -> cython.bint:
    if u8(data, data.size - 1) != ord("\n") or data.size > 512:
        return False
    size: cython.Py_ssize_t = starts(
        data, b"id|whoami|uname|ls|pwd|cat|cd|ps|hostname|ifconfig|ipconfig|netstat|dir|wget|curl|chmod|python3|python"
    )
    return size != 0 and u8(data, 0) >= ord("a") and u8(data, size) in (10, 13, ord(" "), ord(";"))


@cython.final
@cython.cclass
class Shell(ControlParser):
    emits = (ReverseShell,)

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        # Met in mid-stream, a Telnet server that speaks first is taken for the client. Its ports give it away.
        port: cython.int = message.packet.src_port if message.from_client else message.packet.dst_port
        if not self.wanted or port < 1024 or port == 2323 or port < EPHEMERAL <= message.server_port:
            return False
        if message.from_client:
            return is_prompt(message.data) or is_banner(message.data)
        return is_command(message.data)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        data: Span = message.data
        if not message.from_client:
            state.commanded = is_command(data) or (state.prompted and u8(data, data.size - 1) == ord("\n"))
        elif is_banner(data):
            self.tell(message, ReverseShell, "sent the greeting of a command shell")
        elif state.commanded and (state.prompted or state.obeyed or starts(data, b"uid=")):
            self.tell(message, ReverseShell, "answered shell commands")
        else:
            state.prompted |= is_prompt(data)
            state.obeyed |= state.commanded
            state.commanded = False
            message.session.done = message.session.looks >= LOOKS and not (state.prompted or state.obeyed)
        return 0
