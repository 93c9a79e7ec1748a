# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Beckhoff's ADS over TCP, and the datagrams by which TwinCAT finds controllers and adds routes to them."""

import cython
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.rimewatch.meter.app.ics.industrial import (
    ACCEPTED,
    REFUSED,
    Industrial,
    Item,
    new_item,
)
from cython.cimports.rimewatch.meter.app.ics.values import numbers
from cython.cimports.rimewatch.meter.app.parser import NEED_MORE, NO_MESSAGE, Message
from cython.cimports.rimewatch.meter.core.protocol import TCP, UDP
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    be32,
    has,
    le16,
    le32,
    part,
    u8,
)

from rimewatch.meter.app.ics.requests import Effect, Function

HEADER_BYTES = cython.declare(cython.int, 38)
DISCOVERY_MAGIC = cython.declare(cython.int, 0x03661471)
DISCOVERY_BYTES = cython.declare(cython.int, 24)
SYSTEM_SERVICE = cython.declare(cython.int, 10000)  # the port, inside a controller, of its files, routes and run mode
READ = cython.declare(cython.int, 2)  # commands
WRITE = cython.declare(cython.int, 3)
WRITE_CONTROL = cython.declare(cython.int, 5)
READ_WRITE = cython.declare(cython.int, 9)
STATE = cython.declare(cython.int, 0x100)  # added to the state that WRITE_CONTROL asks for
HANDLE = cython.declare(cython.int, 0x200)  # what a write means, by its index group
MEMORY = cython.declare(cython.int, 0x201)
SYMBOLS = cython.declare(cython.int, 0x202)
DOWNLOAD = cython.declare(cython.int, 0x203)
BOOT_FILE = cython.declare(cython.int, 0x204)
FILE = cython.declare(cython.int, 0x205)
PROCESS = cython.declare(cython.int, 0x206)
ADD_ROUTE = cython.declare(cython.int, 0x207)
DELETE_ROUTE = cython.declare(cython.int, 0x208)

FUNCTIONS = {
    1: Function(Effect.READ, "Read Device Info"),
    READ: Function(Effect.READ, "Read"),
    WRITE: Function(Effect.WRITE, "Write"),
    4: Function(Effect.READ, "Read State"),
    WRITE_CONTROL: Function(Effect.CONTROL, "Write Control", "change its operating state"),
    6: Function(Effect.READ, "Add Device Notification"),
    7: Function(Effect.ROUTINE, "Delete Device Notification"),
    8: Function(Effect.ROUTINE, "Device Notification"),
    READ_WRITE: Function(Effect.READ, "Read Write"),
    STATE + 2: Function(Effect.CONTROL, "Write Control", "reset"),
    STATE + 5: Function(Effect.CONTROL, "Write Control", "start"),
    STATE + 6: Function(Effect.CONTROL, "Write Control", "stop"),
    STATE + 12: Function(Effect.CONTROL, "Write Control", "shut down"),
    STATE + 16: Function(Effect.CONTROL, "Write Control (configuration mode)", "stop"),
    HANDLE: Function(Effect.ROUTINE, "a handle's release"),
    MEMORY: Function(Effect.WRITE, "Write"),
    SYMBOLS: Function(Effect.WRITE, "Write"),
    DOWNLOAD: Function(Effect.PROGRAM, "Symbol Download", "take a new program"),
    BOOT_FILE: Function(Effect.PROGRAM, "a file in the boot folder", "take or delete a file"),
    FILE: Function(Effect.WRITE, "a file service", "write or delete a file"),
    PROCESS: Function(Effect.PROGRAM, "Start Process", "run a command", is_setting=True),
    ADD_ROUTE: Function(Effect.PROGRAM, "Add Route", "add a route", is_setting=True),
    DELETE_ROUTE: Function(Effect.PROGRAM, "Delete Route", "delete a route", is_setting=True),
}
AREAS = {0x4020: "flag byte", 0x4030: "retained byte", 0x4040: "data byte", 0xF020: "input byte", 0xF030: "output byte"}


@cython.cfunc
@cython.exceptval(check=False)
def system_code(command: cython.int, group: uint32_t, offset: uint32_t) -> cython.int:
    """For files, the offset has the mode in its low bits and the folder in its high."""
    if group in (131, 132) or (group == 120 and offset & 14):  # delete, rename, or open to write
        return BOOT_FILE if 2 <= offset >> 16 <= 8 and offset >> 16 != 3 else FILE
    return PROCESS if group == 500 else ADD_ROUTE if group == 801 else DELETE_ROUTE if group == 802 else command


