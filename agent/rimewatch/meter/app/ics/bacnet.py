# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""BACnet/IP over IPv4 and IPv6 (ASHRAE 135, annexes J and U)."""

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
from cython.cimports.rimewatch.meter.app.parser import NO_MESSAGE, Message
from cython.cimports.rimewatch.meter.core.inside import Inside
from cython.cimports.rimewatch.meter.core.protocol import UDP
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, be32, be64, copy, digest, first, has, part, u8
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.app.ics.requests import Effect, Function
from rimewatch.meter.layout import address
from rimewatch.text import printable

UNCONFIRMED = cython.declare(cython.int, 0x100)  # added to a service
VARIANT = cython.declare(cython.int, 0x100)  # a service's variant n has the code service + (n + 2) * VARIANT

READ_PROPERTY = cython.declare(cython.int, 12)
WRITE_PROPERTY = cython.declare(cython.int, 15)
WRITE_MULTIPLE = cython.declare(cython.int, 16)
COMMUNICATION = cython.declare(cython.int, 17)
REINITIALIZE = cython.declare(cython.int, 20)
OBJECT_FIRST = cython.declare(cython.int, 0x0C)  # context tag 0, of four bytes
FORWARDED = cython.declare(cython.int, 0x8104)  # by a BBMD, with the address of its origin
FORWARDED_6 = cython.declare(cython.int, 0x8208)
MAPPED = cython.declare(uint64_t, 0xFFFF00000000)
DOUBLE = cython.declare(cython.int, 0x55)  # the only long value that is no string
DEVICE = cython.declare(uint32_t, 8)
PROGRAM_CHANGE = cython.declare(cython.int, 90)  # properties
FIRMWARE_REVISION = cython.declare(cython.int, 44)
MODEL_NAME = cython.declare(cython.int, 70)
VENDOR_NAME = cython.declare(cython.int, 121)

FUNCTIONS = {
    0: Function(Effect.ROUTINE, "AcknowledgeAlarm"),
    1: Function(Effect.ROUTINE, "ConfirmedCOVNotification"),
    2: Function(Effect.ROUTINE, "ConfirmedEventNotification"),
    5: Function(Effect.READ, "SubscribeCOV"),
    6: Function(Effect.READ, "AtomicReadFile"),
    7: Function(Effect.PROGRAM, "AtomicWriteFile", "take a file"),
    8: Function(Effect.WRITE, "AddListElement"),
    9: Function(Effect.WRITE, "RemoveListElement"),
    10: Function(Effect.WRITE, "CreateObject", "create {}"),
    11: Function(Effect.PROGRAM, "DeleteObject", "delete {}"),
    READ_PROPERTY: Function(Effect.READ, "ReadProperty"),
    14: Function(Effect.READ, "ReadPropertyMultiple"),
    WRITE_PROPERTY: Function(Effect.WRITE, "WriteProperty"),
    WRITE_MULTIPLE: Function(Effect.WRITE, "WritePropertyMultiple"),
    COMMUNICATION: Function(Effect.CONTROL, "DeviceCommunicationControl", "stop communicating"),
    REINITIALIZE: Function(Effect.CONTROL, "ReinitializeDevice", "restart"),
    26: Function(Effect.READ, "ReadRange"),
    27: Function(Effect.WRITE, "LifeSafetyOperation", "silence or reset {}"),
    31: Function(Effect.ROUTINE, "ConfirmedCOVNotificationMultiple"),
    WRITE_PROPERTY + 2 * VARIANT: Function(Effect.CONTROL, "WriteProperty", "load, run or halt {}"),
    COMMUNICATION + 2 * VARIANT: Function(Effect.CONTROL, "DeviceCommunicationControl", "communicate again"),
    REINITIALIZE + 2 * VARIANT: Function(Effect.PROGRAM, "ReinitializeDevice", "hand over a backup"),
    REINITIALIZE + 3 * VARIANT: Function(Effect.PROGRAM, "ReinitializeDevice", "begin or end a restore"),
    **dict.fromkeys(range(UNCONFIRMED, 2 * UNCONFIRMED), Function(Effect.ROUTINE, "an unconfirmed service")),
    UNCONFIRMED + 10: Function(Effect.WRITE, "WriteGroup"),
}
OBJECTS = {
    0: "analog-input",
    1: "analog-output",
    2: "analog-value",
    3: "binary-input",
    4: "binary-output",
    5: "binary-value",
    6: "calendar",
    8: "device",
    10: "file",
    12: "loop",
    13: "multi-state-input",
    14: "multi-state-output",
    15: "notification-class",
    16: "program",
    17: "schedule",
    19: "multi-state-value",
    20: "trend-log",
}


@cython.cfunc
@cython.exceptval(check=False)
def after_tag(data: Span) -> Span:
    """What follows the first tag and its value."""
    at: cython.Py_ssize_t = 1 + (u8(data, 0) >> 4 == 15)
    size: cython.Py_ssize_t = u8(data, 0) & 7
    if size > 5 or u8(data, 0) >> 3 == 2:  # a bracket, or a boolean
        size = 0
    elif size == 5:
        at, size = (at + 1, u8(data, at)) if u8(data, at) < 254 else (at + 3, be16(data, at + 1))
    return after(data, at + size)


