# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""DNP3 (IEEE 1815) over TCP and UDP."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint32_t
from cython.cimports.libc.string import memcpy
from cython.cimports.rimewatch.meter.app.ics.industrial import (
    ABSENT,
    ACCEPTED,
    REFUSED,
    Head,
    Industrial,
    Item,
    gather,
    new_item,
    words,
)
from cython.cimports.rimewatch.meter.app.ics.values import numbers
from cython.cimports.rimewatch.meter.app.parser import NEED_MORE, NO_MESSAGE, Message
from cython.cimports.rimewatch.meter.core.protocol import TCP, UDP
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, be32, digest, first, has, le16, le32, part, u8

from rimewatch.meter.app.ics.requests import Effect, Function

# One of these is added to a function code whose objects change its meaning.
HOUSEKEEPING = cython.declare(cython.int, 0x100)
ANALOG = cython.declare(cython.int, 0x200)
FILE_CHANGE = cython.declare(cython.int, 0x300)
LINK = cython.declare(cython.int, 0x400)  # added to a function of the link layer

WRITE = cython.declare(cython.int, 2)
OPEN_FILE = cython.declare(cython.int, 25)
RESPONSE = cython.declare(cython.int, 129)
RELAY_OUTPUT = cython.declare(cython.int, 12)  # object groups
ANALOG_OUTPUT = cython.declare(cython.int, 41)
BROADCAST = cython.declare(uint32_t, 0xFFFD)  # and above

FUNCTIONS = {
    0: Function(Effect.ROUTINE, "Confirm"),
    1: Function(Effect.READ, "Read"),
    WRITE: Function(Effect.WRITE, "Write"),
    3: Function(Effect.WRITE, "Select", "select {}"),
    4: Function(Effect.OPERATE, "Operate", "operate {}"),
    5: Function(Effect.OPERATE, "Direct Operate", "operate {}"),
    6: Function(Effect.OPERATE, "Direct Operate, No Response", "operate {}"),
    7: Function(Effect.READ, "Immediate Freeze"),
    8: Function(Effect.READ, "Immediate Freeze, No Response"),
    9: Function(Effect.WRITE, "Freeze and Clear", "clear {}"),
    10: Function(Effect.WRITE, "Freeze and Clear, No Response", "clear {}"),
    13: Function(Effect.CONTROL, "Cold Restart", "restart"),
    14: Function(Effect.CONTROL, "Warm Restart", "restart"),
    15: Function(Effect.CONTROL, "Initialize Data", "reset its data"),
    16: Function(Effect.CONTROL, "Initialize Application", "reset its application"),
    17: Function(Effect.CONTROL, "Start Application", "start"),
    18: Function(Effect.CONTROL, "Stop Application", "stop"),
    19: Function(Effect.PROGRAM, "Save Configuration", "save its configuration"),
    20: Function(Effect.ROUTINE, "Enable Unsolicited"),
    21: Function(Effect.ROUTINE, "Disable Unsolicited"),  # every master begins with it
    22: Function(Effect.ROUTINE, "Assign Class"),
    23: Function(Effect.ROUTINE, "Delay Measurement"),
    24: Function(Effect.ROUTINE, "Record Current Time"),
    OPEN_FILE: Function(Effect.READ, "Open File"),
    27: Function(Effect.PROGRAM, "Delete File", "delete a file"),
    31: Function(Effect.PROGRAM, "Activate Configuration", "activate a configuration"),
    32: Function(Effect.ROUTINE, "Authenticate Request"),
    HOUSEKEEPING + WRITE: Function(Effect.ROUTINE, "Write"),  # of the clock, or of the flag that says it has restarted
    ANALOG + 4: Function(Effect.WRITE, "Operate", "set {}"),
    ANALOG + 5: Function(Effect.WRITE, "Direct Operate", "set {}"),
    ANALOG + 6: Function(Effect.WRITE, "Direct Operate, No Response", "set {}"),
    FILE_CHANGE + WRITE: Function(Effect.PROGRAM, "Write", "take a file"),
    FILE_CHANGE + OPEN_FILE: Function(Effect.PROGRAM, "Open File", "take a file"),
    LINK + 9: Function(Effect.READ, "Request Link Status"),
}
GROUPS = {10: "output", 12: "output", 20: "counters", 34: "deadbands", 41: "analog output"}


