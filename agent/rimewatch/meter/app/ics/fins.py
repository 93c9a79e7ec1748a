# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Omron's FINS, over UDP and TCP."""

import cython
from cython.cimports.rimewatch.meter.app.ics.industrial import (
    ABSENT,
    ACCEPTED,
    REFUSED,
    Industrial,
    Item,
    new_item,
    words,
)
from cython.cimports.rimewatch.meter.app.ics.values import numbers
from cython.cimports.rimewatch.meter.app.parser import NEED_MORE, NO_MESSAGE, Message
from cython.cimports.rimewatch.meter.core.protocol import TCP, UDP
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    be16,
    be32,
    digest,
    first,
    has,
    part,
    u8,
)

from rimewatch.meter.app.ics.requests import Effect, Function

TCP_MAGIC = cython.declare(cython.int, 0x46494E53)
TCP_HEADER_BYTES = cython.declare(cython.int, 16)
HEADER_BYTES = cython.declare(cython.int, 12)  # with the command
IS_RESPONSE = cython.declare(cython.int, 0x40)
NO_RESPONSE = cython.declare(cython.int, 0x01)
READ = cython.declare(cython.int, 0x0101)
WRITE = cython.declare(cython.int, 0x0102)
FILL = cython.declare(cython.int, 0x0103)
CONTROLLER_DATA = cython.declare(cython.int, 0x0501)

FUNCTIONS = {
    READ: Function(Effect.READ, "Memory Area Read"),
    WRITE: Function(Effect.WRITE, "Memory Area Write"),
    FILL: Function(Effect.WRITE, "Memory Area Fill"),
    0x0104: Function(Effect.READ, "Multiple Memory Area Read"),
    0x0105: Function(Effect.WRITE, "Memory Area Transfer"),
    0x0202: Function(Effect.PROGRAM, "Parameter Area Write", "change its settings", is_setting=True),
    0x0203: Function(Effect.PROGRAM, "Parameter Area Clear", "clear its settings", is_setting=True),
    0x0221: Function(Effect.PROGRAM, "Data Link Table Write", "change its data links", is_setting=True),
    0x0304: Function(Effect.PROGRAM, "Program Area Protect", "lock its program", is_setting=True),
    0x0305: Function(Effect.PROGRAM, "Program Area Protect Clear", "unlock its program", is_setting=True),
    0x0306: Function(Effect.PROGRAM, "Program Area Read", "hand over its program"),
    0x0307: Function(Effect.PROGRAM, "Program Area Write", "take a new program"),
    0x0308: Function(Effect.PROGRAM, "Program Area Clear", "erase its program"),
    0x0401: Function(Effect.CONTROL, "Run", "start"),
    0x0402: Function(Effect.CONTROL, "Stop", "stop"),
    0x0403: Function(Effect.CONTROL, "Reset", "reset"),
    CONTROLLER_DATA: Function(Effect.READ, "Controller Data Read"),
    0x0702: Function(Effect.ROUTINE, "Clock Write"),
    0x0C02: Function(Effect.WRITE, "Access Right Forced Acquire", "take the access right from its holder"),
    0x2101: Function(Effect.WRITE, "Error Clear", "clear its errors"),
    0x2103: Function(Effect.WRITE, "Error Log Clear", "clear its error log"),
    0x2203: Function(Effect.PROGRAM, "Single File Write", "take a file"),
    0x2204: Function(Effect.PROGRAM, "Memory Card Format", "format its memory card"),
    0x2205: Function(Effect.WRITE, "File Delete", "delete a file"),
    0x220A: Function(Effect.WRITE, "Memory Area File Transfer"),
    0x220B: Function(Effect.PROGRAM, "Parameter Area File Transfer", "load or save its settings", is_setting=True),
    0x220C: Function(Effect.PROGRAM, "Program Area File Transfer", "load or save its program"),
    0x2301: Function(Effect.WRITE, "Forced Set/Reset", "force bits"),  # some drivers write every bit so
    0x2302: Function(Effect.WRITE, "Forced Set/Reset Cancel", "release its forced bits"),
}
AREAS = {0x00: "CIO", 0x01: "timer", 0x02: "DM", 0x09: "timer", 0x30: "CIO", 0x31: "WR", 0x32: "HR", 0x33: "AR"}


