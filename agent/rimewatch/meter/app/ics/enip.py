# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""EtherNet/IP with CIP: connected, unconnected and multiple-service messages, and PCCC inside them."""

import cython
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.ics.industrial import (
    ABSENT,
    ACCEPTED,
    REFUSED,
    Industrial,
    Item,
    new_item,
    words,
)
from cython.cimports.rimewatch.meter.app.ics.pccc import (
    PCCC,
    ROUTE_BYTES,
    harmless_pccc,
    is_pccc_refusal,
    is_pccc_reply,
    is_routed_pccc,
    pccc_code,
)
from cython.cimports.rimewatch.meter.app.ics.values import numbers
from cython.cimports.rimewatch.meter.app.parser import NEED_MORE, NO_MESSAGE, Message
from cython.cimports.rimewatch.meter.core.cache import mix
from cython.cimports.rimewatch.meter.core.protocol import TCP, UDP
from cython.cimports.rimewatch.meter.core.span import Span, after, be64, digest, first, has, le16, le32, part, u8

from rimewatch.meter.app.ics.csp import PCCC_FUNCTIONS
from rimewatch.meter.app.ics.requests import Effect, Function

# A service's meaning depends on the object that it is sent to. One of these is added to its number.
TAG = cython.declare(cython.int, 0x080)
DEVICE = cython.declare(cython.int, 0x100)  # the identity object, and those of a Logix controller as a whole
LOGIC = cython.declare(cython.int, 0x180)  # Logix programs, routines, tasks and types
SESSION = cython.declare(cython.int, 0x200)  # connections, locks, and the trends that a client starts and stops
FILE = cython.declare(cython.int, 0x280)
FIRMWARE = cython.declare(cython.int, 0x300)

HEADER_BYTES = cython.declare(cython.int, 24)
LIST_IDENTITY = cython.declare(cython.int, 0x63)
REGISTER_SESSION = cython.declare(cython.int, 0x65)
SEND_RR_DATA = cython.declare(cython.int, 0x6F)
SEND_UNIT_DATA = cython.declare(cython.int, 0x70)
MULTIPLE_SERVICE = cython.declare(cython.int, 0x0A)
UNCONNECTED_SEND = cython.declare(cython.int, 0x52)
CONNECTION_MANAGER = cython.declare(uint32_t, 0x06)
PCCC_OBJECT = cython.declare(uint32_t, 0x67)
SYMBOL = cython.declare(uint32_t, 0x6B)
CONTROLLER_TYPE = cython.declare(cython.int, 0x0E)
DEEPEST = cython.declare(cython.int, 16)  # messages inside messages

COMMON = {
    0x01: Function(Effect.READ, "Get_Attributes_All"),
    0x02: Function(Effect.WRITE, "Set_Attributes_All"),
    0x03: Function(Effect.READ, "Get_Attribute_List"),
    0x04: Function(Effect.WRITE, "Set_Attribute_List"),
    0x05: Function(Effect.WRITE, "Reset", "reset {}"),  # a counter, or a drive's fault
    0x06: Function(Effect.CONTROL, "Start", "start"),
    0x07: Function(Effect.CONTROL, "Stop", "stop"),
    0x08: Function(Effect.WRITE, "Create", "create {}"),
    0x09: Function(Effect.WRITE, "Delete", "delete {}"),
    0x0D: Function(Effect.WRITE, "Apply_Attributes"),
    0x0E: Function(Effect.READ, "Get_Attribute_Single"),
    0x10: Function(Effect.WRITE, "Set_Attribute_Single"),
    0x15: Function(Effect.WRITE, "Restore", "restore {}"),
    0x16: Function(Effect.WRITE, "Save", "save {}"),
    0x19: Function(Effect.WRITE, "Set_Member"),
    0x1A: Function(Effect.WRITE, "Insert_Member"),
    0x1B: Function(Effect.WRITE, "Remove_Member"),
}
TAG_SERVICES = {
    0x4C: Function(Effect.READ, "Read Tag"),
    0x4D: Function(Effect.WRITE, "Write Tag"),
    0x4E: Function(Effect.WRITE, "Read Modify Write Tag"),
    0x52: Function(Effect.READ, "Read Tag Fragmented"),
    0x53: Function(Effect.WRITE, "Write Tag Fragmented"),
}
FUNCTIONS = {
    **{kind + code: each for kind in (0, TAG, DEVICE, LOGIC, FILE, FIRMWARE) for code, each in COMMON.items()},
    **{TAG + code: each for code, each in TAG_SERVICES.items()},
    **dict.fromkeys(range(SESSION, FILE), Function(Effect.ROUTINE, "a service of the session")),
    DEVICE + 0x05: Function(Effect.CONTROL, "Reset", "reset"),
    TAG + 0x05: Function(Effect.CONTROL, "Reset", "reset its memory"),
    TAG + 0x08: Function(Effect.PROGRAM, "Create", "change its program"),
    TAG + 0x09: Function(Effect.PROGRAM, "Delete", "delete part of its program"),
    LOGIC + 0x08: Function(Effect.PROGRAM, "Create", "change its program"),
    LOGIC + 0x09: Function(Effect.PROGRAM, "Delete", "delete part of its program"),
    FILE + 0x4C: Function(Effect.PROGRAM, "Initiate_Download", "take a file"),
    FIRMWARE + 0x4B: Function(Effect.PROGRAM, "NVS Update", "take new firmware"),
    **PCCC_FUNCTIONS,
}


