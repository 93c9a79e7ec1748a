# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Mitsubishi's MELSEC controllers: SLMP (the MC protocol's 3E and 4E frames), and MELSOFT, which their own tools speak.

The two share their commands. SLMP has no port of its own. MELSOFT has no public specification.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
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
from cython.cimports.rimewatch.meter.core.addresses import is_group
from cython.cimports.rimewatch.meter.core.protocol import SECOND, TCP, UDP
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    be16,
    digest,
    first,
    has,
    le16,
    part,
    starts,
    u8,
    until,
)
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.app.ics.requests import Effect, Function

READ_MODEL = cython.declare(cython.int, 0x0101)
READ = cython.declare(cython.int, 0x0401)
WRITE = cython.declare(cython.int, 0x1401)
CYCLIC = cython.declare(cython.int, 0x0E70)
DIRECT_FOR = cython.declare(int64_t, 60 * SECOND)

FUNCTIONS = {
    READ_MODEL: Function(Effect.READ, "Read Type Name"),
    READ: Function(Effect.READ, "Read"),
    0x0403: Function(Effect.READ, "Read Random"),
    0x0406: Function(Effect.READ, "Read Block"),
    0x041A: Function(Effect.READ, "Array Label Read"),
    0x041C: Function(Effect.READ, "Label Read Random"),
    0x0619: Function(Effect.ROUTINE, "Self-Test"),
    0x0E30: Function(Effect.ROUTINE, "Node Search"),
    0x0E31: Function(Effect.PROGRAM, "IP Address Set", "take another address", is_setting=True),
    CYCLIC: Function(Effect.ROUTINE, "CC-Link IE Field Basic"),
    0x1001: Function(Effect.CONTROL, "Remote Run", "start"),
    0x1002: Function(Effect.CONTROL, "Remote Stop", "stop"),
    0x1003: Function(Effect.CONTROL, "Remote Pause", "pause"),
    0x1005: Function(Effect.CONTROL, "Remote Latch Clear", "reset its data"),
    0x1006: Function(Effect.CONTROL, "Remote Reset", "reset"),
    WRITE: Function(Effect.WRITE, "Write"),
    0x1402: Function(Effect.WRITE, "Write Random"),
    0x1406: Function(Effect.WRITE, "Write Block"),
    0x1410: Function(Effect.WRITE, "Write"),
    0x1411: Function(Effect.WRITE, "Write Random"),
    0x141A: Function(Effect.WRITE, "Array Label Write"),
    0x141B: Function(Effect.WRITE, "Label Write Random"),
    0x1601: Function(Effect.WRITE, "Extend Unit Write"),
    0x1613: Function(Effect.WRITE, "Memory Write"),
    0x1617: Function(Effect.WRITE, "Clear Error", "clear its errors"),
    0x1630: Function(Effect.ROUTINE, "Remote Password Unlock"),
    0x1631: Function(Effect.ROUTINE, "Remote Password Lock"),
    0x1820: Function(Effect.PROGRAM, "New File", "take a file"),
    0x1822: Function(Effect.PROGRAM, "Delete File", "delete a file"),
    0x1824: Function(Effect.PROGRAM, "Copy File", "take a file"),
    0x1829: Function(Effect.PROGRAM, "Write File", "take a file"),
    0x1869: Function(Effect.PROGRAM, "Write File", "take a file"),
}
DEVICES = {0x90: "M", 0x91: "SM", 0x92: "L", 0x93: "F", 0x9C: "X", 0x9D: "Y", 0xA0: "B", 0xA8: "D", 0xA9: "SD"}
DEVICES |= {0xAF: "R", 0xB0: "ZR", 0xB4: "W", 0xC2: "TN", 0xC5: "CN"}
CODES = {name: code for code, name in DEVICES.items()}
IN_HEXADECIMAL = {CODES[name] for name in "XYBW"}


@cython.cfunc
@cython.exceptval(check=False)
def is_text(data: Span) -> cython.bint:
    return u8(data, 1) != 0


@cython.cfunc
@cython.exceptval(check=False)
def digits(text: Span, base: cython.int) -> uint32_t:
    total: uint32_t = 0
    at: cython.Py_ssize_t
    for at in range(text.size):
        total = total * base + (u8(text, at) & 15) + 9 * (u8(text, at) > ord("9"))
    return total


@cython.cfunc
@cython.exceptval(check=False)
def field(data: Span, at: cython.Py_ssize_t, size: cython.int) -> uint32_t:
    """A number of an SLMP frame, by its place in the binary form. The text form has two digits for each byte."""
    if is_text(data):
        return digits(part(data, 2 * at, 2 * size), 16)
    return u8(data, at) | (le16(data, at + 1) << 8 if size > 2 else u8(data, at + 1) << 8 if size == 2 else 0)


@cython.cfunc
@cython.exceptval(check=False)
def start_of(data: Span) -> cython.int:
    """Where the length stands in an SLMP frame. The 4E frame has a serial number before the route."""
    return 11 if field(data, 0, 1) & 4 else 7


@cython.cfunc
@cython.exceptval(check=False)
def outcome_of(end_code: cython.int) -> cython.int:
    return (
        ABSENT if end_code in (0xC056, 0xC059, 0x4031) else REFUSED if end_code else ACCEPTED
    )  # no such address or command