@cython.cfunc
@cython.exceptval(check=False)
def checksum(data: Span) -> cython.int:
    total: cython.int = 0
    at: cython.Py_ssize_t
    for at in range(data.size):
        total ^= u8(data, at)
        for _ in range(8):
            total = total >> 1 ^ (0xA6BC if total & 1 else 0)
    return total ^ 0xFFFF


@cython.cfunc
@cython.exceptval(check=False)
def command_size(objects: Span) -> cython.int:
    """The size of each command under this object header, with its index, or 0 if it is not a list of commands."""
    index: cython.int = u8(objects, 2) >> 4
    if index not in (1, 2) or u8(objects, 2) & 15 not in (7, 8):
        return 0
    if u8(objects, 0) == RELAY_OUTPUT:
        return index + 11
    if u8(objects, 0) == ANALOG_OUTPUT:
        return index + (3 if u8(objects, 1) == 2 else 9 if u8(objects, 1) == 4 else 5)
    return 0


@cython.cfunc
@cython.exceptval(check=False)
def past_authentication(objects: Span) -> Span:
    """In aggressive mode, the number of a challenge and a user come first, and a keyed hash last."""
    return after(objects, 10) if be32(objects, 0) == 0x78030701 else objects


@cython.cfunc
@cython.exceptval(check=False)
def is_alone(objects: Span) -> cython.bint:
    """Whether a time or a flag is too short to hide another object, or has only the keyed hash after it."""
    return objects.size <= 15 or be16(objects, 10 if u8(objects, 0) == 50 else 6) == 0x7809