@cython.cfunc
@cython.exceptval(check=False)
def frame_in(message: cython.pointer[Message]) -> Span:
    """Over TCP, frames come between messages that hand out the numbers of nodes."""
    if message.packet.proto == UDP:
        return message.data
    return after(message.data, TCP_HEADER_BYTES if be32(message.data, 8) == 2 else -1)


@cython.cfunc
@cython.exceptval(check=False)
def is_frame(frame: Span) -> cython.bint:
    group: cython.int = u8(frame, 10)
    is_command: cython.bint = (1 <= group <= 0x0C or 0x21 <= group <= 0x27) and 1 <= u8(frame, 11) <= 0x41
    return is_command and not u8(frame, 0) & 0x3E and not u8(frame, 1) and u8(frame, 2) <= 7


@cython.final
@cython.cclass
class Fins(Industrial):
    opens_with = {0: b"f\0\1\x40\x41\x80\x81\xc0\xc1", 1: b"i\0"}
    title = "FINS"
    protocols = (TCP, UDP)
    ports = (9600,)
    functions = FUNCTIONS

    def place(self, code: int, space: int, name: str) -> str:
        if code not in (WRITE, FILL):
            return "memory"
        return f"{AREAS.get(space & 127) or f'area {space:#04x}'} word"  # a bit's area has the same low bits

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if message.packet.proto == UDP:
            return data.size if is_frame(data) else NO_MESSAGE
        if u8(data, 0) != ord("F"):
            return NO_MESSAGE
        if not has(data, 0, 8):
            return NEED_MORE
        return 8 + be32(data, 4) if be32(data, 0) == TCP_MAGIC and 8 <= be32(data, 4) <= 4096 else NO_MESSAGE

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        """A datagram of speech can begin as a frame does, but is never so short."""
        if message.packet.proto == TCP or message.packet.src_port == self.port:
            return True
        return be16(message.data, 0) == 0x8000 and be16(message.data, 10) == READ and message.length == 18

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        """Not the arguments of other commands: those that lock a program have its password."""
        frame: Span = frame_in(message)
        if not is_frame(frame):
            return 0 if message.packet.proto == UDP else TCP_HEADER_BYTES + 8 * (be32(message.data, 8) <= 1)
        start: cython.Py_ssize_t = message.data.size - frame.size + HEADER_BYTES
        if be16(frame, 10) == CONTROLLER_DATA:
            return message.length
        if u8(frame, 10) in (0x01, 0x04, 0x06, 0x23):
            return start + numbers(after(frame, HEADER_BYTES))
        return start + 2 * (u8(frame, 0) & IS_RESPONSE != 0)

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        frame: Span = frame_in(message)
        if not is_frame(frame):
            return 0
        item: Item = new_item(be16(frame, 10), 0, u8(frame, 9) << 16 | be16(frame, 10))
        data: Span = after(frame, HEADER_BYTES)
        if u8(frame, 0) & IS_RESPONSE:
            return self.read_response(message, data, cython.address(item))
        self.count(item.code)
        item.unconfirmed = u8(frame, 0) & NO_RESPONSE
        if item.code in (READ, WRITE, FILL):
            item.space, item.address = u8(data, 0), be16(data, 1)
            item.count = max(1, be16(data, 4)) if u8(data, 0) >= 128 else 1
        return self.request(message, cython.address(item))

    @cython.cfunc
    def read_response(self, message: cython.pointer[Message], data: Span, item: cython.pointer[Item]) -> cython.int:
        end_code: cython.int = be16(data, 0) & 0x7F3F  # without the flags that tell of the controller's own errors
        is_absent: cython.bint = end_code in (0x0401, 0x1101, 0x1103, 0x1104)  # no such command, area or address
        self.answer(message, item.tag, ABSENT if is_absent else REFUSED if end_code else ACCEPTED)
        if item.code == CONTROLLER_DATA and has(data, 2, 92) and self.is_news(message, digest(0, first(data, 42)), 600):
            self.identify(message, "", words(part(data, 2, 20)), words(part(data, 22, 10)), False)
        return 0