@cython.cfunc
@cython.exceptval(check=False)
def aim(item: cython.pointer[Item], tagged: Span) -> cython.void:
    item.space, item.address, item.count = be32(tagged, 1) >> 22, be32(tagged, 1) & 0x3FFFFF, 1


@cython.cfunc
@cython.exceptval(check=False)
def header_bytes(data: Span) -> cython.int:
    """Of the link layer, or -1 if it carries nothing. Over IPv6 it has virtual addresses."""
    kind: cython.int = be16(data, 0)
    if kind in (FORWARDED, 0x8201):
        return 10
    return 25 if kind == FORWARDED_6 else 7 if kind in (0x8202, 0x820C) else 4 if 0x8109 <= kind <= 0x810B else -1


@cython.cfunc
@cython.exceptval(check=False)
def apdu_in(data: Span, stations: cython.pointer[uint32_t]) -> Span:
    """Also gives the stations behind a router: the destination, then the source."""
    npdu: Span = after(data, header_bytes(data))
    control: cython.int = u8(npdu, 1)
    if u8(npdu, 0) != 1 or control & 0x80:
        return first(data, 0)
    rest: Span = after(npdu, 2)
    side: cython.int
    for side in range(2):
        stations[side] = 0
        if control & (0x08 if side else 0x20):
            size: cython.int = u8(rest, 2)
            node: uint32_t = be16(rest, 1 + size) if size > 1 else u8(rest, 3) * size
            stations[side], rest = cython.cast(uint32_t, be16(rest, 0)) << 16 | node, after(rest, 3 + size)
    return after(rest, 1 if control & 0x20 else 0)


@cython.cfunc
@cython.exceptval(check=False)
def harmless_apdu(apdu: Span) -> cython.Py_ssize_t:
    """Up to the first string, or the password that ends a request to restart or to stop communicating."""
    kind: cython.int = u8(apdu, 0) >> 4
    at: cython.int = 3 if kind == 0 else 1 if kind == 1 else 2
    if kind in (0, 3) and u8(apdu, 0) & 8:  # in segments
        at += 2
        if u8(apdu, at - 2):
            return at + 1
    service: cython.int = u8(apdu, at)
    password_tag: cython.int = 16 if kind else 2 if service == COMMUNICATION else 1 if service == REINITIALIZE else 16
    if service in (4, 5) if kind == 1 else service in (18, 19, 21, 22, 23, 24, 25):  # private, text, or keys
        return at + 1
    rest: Span = after(apdu, at + 1)
    while rest.size:
        tag: cython.int = u8(rest, 0)
        if tag >> 4 >= password_tag or (tag & 7 == 5 and tag != DOUBLE) or (tag >> 4 in (6, 7) and not tag & 8):
            break
        rest = after_tag(rest)
    return apdu.size - rest.size


