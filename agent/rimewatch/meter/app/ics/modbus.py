# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Modbus/TCP, also over UDP, with Schneider Electric's UMAS inside function 90. On port 502, RTU frames too."""

import cython
from cython.cimports.libc.stdint import uint16_t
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
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, digest, has, le16, part, u8

from rimewatch.meter.app.ics.requests import Effect, Function

State = cython.struct(server_port=uint16_t)

DIAGNOSTIC = cython.declare(cython.int, 0x100)  # added to a sub-function of function 8
UMAS = cython.declare(cython.int, 0x200)  # added to the code inside function 90
COIL = cython.declare(cython.int, 1)
REGISTER = cython.declare(cython.int, 2)
UMAS_ERROR = cython.declare(cython.int, 0xFD)

FUNCTIONS = {
    1: Function(Effect.READ, "Read Coils"),
    2: Function(Effect.READ, "Read Discrete Inputs"),
    3: Function(Effect.READ, "Read Holding Registers"),
    4: Function(Effect.READ, "Read Input Registers"),
    5: Function(Effect.SWITCH, "Write Single Coil"),
    6: Function(Effect.WRITE, "Write Single Register"),
    7: Function(Effect.READ, "Read Exception Status"),
    11: Function(Effect.READ, "Get Comm Event Counter"),
    12: Function(Effect.READ, "Get Comm Event Log"),
    15: Function(Effect.WRITE, "Write Multiple Coils"),
    16: Function(Effect.WRITE, "Write Multiple Registers"),
    17: Function(Effect.READ, "Report Server ID"),
    20: Function(Effect.READ, "Read File Record"),
    21: Function(Effect.WRITE, "Write File Record"),
    22: Function(Effect.WRITE, "Mask Write Register"),
    23: Function(Effect.WRITE, "Read/Write Multiple Registers"),
    24: Function(Effect.READ, "Read FIFO Queue"),
    43: Function(Effect.READ, "Encapsulated Interface Transport"),
    DIAGNOSTIC + 1: Function(Effect.CONTROL, "Restart Communications Option", "restart its communications"),
    DIAGNOSTIC + 3: Function(Effect.WRITE, "Change ASCII Input Delimiter"),
    DIAGNOSTIC + 4: Function(Effect.CONTROL, "Force Listen Only Mode", "stop answering"),
    DIAGNOSTIC + 10: Function(Effect.WRITE, "Clear Counters and Diagnostic Register", "clear its {}"),
    DIAGNOSTIC + 20: Function(Effect.WRITE, "Clear Overrun Counter and Flag", "clear its {}"),
    UMAS + 0x21: Function(Effect.WRITE, "UMAS Write Memory Block"),
    UMAS + 0x23: Function(Effect.WRITE, "UMAS Write Variables"),
    UMAS + 0x25: Function(Effect.WRITE, "UMAS Write Coils and Registers"),
    UMAS + 0x29: Function(Effect.PROGRAM, "UMAS Write Physical Address", "overwrite its system memory"),
    UMAS + 0x30: Function(Effect.PROGRAM, "UMAS Begin Download", "take a new program"),
    UMAS + 0x31: Function(Effect.PROGRAM, "UMAS Download Block", "take a new program"),
    UMAS + 0x33: Function(Effect.PROGRAM, "UMAS Begin Upload", "hand over its program"),
    UMAS + 0x34: Function(Effect.PROGRAM, "UMAS Upload Block", "hand over its program"),
    UMAS + 0x40: Function(Effect.CONTROL, "UMAS Start PLC", "start"),
    UMAS + 0x41: Function(Effect.CONTROL, "UMAS Stop PLC", "stop"),
    UMAS + 0x42: Function(Effect.CONTROL, "UMAS Initialise PLC", "reset its data"),
    UMAS + 0x71: Function(Effect.WRITE, "UMAS Write I/O Object"),
}


