# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""IEC 60870-5-104."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint64_t
from cython.cimports.rimewatch.meter.app.ics.industrial import ABSENT, ACCEPTED, REFUSED, Industrial, Item, new_item
from cython.cimports.rimewatch.meter.app.parser import NEED_MORE, NO_MESSAGE, Message
from cython.cimports.rimewatch.meter.core.span import Span, after, has, le16, le32, u8

from rimewatch.meter.app.ics.requests import Effect, Function

SELECT = cython.declare(cython.int, 0x100)  # added to the type of a command that only prepares or is withdrawn
CLEAR_EVENTS = cython.declare(cython.int, 0x269)  # the code of a reset whose qualifier is 2

START = cython.declare(cython.int, 0x68)
READ_COMMAND = cython.declare(cython.int, 102)
REQUESTED = cython.declare(cython.int, 5)  # causes of transmission
ACTIVATION = cython.declare(cython.int, 6)
DEACTIVATION = cython.declare(cython.int, 8)
FILE_TRANSFER = cython.declare(cython.int, 13)
NEGATIVE = cython.declare(cython.int, 0x40)

SWITCHES = {45: "C_SC_NA_1", 46: "C_DC_NA_1", 58: "C_SC_TA_1", 59: "C_DC_TA_1"}
SETTINGS = {
    47: "C_RC_NA_1",
    48: "C_SE_NA_1",
    49: "C_SE_NB_1",
    50: "C_SE_NC_1",
    51: "C_BO_NA_1",
    60: "C_RC_TA_1",
    61: "C_SE_TA_1",
    62: "C_SE_TB_1",
    63: "C_SE_TC_1",
    64: "C_BO_TA_1",
    110: "P_ME_NA_1",
    111: "P_ME_NB_1",
    112: "P_ME_NC_1",
    113: "P_AC_NA_1",
}
ELEMENTS = {  # the types that carry states, measurements and commands, by the bytes of one
    1: (1, 3, 45, 46, 47, 70, 100, 101, 105, 113),
    2: (5, 21, 104, 106),
    3: (9, 11, 48, 49, 110, 111),
    4: (51,),
    5: (7, 13, 15, 20, 50, 112),
    7: (103,),
    8: (30, 31, 58, 59, 60),
    9: (32, 107),
    10: (34, 35, 38, 61, 62),
    11: (39, 40, 64),
    12: (33, 36, 37, 63),
}
FUNCTIONS = {
    **{kind: Function(Effect.OPERATE, name, "operate {}") for kind, name in SWITCHES.items()},
    **{SELECT + kind: Function(Effect.WRITE, name, "select or release {}") for kind, name in SWITCHES.items()},
    **{kind: Function(Effect.WRITE, name, "set {}") for kind, name in SETTINGS.items()},
    100: Function(Effect.READ, "C_IC_NA_1"),
    101: Function(Effect.READ, "C_CI_NA_1"),
    READ_COMMAND: Function(Effect.READ, "C_RD_NA_1"),
    103: Function(Effect.ROUTINE, "C_CS_NA_1"),
    104: Function(Effect.ROUTINE, "C_TS_NA_1"),
    105: Function(Effect.CONTROL, "C_RP_NA_1", "reset"),
    CLEAR_EVENTS: Function(Effect.WRITE, "C_RP_NA_1", "clear its {}"),
    106: Function(Effect.ROUTINE, "C_CD_NA_1"),
    107: Function(Effect.ROUTINE, "C_TS_TA_1"),
    120: Function(Effect.PROGRAM, "F_FR_NA_1", "take a file"),
    **dict.fromkeys(range(121, 128), Function(Effect.ROUTINE, "file transfer")),
}


@cython.final
@cython.cclass
class Iec104(Industrial):
    opens_with = {0: b"\x68"}
    title = "IEC 104"
    ports = (2404,)
    functions = FUNCTIONS

    element_bytes: uint8_t[256]

    def __init__(self) -> None:
        super().__init__()
        for size, kinds in ELEMENTS.items():
            for kind in kinds:
                self.element_bytes[kind] = size

    def place(self, code: int, space: int, name: str) -> str:
        return "event buffer" if code == CLEAR_EVENTS else "point"

    def unit_name(self, unit: int) -> str:
        return f" of station {unit}"

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        if u8(message.data, 2) & 1:
            return 6
        asdu: Span = after(message.data, 6)
        size: cython.int = self.element_bytes[u8(asdu, 0)]
        count: cython.int = u8(asdu, 1) & 127
        if size or u8(asdu, 0) == READ_COMMAND:
            expected: cython.int = 3 + count * size if u8(asdu, 1) > 127 else count * (3 + size)
            return message.length if message.length == 12 + expected else 0
        return 12 if u8(asdu, 2) & 63 in (REQUESTED, FILE_TRANSFER) else 0

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if u8(data, 0) != START:
            return NO_MESSAGE
        if not has(data, 0, 6):
            return NEED_MORE
        length: cython.int = u8(data, 1)
        is_sound: cython.bint = length == 4 if u8(data, 2) & 1 else 10 <= length <= 253
        return 2 + length if is_sound and not u8(data, 4) & 1 else NO_MESSAGE

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        data: Span = message.data
        if u8(data, 2) & 1:  # to start or test the link
            return le32(data, 2) in (0x07, 0x0B, 0x43, 0x83)
        if message.packet.src_port == self.port or message.packet.dst_port == self.port:
            return True
        is_command: cython.bint = 45 <= u8(data, 6) <= 107 and u8(data, 7) == 1 and u8(data, 8) == ACTIVATION
        return is_command and message.length == 2 + u8(data, 1) <= 27

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        asdu: Span = after(message.data, 6)
        if not has(asdu, 0, 9):
            return 0
        kind: cython.int = u8(asdu, 0)
        cause: cython.int = u8(asdu, 2) & 63
        item: Item = new_item(kind, le16(asdu, 4), 0)
        item.address, item.count = le32(asdu, 5) >> 8, kind < 100 or 110 <= kind <= 113
        is_reading: cython.bint = kind == READ_COMMAND or (kind < 45 and cause == REQUESTED)  # answered by the value
        item.tag = cython.cast(uint64_t, item.address) << 24 | item.unit << 8 | (READ_COMMAND if is_reading else kind)
        if cause in (7, 9) or 44 <= cause <= 47 or (is_reading and kind != READ_COMMAND):  # 44 to 47: "unknown ..."
            return self.answer(
                message, item.tag, ABSENT if cause >= 44 else REFUSED if u8(asdu, 2) & NEGATIVE else ACCEPTED
            )
        to_station: cython.bint = message.packet.dst_port == self.port != message.packet.src_port
        if not (cause in (ACTIVATION, DEACTIVATION) or kind == READ_COMMAND or (kind >= 120 and to_station)):
            return 0
        self.count(kind)
        if kind == 105 and u8(asdu, 9) == 2:
            item.code = CLEAR_EVENTS
        if kind not in (45, 46, 58, 59):
            item.unconfirmed = kind == 120
            return self.request(message, cython.address(item))
        objects: Span = after(asdu, 6)
        for _ in range(max(1, u8(asdu, 1)) if u8(asdu, 1) < 128 else 1):
            if has(objects, 0, 4):
                item.address = le32(objects, 0) & 0xFFFFFF
                item.code = kind + (SELECT if u8(objects, 3) >= 128 or cause == DEACTIVATION else 0)
                self.request(message, cython.address(item))
            objects = after(objects, 4 if kind < 58 else 11)
        return 0