@cython.final
@cython.cclass
class Bacnet(Industrial):
    opens_with = {0: b"\x81\x82"}
    title = "BACnet"
    protocols = (UDP,)
    ports = (47808,)
    functions = FUNCTIONS

    inside = cython.declare(Inside, visibility="public")  # the flow table sets it

    def place(self, code: int, space: int, name: str) -> str:
        return "objects" if code in (10, UNCONFIRMED + 10) else OBJECTS.get(space) or f"type-{space} object"

    def unit_name(self, unit: int) -> str:
        return f" of station {unit & 0xFFFF} on network {unit >> 16}" if unit else ""

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        stations = cython.declare(uint32_t[2])
        apdu: Span = apdu_in(message.data, stations)
        if not apdu.size:
            return 4 if message.length == be16(message.data, 2) else 0
        return message.data.size - apdu.size + harmless_apdu(apdu)

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        return be16(data, 2) if u8(data, 0) in (0x81, 0x82) and u8(data, 1) <= 12 and be16(data, 2) >= 4 else NO_MESSAGE

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        data: Span = message.data
        return be16(data, 2) == message.length and be16(data, header_bytes(data)) & 0xFF50 == 0x100

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        stations = cython.declare(uint32_t[2])
        apdu: Span = apdu_in(message.data, stations)
        if not has(apdu, 0, 2):
            return 0
        if u8(apdu, 0) >> 4 > 1:
            return self.read_answer(message, apdu, stations[1])
        if be16(message.data, 0) in (FORWARDED, FORWARDED_6):
            return self.read_forwarded(message, apdu, stations[0])
        return self.read_request(message, apdu, stations[0])

    @cython.cfunc
    def read_forwarded(self, message: cython.pointer[Message], apdu: Span, station: uint32_t) -> cython.int:
        """Anyone can name an origin, so only a forwarder inside the site is believed."""
        data: Span = message.data
        packet: Packet = message.packet[0]
        original: Message = message[0]
        if u8(apdu, 0) >> 4 and u8(apdu, 1) != 10:  # the broadcasts that a BBMD is there for, which are only counted
            return self.read_request(message, apdu, station)
        if self.inside is not None and self.inside.holds(packet.src_hi, packet.src_lo):
            self.via, original.packet, packet.src_mac = address(packet.src_hi, packet.src_lo), cython.address(packet), 0
            if be16(data, 0) == FORWARDED:
                packet.src_hi, packet.src_lo, packet.src_port = 0, MAPPED | be32(data, 4), be16(data, 8)
            else:
                packet.src_hi, packet.src_lo, packet.src_port = be64(data, 7), be64(data, 15), be16(data, 23)
        self.read_request(cython.address(original), apdu, station)
        self.via = ""
        return 0

    @cython.cfunc
    def read_request(self, message: cython.pointer[Message], apdu: Span, station: uint32_t) -> cython.int:
        unconfirmed: cython.bint = u8(apdu, 0) >> 4
        at: cython.int = 1 if unconfirmed else 5 if u8(apdu, 0) & 8 else 3
        if not has(apdu, at, 1) or (at == 5 and u8(apdu, 3)):  # a later segment
            return 0
        item: Item = new_item(u8(apdu, at) + UNCONFIRMED * unconfirmed, station, station * 256 + u8(apdu, 2))
        item.unconfirmed = unconfirmed
        data: Span = after(apdu, at + 1)
        self.count(item.code)
        if item.code == WRITE_MULTIPLE:
            return self.read_writes(message, data, cython.address(item))
        if item.code == REINITIALIZE and 2 <= u8(data, 1) <= 6:
            item.code += (2 if u8(data, 1) <= 3 else 3) * VARIANT
        elif item.code == COMMUNICATION:
            data = after_tag(data) if u8(data, 0) >> 4 == 0 else data  # past the duration
            item.code += 2 * VARIANT if be16(data, 0) == 0x1900 else 0
        elif u8(data, 0) in (OBJECT_FIRST, 0xC4) and not unconfirmed:
            aim(cython.address(item), data)
            if item.code == WRITE_PROPERTY and be16(data, 5) == 0x1900 | PROGRAM_CHANGE:
                item.code += 2 * VARIANT
        return self.request(message, cython.address(item))

    @cython.cfunc
    def read_writes(self, message: cython.pointer[Message], data: Span, item: cython.pointer[Item]) -> cython.int:
        depth: cython.int = 0
        while data.size:
            tag: cython.int = u8(data, 0)
            if depth == 0 and tag == OBJECT_FIRST:
                aim(item, data)
            elif depth == 1 and tag >> 3 == 1:  # a property of that object
                halts: cython.bint = be16(data, 0) == 0x0900 | PROGRAM_CHANGE
                item.code = WRITE_PROPERTY + 2 * VARIANT if halts else WRITE_MULTIPLE
                self.request(message, item)
            depth += (tag & 15 == 14) - (tag & 15 == 15)
            data = after_tag(data)
        return 0

    @cython.cfunc
    def read_answer(self, message: cython.pointer[Message], apdu: Span, station: uint32_t) -> cython.int:
        kind: cython.int = u8(apdu, 0) >> 4
        if kind == 4 or (kind == 7 and not u8(apdu, 0) & 1):  # acknowledges a segment, or is the client giving up
            return 0
        # An unknown object or service is absent. An unknown property is not: a workstation asks for all that may exist.
        is_absent: cython.bint = (kind == 5 and be16(apdu, 5) == 0x911F) or (kind == 6 and u8(apdu, 2) == 9)
        self.answer(message, station * 256 + u8(apdu, 1), ACCEPTED if kind < 4 else ABSENT if is_absent else REFUSED)
        is_of_device: cython.bint = u8(apdu, 2) == READ_PROPERTY and be32(apdu, 4) >> 22 == DEVICE and not station
        if u8(apdu, 0) == 0x30 and is_of_device and u8(apdu, 8) == 0x19 and u8(apdu, 11) >> 3 == 14:  # a string
            self.read_identity(message, u8(apdu, 9), after(apdu, 11))
        return 0

    @cython.cfunc
    def read_identity(self, message: cython.pointer[Message], prop: cython.int, tagged: Span) -> cython.int:
        if prop not in (VENDOR_NAME, MODEL_NAME, FIRMWARE_REVISION) or not self.is_news(
            message, digest(0, tagged), 600
        ):
            return 0
        value: Span = part(tagged, 2, u8(tagged, 1)) if u8(tagged, 0) & 7 == 5 else part(tagged, 1, u8(tagged, 0) & 7)
        text = words(after(value, 1))
        if u8(value, 0) == 4:  # the character set
            text = printable(copy(first(after(value, 1), 128)).decode("utf-16-be", "replace"))
        stated: dict = {prop: text}
        maker, model = stated.get(VENDOR_NAME, ""), stated.get(MODEL_NAME, "")
        return self.identify(message, maker, model, stated.get(FIRMWARE_REVISION, ""), False)