@cython.cfunc
@cython.exceptval(check=False)
def write_code(command: cython.int, group: uint32_t) -> cython.int:
    if group in (0xF005, 0xF081):  # by handle, which differs at each connection, or several at once
        return SYMBOLS
    if command == READ_WRITE:
        return command
    if group & ~1 in (0x4020, 0x4030, 0x4040, 0xF020, 0xF030):
        return MEMORY
    return HANDLE if group == 0xF006 else DOWNLOAD if group == 0xF00A else command


@cython.cfunc
@cython.exceptval(check=False)
def tagged(data: Span, tag: cython.int) -> Span:
    """A field of a datagram."""
    data = after(data, DISCOVERY_BYTES)
    while data.size and le16(data, 0) != tag:
        data = after(data, 4 + le16(data, 2))
    return part(data, 4, le16(data, 2))


@cython.final
@cython.cclass
class Ads(Industrial):
    opens_with = {0: b"\0\3", 1: b"\0\x66"}
    title = "ADS"
    protocols = (TCP, UDP)
    ports = (48898, 48899)
    functions = FUNCTIONS

    def place(self, code: int, space: int, name: str) -> str:
        return AREAS[space] if code == MEMORY else f"index group {space:#x}" if code == WRITE else "variables"

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if message.packet.proto == UDP:
            return data.size if be32(data, 0) == DISCOVERY_MAGIC and data.size >= DISCOVERY_BYTES else NO_MESSAGE
        if u8(data, 0) or u8(data, 1) or u8(data, 5):
            return NO_MESSAGE
        if not has(data, 0, HEADER_BYTES):
            return NEED_MORE
        is_sound: cython.bint = (
            le32(data, 2) == 32 + le32(data, 26) and le32(data, 2) >= 32 and 1 <= le16(data, 22) <= 9
        )
        return 6 + le32(data, 2) if is_sound else NO_MESSAGE

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        return True  # by its two lengths, or its first bytes

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        """A request for a route has a password, and the system service reads files and the registry."""
        data: Span = message.data
        if message.packet.proto == UDP:
            return DISCOVERY_BYTES + 8 * (le16(data, DISCOVERY_BYTES) == 1)
        fixed: cython.int = HEADER_BYTES + (8 if le16(data, 24) & 1 else 12)
        if SYSTEM_SERVICE in (le16(data, 12), le16(data, 20)) or le32(data, HEADER_BYTES) == 0xF00A:
            return fixed - 4 * (le16(data, 22) == WRITE_CONTROL and not le16(data, 24) & 1)
        return HEADER_BYTES + numbers(after(data, HEADER_BYTES))

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        if message.packet.proto == UDP:
            return self.read_datagram(message)
        data: Span = after(message.data, HEADER_BYTES)
        item: Item = new_item(le16(message.data, 22), 0, le32(message.data, 34))
        if le16(message.data, 24) & 1:  # a tool asks for each service that may exist, so none counts as absent
            return self.answer(message, item.tag, REFUSED if le32(message.data, 30) or le32(data, 0) else ACCEPTED)
        self.count(item.code)
        if item.code == WRITE_CONTROL and le16(data, 0) in (2, 5, 6, 12, 16):
            item.code = STATE + le16(data, 0)
        elif item.code in (WRITE, READ_WRITE):
            group: uint32_t = le32(data, 0)
            to_system: cython.bint = le16(message.data, 12) == SYSTEM_SERVICE
            item.code = system_code(item.code, group, le32(data, 4)) if to_system else write_code(item.code, group)
            item.space = group if item.code == WRITE else 0
            if item.code == MEMORY:  # the odd groups count in bits
                item.space, item.address, item.count = group & ~1, le32(data, 4) >> 3 * (group & 1), 1
        return self.request(message, cython.address(item))

    @cython.cfunc
    def read_datagram(self, message: cython.pointer[Message]) -> cython.int:
        data: Span = message.data
        item: Item = new_item(ADD_ROUTE, 0, le32(data, 4))
        is_answer: cython.bint = u8(data, 11) >> 7
        if le16(data, 8) == 6:
            if is_answer:
                return self.answer(message, item.tag, REFUSED if le32(tagged(data, 1), 0) else ACCEPTED)
            self.count(ADD_ROUTE)
            return self.request(message, cython.address(item))
        version: Span = tagged(data, 3)
        if is_answer and version.size == 4 and self.is_news(message, le32(version, 0), 600):
            self.identify(message, "", "", f"TwinCAT {u8(version, 0)}.{u8(version, 1)}.{le16(version, 2)}", False)
        return 0