@cython.cfunc
@cython.exceptval(check=False)
def read_path(path: Span, item: cython.pointer[Item]) -> cython.void:
    """Take the last class and instance, and the first symbol."""
    item.detail = digest(0, path)
    while path.size:
        segment: cython.int = u8(path, 0)
        size: cython.int = 2
        if segment == 0x91:
            size = 2 + u8(path, 1) + (u8(path, 1) & 1)
            if not item.name.size:
                item.name = part(path, 2, u8(path, 1))
        elif segment == 0x34:  # an electronic key
            size = 10
        elif segment >> 5 == 1:
            size = 2 + 2 * (segment & 3)
            value: uint32_t = u8(path, 1) if size == 2 else le16(path, 2) if size == 4 else le32(path, 2)
            if segment >> 2 & 7 == 0:
                item.space = value
            elif segment >> 2 & 7 == 1:
                item.address, item.count = value, 1
        path = after(path, size)


@cython.cfunc
@cython.exceptval(check=False)
def kind_of(item: cython.pointer[Item]) -> cython.int:
    if item.space in (0x68, 0x6C, 0x6D, 0x70):
        return LOGIC
    if item.space in (SYMBOL, 0x6A, 0x72) or (item.name.size and not item.space):  # 0x72 is the controller's memory
        return TAG
    if item.space in (0x01, 0x64, 0x8E):
        return DEVICE
    if item.space in (0x05, CONNECTION_MANAGER, 0x73, 0x74, 0xAC, 0xB2):
        return SESSION
    return FILE if item.space == 0x37 else FIRMWARE if item.space == 0xA1 else 0


@cython.cfunc
@cython.exceptval(check=False)
def pccc_in(data: Span, service: cython.int) -> Span:
    """The three services of the PCCC object put the requester's identity before it, or a DH+ route, or nothing."""
    return after(data, min(u8(data, 0), 7 + 32) if service == 0x4B else ROUTE_BYTES if service == 0x4C else 0)


@cython.cfunc
@cython.exceptval(check=False)
def carries_pccc(reply: Span, service: cython.int) -> cython.bint:
    """A reply does not name its object, and those to reads and writes of tags have the same services."""
    is_framed: cython.bint = (
        u8(reply, 0) >= 7 if service == 0x4B else is_routed_pccc(reply) if service == 0x4C else True
    )
    return 0x4B <= service <= 0x4D and is_framed and is_pccc_reply(pccc_in(reply, service))