@cython.final
@cython.cclass
class Dnp3(Industrial):
    opens_with = {0: b"\5"}
    title = "DNP3"
    protocols = (TCP, UDP)
    ports = (20000,)
    functions = FUNCTIONS

    user_data: uint8_t[256]

    def place(self, code: int, space: int, name: str) -> str:
        return GROUPS.get(space) or f"objects of group {space}"

    def unit_name(self, unit: int) -> str:
        return f" of station {unit}"

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if not u8(data, 10) & 0x40:  # it goes on with something that began in another frame
            return 11
        function: cython.int = u8(data, 12)
        start: cython.int = 15 if function >= RESPONSE else 13
        group: cython.int = u8(data, start)
        is_plain: cython.bint = 0 < group <= 60 or group == 80  # no file, string or authentication
        if not has(data, start, 3):  # no objects, but a checksum
            return start + 2
        return start + numbers(after(data, start)) if is_plain and (function <= 24 or start == 15) else start

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if u8(data, 0) != 0x05 or (data.size > 1 and u8(data, 1) != 0x64):
            return NO_MESSAGE
        if not has(data, 0, 10):
            return NEED_MORE
        size: cython.int = u8(data, 2) - 5
        if size < 0 or checksum(first(data, 8)) != le16(data, 8):
            return NO_MESSAGE
        return 10 + size + 2 * ((size + 15) // 16)

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        return True  # by its checksum

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        control: cython.int = u8(message.data, 3)
        to: uint32_t = le16(message.data, 4)
        sender: uint32_t = le16(message.data, 6)
        item: Item = new_item(LINK + 9, to, to << 8 | 16)
        if not control & 0x40:  # the link layer's answer
            return self.answer(message, sender << 8 | 16, ACCEPTED)
        if control & 15 not in (3, 4):
            return self.request(message, cython.address(item)) if control & 0x8F == 0x89 else 0
        segment: Span = self.without_checksums(after(message.data, 10))
        fragment: Span = after(segment, 1)
        if control & 0x80:  # from a master
            head = cython.cast(cython.pointer[Head], message.state)
            if u8(segment, 0) & 0x40:
                head.size = head.parsed = 0
            elif not head.size:
                return 0
            fragment = gather(head, fragment, u8(segment, 0) >> 7)
        elif not u8(segment, 0) & 0x40:
            return 0
        if not has(fragment, 0, 2):
            return 0
        sequence: cython.int = u8(fragment, 0) & 15
        if u8(fragment, 1) == RESPONSE:
            self.read_response(message, fragment, sender << 8 | sequence)
        elif u8(fragment, 1) < RESPONSE:
            item = new_item(u8(fragment, 1), to, to << 8 | sequence)
            self.read_request(message, past_authentication(after(fragment, 2)), cython.address(item))
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def without_checksums(self, blocks: Span) -> Span:
        size: cython.Py_ssize_t = 0
        while blocks.size > 2 and size <= 240:
            block: Span = first(blocks, min(16, blocks.size - 2))
            memcpy(cython.address(self.user_data[size]), block.bytes, block.size)
            size, blocks = size + block.size, after(blocks, 18)
        return Span(bytes=cython.address(self.user_data[0]), size=size)

    @cython.cfunc
    def read_request(self, message: cython.pointer[Message], objects: Span, item: cython.pointer[Item]) -> cython.int:
        function: cython.int = item.code
        item.space, item.unconfirmed = u8(objects, 0), function in (6, 8, 10, 12, 33) or item.unit >= BROADCAST
        if function == WRITE and item.space in (50, 80) and is_alone(objects):
            item.code += HOUSEKEEPING
        elif item.space == 70 and (function == WRITE or (function == OPEN_FILE and le16(objects, 26) > 1)):
            item.code += FILE_CHANGE
        elif function == 1:
            item.detail = le32(objects, 1)
        self.count(item.code)
        if not (3 <= function <= 6 and command_size(objects)):
            return self.request(message, item)
        while command_size(objects):
            size: cython.int = command_size(objects)
            is_wide: cython.bint = u8(objects, 2) & 15 == 8
            has_wide_index: cython.bint = u8(objects, 2) >> 4 == 2
            count: cython.int = le16(objects, 3) if is_wide else u8(objects, 3)
            item.space, item.count = u8(objects, 0), 1
            item.code = function + (ANALOG if u8(objects, 0) == ANALOG_OUTPUT and function != 3 else 0)
            objects = after(objects, 4 + is_wide)
            while count and objects.size:
                item.address = le16(objects, 0) if has_wide_index else u8(objects, 0)
                self.request(message, item)
                count, objects = count - 1, after(objects, size)
        return 0

    @cython.cfunc
    def read_response(self, message: cython.pointer[Message], fragment: Span, tag: uint32_t) -> cython.int:
        objects: Span = past_authentication(after(fragment, 4))
        outcome: cython.int = ABSENT if u8(fragment, 3) & 7 else ACCEPTED  # an unknown function, object or point
        size: cython.int = command_size(objects)
        status: cython.int = u8(objects, 3 + (u8(objects, 2) & 15 == 8) + size) & 127 if size else 0
        if status:
            outcome = ABSENT if status == 4 else REFUSED
        self.answer(message, tag, outcome)
        if objects.size and u8(objects, 0) == 0 and self.is_news(message, digest(0, objects), 600):
            stated: dict = {}  # device attributes: a header with a range of one, a type, a length and the value
            while has(objects, 7, u8(objects, 6)) and u8(objects, 0) == 0 and u8(objects, 2) in (0, 0x17):
                stated[u8(objects, 1)] = words(part(objects, 7, u8(objects, 6)))
                objects = after(objects, 7 + u8(objects, 6))
            self.identify(message, stated.get(252, ""), stated.get(250, ""), stated.get(242, ""), False)
        return 0
