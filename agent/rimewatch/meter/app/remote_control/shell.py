# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""A command shell in the clear: on a connection that the shell's own host opened, or on a port with no login."""

import cython
from cython.cimports.libc.stdint import uint8_t
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.app.remote_control.session import ControlParser
from cython.cimports.rimewatch.meter.app.remote_control.signs import is_command
from cython.cimports.rimewatch.meter.core.span import Span, after, first, holds, starts, u8

from rimewatch.meter.layout import AppEvent

State = cython.struct(listens=uint8_t, prompted=uint8_t, commanded=uint8_t, obeyed=uint8_t)

LOOKS = cython.declare(cython.int, 64)  # payloads, by which a shell has shown itself
LONGEST_PROMPT = cython.declare(cython.int, 200)
LONGEST_BANNER = cython.declare(cython.int, 512)  # more is a saved session, which is being copied or printed
EPHEMERAL = cython.declare(cython.int, 32768)


class ReverseShell(AppEvent):
    sign: str  # what the host did


class ListeningShell(AppEvent):
    """`src` is the server."""

    sign: str


@cython.cfunc
def is_banner(data: Span) -> cython.bint:
    """What a shell prints when it starts without a terminal. cmd.exe has the word for "version" in its own language."""
    if data.size > LONGEST_BANNER:
        return False
    if starts(data, b"microsoft windows [|microsoft windows xp [|microsoft windows 2000 [|microsoft(r) windows nt"):
        return True
    if starts(data, b"windows powershell\r|windows powershell \r|windows powershell running as "):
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
def is_console(port: cython.int) -> cython.bint:
    """Telnet's ports, and those on which serial servers offer a device's console."""
    return port in (23, 2323, 10001) or port // 100 in (20, 30, 40, 70)


@cython.cfunc
def opens_shell(message: cython.pointer[Message]) -> cython.bint:
    """Whether a connection's very first data is a shell's, or what an intruder first asks one."""
    data: Span = message.data
    if message.from_client:
        is_probe: cython.bint = is_command(data) and starts(data, b"id|whoami|uname|ifconfig|ipconfig") != 0
    elif is_banner(data) and not holds(first(data, 16), b"busybox"):  # its Telnet server may ask for no login
        return True
    else:
        is_probe = is_prompt(data)
    return is_probe and not is_console(message.server_port)


@cython.final
@cython.cclass
class Shell(ControlParser):
    emits = (ReverseShell, ListeningShell)

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        if not self.wanted:
            return False
        if message.session.looks == 1 and message.session.proof and opens_shell(message):
            cython.cast(cython.pointer[State], message.state).listens = True
            return True
        # Met in mid-stream, a Telnet server that speaks first is taken for the client. Its ports give it away.
        port: cython.int = message.packet.src_port if message.from_client else message.packet.dst_port
        if port < 1024 or port == 2323 or port < EPHEMERAL <= message.server_port:
            return False
        if message.from_client:
            return is_prompt(message.data) or is_banner(message.data)
        return is_command(message.data)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        state = cython.cast(cython.pointer[State], message.state)
        data: Span = message.data
        kind = ListeningShell if state.listens else ReverseShell
        if bool(message.from_client) == bool(state.listens):
            state.commanded = is_command(data) or (state.prompted and u8(data, data.size - 1) == ord("\n"))
        elif is_banner(data):
            self.tell(message, kind, "sent the greeting of a command shell")
        elif state.commanded and (state.prompted or state.obeyed or starts(data, b"uid=")):
            self.tell(message, kind, "answered shell commands")
        else:
            state.prompted |= is_prompt(data)
            state.obeyed |= state.commanded
            state.commanded = False
            message.session.done = message.session.looks >= LOOKS and not (state.prompted or state.obeyed)
        return 0