@cython.cfunc
@cython.exceptval(check=False)
def harmless_cip(cip: Span, depth: cython.int) -> cython.Py_ssize_t:
    """Services, paths and numbers."""
    service: cython.int = u8(cip, 0) & 127
    is_reply: cython.bint = u8(cip, 0) >> 7
    start: cython.Py_ssize_t = 4 + 2 * u8(cip, 3) if is_reply else 2 + 2 * u8(cip, 1)
    data: Span = after(cip, start)
    item: Item = new_item(service, 0, 0)
    read_path(part(cip, 2, 0 if is_reply else 2 * u8(cip, 1)), cython.address(item))
    if depth > DEEPEST or start > cip.size:
        return 0
    inner: Span
    if service == UNCONNECTED_SEND and item.space == CONNECTION_MANAGER:
        inner = part(data, 4, le16(data, 2))
        size: cython.Py_ssize_t = harmless_cip(inner, depth + 1)
        return start + 4 + size + (numbers(after(data, 4 + size)) if size == inner.size else 0)
    if service == MULTIPLE_SERVICE:
        reached: cython.Py_ssize_t = 2 + 2 * le16(data, 0)
        number: cython.int
        for number in range(le16(data, 0)):
            if le16(data, 2 + 2 * number) != reached:
                return start + reached * (number > 0)
            end: cython.Py_ssize_t = le16(data, 4 + 2 * number) if number + 1 < le16(data, 0) else data.size
            reached += harmless_cip(part(data, reached, end - reached), depth + 1)
        return start + reached
    if item.space == PCCC_OBJECT or (is_reply and carries_pccc(data, service)):
        return cip.size - pccc_in(data, service).size + harmless_pccc(pccc_in(data, service))
    is_transfer: cython.bint = kind_of(cython.address(item)) in (LOGIC, FILE, FIRMWARE)
    return start if is_transfer or (is_reply and service in (0x4B, 0x4F)) else start + numbers(data)