@cython.cfunc
@cython.exceptval(check=False)
def is_request(pdu: Span) -> cython.bint:
    """Whether it has exactly the form of one of the common requests."""
    function: cython.int = u8(pdu, 0)
    count: cython.int = be16(pdu, 3)
    if 1 <= function <= 4:
        return pdu.size == 5 and 1 <= count <= 2000
    if function in (15, 16):
        return count > 0 and pdu.size - 6 == u8(pdu, 5) == ((count + 7) // 8 if function == 15 else 2 * count)
    if function == 43:
        return pdu.size == 4 and u8(pdu, 1) == 14
    return pdu.size == 5 and (function == 6 or (function in (5, 8) and count in (0, 0xFF00)))


@cython.cfunc
@cython.exceptval(check=False)
def is_rtu(data: Span) -> cython.bint:
    """Whether it is one frame as on a serial line, which gateways pass through: a unit, a PDU and a CRC."""
    if not 4 <= data.size <= 256:
        return False
    if be16(data, 2) == 0:  # a frame about address 0 opens as a Modbus/TCP header does
        is_short: cython.bint = data.size == 8 and u8(data, 1) <= 16
        if not (is_short or (is_request(part(data, 1, data.size - 3)) and u8(data, 7) != 90)):
            return False
    crc: uint16_t = 0xFFFF
    at: cython.Py_ssize_t
    for at in range(data.size - 2):
        crc ^= u8(data, at)
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return crc == le16(data, data.size - 2)


@cython.final
@cython.cclass
class Modbus(Industrial):
    opens_with = {2: b"\0", 3: b"\0"}
    title = "Modbus"
    protocols = (TCP, UDP)
    ports = (502,)
    functions = FUNCTIONS

    def place(self, code: int, space: int, name: str) -> str:
        if space:
            return "coil" if space == COIL else "holding register"
        return "variables" if code >= UMAS else "diagnostics" if code >= DIAGNOSTIC else "file"

    def unit_name(self, unit: int) -> str:
        return "" if unit in (0, 1, 255) else f" of unit {unit}"  # a device with no gateway answers to these

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_serial(self, message: cython.pointer[Message]) -> cython.bint:
        return (message.packet.dst_port == self.port or message.packet.src_port == self.port) and is_rtu(message.data)

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        if self.is_serial(message):
            return numbers(message.data)
        pdu: Span = after(message.data, 7)
        function: cython.int = u8(pdu, 0)
        if function == 90:  # UMAS keeps a project's password in the memory that it reads and writes
            return 12 if u8(pdu, 2) in (0x40, 0x41) else 10
        if function == 43 and u8(pdu, 1) == 14:  # the maker and model
            return message.length
        return 8 + numbers(after(pdu, 1)) if function & 127 <= 24 else 8

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if self.is_serial(message):
            return data.size
        if u8(data, 2) or u8(data, 3):
            return NO_MESSAGE
        if not has(data, 0, 8):
            return NEED_MORE
        length: cython.int = be16(data, 4)
        return 6 + length if 2 <= length <= (4096 if u8(data, 7) == 90 else 260) else NO_MESSAGE

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        if message.packet.src_port == self.port or message.packet.dst_port == self.port:
            return message.packet.proto == TCP
        pdu: Span = part(message.data, 7, be16(message.data, 4) - 1)
        is_echoed: cython.bint = u8(pdu, 0) in (5, 6, 8)  # the answer looks just like the request
        is_whole: cython.bint = message.length == 7 + pdu.size or be16(message.data, 9 + pdu.size) == 0
        if message.packet.proto != TCP or not (is_whole and is_request(pdu)) or (is_echoed and not message.from_client):
            return False
        cython.cast(cython.pointer[State], message.state).server_port = message.packet.dst_port
        return True

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        server_port: cython.int = cython.cast(cython.pointer[State], message.state).server_port or self.port
        data: Span = message.data
        is_serial: cython.bint = self.is_serial(message)  # its answer repeats the unit, in place of a transaction
        pdu: Span = part(data, 1, data.size - 3) if is_serial else after(data, 7)
        function: cython.int = u8(pdu, 0)
        unit: cython.int = u8(data, 0 if is_serial else 6)
        item: Item = new_item(function, unit, (unit if is_serial else be16(data, 0)) << 8 | function & 127)
        to_server: cython.bint = message.packet.dst_port == server_port
        if message.packet.src_port == server_port and not (to_server and message.from_client):
            return self.read_answer(message, pdu, item.tag)
        if function in (1, 2, 3, 4, 5, 6, 15, 16, 22, 23):
            at: cython.int = 5 if function == 23 else 1  # that one's first range is read
            item.space = COIL if function in (1, 5, 15) else REGISTER
            item.address, item.count = be16(pdu, at), max(1, be16(pdu, at + 2)) if function in (15, 16, 23) else 1
            item.detail = be16(pdu, 3) if function <= 4 else 0  # a table's end can be found by the count alone
        elif function == 8:
            item.code = DIAGNOSTIC + min(be16(pdu, 1), 255)
        elif function == 21:
            item.address, item.count = be16(pdu, 3), 1
        elif function == 90:
            # Newer firmware wraps a reserved request in code 0x38, behind a signature of 32 bytes.
            item.code = UMAS + (u8(pdu, 38) if u8(pdu, 2) == 0x38 and u8(pdu, 36) == 90 else u8(pdu, 2))
        self.count(item.code)
        return self.request(message, cython.address(item))

    @cython.cfunc
    def read_answer(self, message: cython.pointer[Message], pdu: Span, tag: cython.int) -> cython.int:
        function: cython.int = u8(pdu, 0)
        outcome: cython.int = ACCEPTED
        if function >= 128 and u8(pdu, 1) != 5:  # exception 5 says that it has begun the work
            outcome = ABSENT if u8(pdu, 1) in (1, 2, 3, 10, 11) else REFUSED
        elif function == 90 and u8(pdu, 2) == UMAS_ERROR:
            outcome = REFUSED
        code: cython.int = self.answer(message, tag, outcome)
        if function == 43 and u8(pdu, 1) == 14 and self.is_news(message, digest(0, pdu), 600):
            self.read_identity(message, after(pdu, 7))
        elif code == UMAS + 2 and outcome == ACCEPTED and has(pdu, 26, u8(pdu, 25)):
            self.identify(message, "", words(part(pdu, 26, u8(pdu, 25))), f"{u8(pdu, 12):x}.{u8(pdu, 11):02x}", False)
        return 0

    @cython.cfunc
    def read_identity(self, message: cython.pointer[Message], objects: Span) -> cython.int:
        stated: dict = {}
        while has(objects, 2, u8(objects, 1)):
            stated[u8(objects, 0)] = words(part(objects, 2, u8(objects, 1)))
            objects = after(objects, 2 + u8(objects, 1))
        return self.identify(message, stated.get(0, ""), stated.get(1, ""), stated.get(2, ""), False)