@cython.final
@cython.cclass
class Slmp(Industrial):
    opens_with = {0: b"\x50\x54\xd0\xd45d"}
    title = "SLMP"
    protocols = (TCP, UDP)
    functions = FUNCTIONS

    def place(self, code: int, space: int, name: str) -> str:
        return DEVICES.get(space) or f"device type {space:#04x}" if space else "variables"

    def numeral(self, space: int, address: int) -> str:
        return f"{address:X}" if space in IN_HEXADECIMAL else str(address)

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if not (u8(data, 0) & 0x7B == 0x50 or u8(data, 0) in b"5D"):
            return NO_MESSAGE
        if not has(data, 0, 4):
            return NEED_MORE
        if is_text(data) != (u8(data, 0) in b"5D") or (is_text(data) and not starts(data, b"5000|5400|d000|d400")):
            return NO_MESSAGE
        header: cython.int = (start_of(data) + 2) << is_text(data)
        if not has(data, 0, header):
            return NEED_MORE
        size: cython.int = field(data, start_of(data), 2)
        return header + size if 2 <= size <= 8200 else NO_MESSAGE

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        """By the route to a controller, and for an answer by its length too."""
        data: Span = message.data
        at: cython.int = start_of(data)
        if field(data, at - 3, 2) >> 6 != 0x0F or (
            message.packet.proto == UDP and self.measure(message) != message.length
        ):
            return False
        return field(data, 0, 1) >= 128 or field(data, at + 4, 2) in FUNCTIONS

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        """Up to the command, and what is written if it is numbers. Commands on files have their passwords."""
        data: Span = message.data
        if field(data, 0, 1) >= 128:
            return (start_of(data) + 4) << is_text(data)
        end: cython.Py_ssize_t = (start_of(data) + 8) << is_text(data)
        group: cython.int = field(data, start_of(data) + 4, 2) >> 8
        return end + numbers(after(data, end)) if group in (0x04, 0x10, 0x14) else end

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        data: Span = message.data
        at: cython.int = start_of(data)
        tag: uint64_t = field(data, 2, 2) if at == 11 else 0
        if field(data, 0, 1) >= 128:
            end_code: cython.int = field(data, at + 2, 2)
            if self.answer(message, tag, outcome_of(end_code)) == READ_MODEL and not end_code:
                self.identify(message, "", words(part(data, (at + 4) << is_text(data), 16)), "", False)
            return 0
        item: Item = new_item(field(data, at + 4, 2), 0, tag)
        self.count(item.code)
        variant: cython.int = field(
            data, at + 6, 2
        )  # its low bits: in bits and not words; in the wider form of the iQ-R
        if item.code in (READ, WRITE) and variant <= 3:
            wide: cython.int = variant >> 1
            item.count = max(1, field(data, at + 12 + 2 * wide, 2))
            if not is_text(data):
                item.space, item.address = u8(data, at + 11 + wide), field(data, at + 8, 3)
            elif item.code == WRITE:
                device: Span = after(data, 2 * (at + 8))
                item.space = CODES.get(words(until(first(device, 2), b"* ")), 0xFF)
                item.address = digits(
                    part(device, 2 + 2 * wide, 6 + 2 * wide), 16 if item.space in IN_HEXADECIMAL else 10
                )
        return self.request(message, cython.address(item))


@cython.final
@cython.cclass
class Melsoft(Industrial):
    """With no address set up, a tool and the one controller on its cable both broadcast. Each then stands for that."""

    opens_with = {0: b"\x51\x57\xd1\xd7"}
    title = "MELSOFT"
    protocols = (TCP, UDP)
    ports = (5007, 5006, 5560, 5562)
    functions = FUNCTIONS

    broadcasters: Packet[2]  # the latest tool, and the latest controller

    def place(self, code: int, space: int, name: str) -> str:
        return "variables"

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if u8(data, 0) & 0x7F not in (0x51, 0x57):
            return NO_MESSAGE
        if not has(data, 0, 22):
            return NEED_MORE
        is_sound: cython.bint = be16(data, 5) == 0x1111 and u8(data, 21) == u8(data, 0) & 0x80 | 0x1C
        return 21 + le16(data, 19) if is_sound else NO_MESSAGE

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        return True

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        end: cython.Py_ssize_t = 23 + u8(message.data, 23) + 3
        return end + numbers(after(message.data, end)) if u8(message.data, end - 3) == 0x10 else end

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        data: Span = message.data
        at: cython.Py_ssize_t = 23 + u8(data, 23)  # of the command, past a part whose length differs between series
        is_answer: cython.bint = u8(data, 0) >> 7
        item: Item = new_item(be16(data, at), 0, be16(data, at) << 8 | u8(data, at + 2))
        packet: Packet = message.packet[0]
        meant: Message = message[0]
        meant.packet = cython.address(packet)
        if is_group(packet.dst_hi, packet.dst_lo, packet.dst_mac):
            self.broadcasters[is_answer] = packet
            other: cython.pointer[Packet] = cython.address(self.broadcasters[not is_answer])
            if other.time and packet.time - other.time < DIRECT_FOR and other.segment == packet.segment:
                packet.dst_hi, packet.dst_lo, packet.dst_mac = other.src_hi, other.src_lo, other.src_mac
        if not is_answer:
            self.count(item.code)
            return self.request(cython.address(meant), cython.address(item))
        self.answer(cython.address(meant), item.tag, REFUSED if le16(data, at - 2) else ACCEPTED)
        model: Span = part(data, at + 6, 16)
        if item.code in (READ_MODEL, 0x0121) and model.size == 16 and self.is_news(message, digest(0, model), 600):
            self.identify(message, "", words(model), "", False)
        return 0