@cython.final
@cython.cclass
class Enip(Industrial):
    opens_with = {0: b"\x63\x65\x6f\x70", 1: b"\0"}
    title = "EtherNet/IP"
    protocols = (TCP, UDP)
    ports = (44818,)
    functions = FUNCTIONS

    def place(self, code: int, space: int, name: str) -> str:
        if code >= PCCC:
            return "data files"
        return f"tag {name}" if name else "tag" if space == SYMBOL else f"class {space:#04x} instance"

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if u8(data, 0) == LIST_IDENTITY and le16(data, 26) == 0x0C:
            return message.length
        if u8(data, 0) not in (SEND_RR_DATA, SEND_UNIT_DATA):
            return HEADER_BYTES + 4 * (u8(data, 0) == REGISTER_SESSION) if u8(data, 0) else 0
        at: cython.Py_ssize_t = 36 + le16(data, 34)  # past the address
        if le16(data, 34) > 4 or le16(data, at) not in (0xB1, 0xB2):
            return HEADER_BYTES
        counted: cython.int = 2 * (le16(data, at) == 0xB1)
        value: Span = part(data, at + 4 + counted, le16(data, at + 2) - counted)
        if counted and is_routed_pccc(value):
            return at + 6 + ROUTE_BYTES + harmless_pccc(after(value, ROUTE_BYTES))
        return at + 4 + counted + harmless_cip(value, 0)

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if u8(data, 1) or u8(data, 0) not in (0, 1, 4, LIST_IDENTITY, 0x64, REGISTER_SESSION, 0x66, 0x6F, 0x70):
            return NO_MESSAGE
        if not has(data, 0, HEADER_BYTES):
            return NEED_MORE
        return NO_MESSAGE if le32(data, 20) else HEADER_BYTES + le16(data, 2)

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        data: Span = message.data
        if u8(data, 0) == REGISTER_SESSION:
            return le16(data, 2) == 4 and le32(data, HEADER_BYTES) == 1
        if u8(data, 0) == LIST_IDENTITY:
            return message.packet.src_port == self.port
        has_items: cython.bint = not le32(data, HEADER_BYTES) and le16(data, 30) == 2 and le16(data, 32) in (0, 0xA1)
        return u8(data, 0) in (SEND_RR_DATA, SEND_UNIT_DATA) and has_items

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        command: cython.int = u8(message.data, 0)
        if command == LIST_IDENTITY and le16(message.data, 26) == 0x0C:
            return self.read_identity(message, after(message.data, 48))
        if command not in (SEND_RR_DATA, SEND_UNIT_DATA):
            return 0
        items: Span = after(message.data, 32)
        for _ in range(min(le16(message.data, 30), 8)):
            value: Span = part(items, 4, le16(items, 2))
            if le16(items, 0) == 0xB1 and is_routed_pccc(after(value, 2)):  # on a connection to a DH+ bridge
                self.read_routed(message, after(value, 2 + ROUTE_BYTES), u8(value, 4))
            elif le16(items, 0) == 0xB1:  # connected, with a sequence count
                self.read_cip(message, after(value, 2), le16(value, 0) + 1, 0)
            elif le16(items, 0) == 0xB2:
                self.read_cip(message, value, be64(message.data, 12), 0)
            items = after(items, 4 + value.size)
        return 0

    @cython.cfunc
    def read_routed(self, message: cython.pointer[Message], pccc: Span, node: cython.int) -> cython.int:
        item: Item = new_item(pccc_code(pccc), node, mix(PCCC, le16(pccc, 2)))
        if is_pccc_reply(pccc):
            return self.answer(message, item.tag, REFUSED if is_pccc_refusal(pccc) else ACCEPTED)
        return self.request(message, cython.address(item))

    @cython.cfunc
    def read_cip(self, message: cython.pointer[Message], cip: Span, tag: uint64_t, depth: cython.int) -> cython.int:
        if not has(cip, 0, 2) or depth > DEEPEST:
            self.cut += message.from_client
            return 0
        service: cython.int = u8(cip, 0)
        if service >= 128:
            return self.read_reply(message, cip, tag, depth)
        item: Item = new_item(service, 0, tag)
        read_path(part(cip, 2, 2 * u8(cip, 1)), cython.address(item))
        data: Span = after(cip, 2 + 2 * u8(cip, 1))
        item.code += kind_of(cython.address(item))
        self.count(item.code)
        if service == MULTIPLE_SERVICE:
            return self.read_several(message, data, tag, depth)
        if service == UNCONNECTED_SEND and item.space == CONNECTION_MANAGER:
            return self.read_cip(message, part(data, 4, le16(data, 2)), tag, depth + 1)
        if item.space == PCCC_OBJECT and 0x4B <= service <= 0x4D:
            item.code, item.count = pccc_code(pccc_in(data, service)), 0
        elif item.name.size:
            item.address = item.count = 0
        return self.request(message, cython.address(item))

    @cython.cfunc
    def read_several(
        self, message: cython.pointer[Message], data: Span, tag: uint64_t, depth: cython.int
    ) -> cython.int:
        """Each ends where the next begins. Those that overlap are not read twice, or a few bytes could cost hours."""
        count: cython.int = min(le16(data, 0), data.size // 2)
        reached: cython.Py_ssize_t = 2 + 2 * count
        number: cython.int
        for number in range(count):
            start: cython.Py_ssize_t = le16(data, 2 + 2 * number)
            end: cython.Py_ssize_t = le16(data, 4 + 2 * number) if number + 1 < count else data.size
            if start < reached or end <= start:
                self.cut += message.from_client
                continue
            self.read_cip(message, part(data, start, end - start), mix(tag + 1, number), depth + 1)
            reached = end
        return 0

    @cython.cfunc
    def read_reply(self, message: cython.pointer[Message], cip: Span, tag: uint64_t, depth: cython.int) -> cython.int:
        status: cython.int = u8(cip, 2)
        data: Span = after(cip, 4 + 2 * u8(cip, 3))
        if u8(cip, 0) == 128 + MULTIPLE_SERVICE:
            return self.read_several(message, data, tag, depth)
        outcome: cython.int = ACCEPTED if status in (0, 6) else ABSENT if status in (4, 5, 8, 0x16) else REFUSED
        if carries_pccc(data, u8(cip, 0) - 128) and is_pccc_refusal(pccc_in(data, u8(cip, 0) - 128)):
            outcome = REFUSED
        if self.answer(message, tag, outcome) == DEVICE + 1 and not status:
            self.read_identity(message, data)
        return 0

    @cython.cfunc
    def read_identity(self, message: cython.pointer[Message], data: Span) -> cython.int:
        """The attributes of the identity object."""
        name: Span = part(data, 15, u8(data, 14))
        if name.size and name.size == u8(data, 14) and self.is_news(message, digest(0, first(data, 8)), 600):
            firmware = f"{u8(data, 6) & 127}.{u8(data, 7):03}"
            self.identify(message, "", words(name), firmware, le16(data, 2) != CONTROLLER_TYPE)
        return 0
