# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Allen-Bradley's PCCC commands, and CSP, in which a PLC-5 or an SLC took them before EtherNet/IP."""

import cython
from cython.cimports.rimewatch.meter.app.ics.industrial import (
    ACCEPTED,
    REFUSED,
    Industrial,
    Item,
    new_item,
)
from cython.cimports.rimewatch.meter.app.ics.pccc import (
    PCCC,
    PCCC_BASIC,
    PCCC_DIAGNOSTIC,
    PCCC_PLC2,
    PCCC_RUN,
    PCCC_STOP,
    harmless_pccc,
    is_pccc_refusal,
    is_pccc_reply,
    pccc_code,
)
from cython.cimports.rimewatch.meter.app.parser import NEED_MORE, NO_MESSAGE, Message
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    be16,
    be32,
    has,
    le16,
    u8,
)

from rimewatch.meter.app.ics.requests import Effect, Function

HEADER_BYTES = cython.declare(cython.int, 28)
CONNECT = cython.declare(cython.int, 1)
CARRY = cython.declare(cython.int, 7)

PCCC_FUNCTIONS = {
    **dict.fromkeys(
        [PCCC + code for code in (0x00, 0x02, 0x03, 0x26, 0x67, 0x79, 0xA9, 0xAA, 0xAB, 0xAF)],
        Function(Effect.WRITE, "PCCC Write"),
    ),
    PCCC + 0x05: Function(Effect.PROGRAM, "PCCC Download Request", "take a new program"),
    PCCC + 0x06: Function(Effect.PROGRAM, "PCCC Upload", "hand over its program"),
    PCCC + 0x07: Function(Effect.CONTROL, "PCCC Shutdown", "stop"),
    PCCC + 0x08: Function(Effect.PROGRAM, "PCCC Physical Write", "overwrite its system memory"),
    PCCC + 0x0A: Function(Effect.CONTROL, "PCCC Restart Request", "restart"),
    PCCC + 0x18: Function(Effect.PROGRAM, "PCCC Write Bytes Physical", "overwrite its system memory"),
    PCCC + 0x3A: Function(Effect.CONTROL, "PCCC Set CPU Mode", "change its operating mode"),
    PCCC + 0x50: Function(Effect.PROGRAM, "PCCC Download All Request", "take a new program"),
    PCCC + 0x52: Function(Effect.PROGRAM, "PCCC Download Completed", "take a new program"),
    PCCC + 0x53: Function(Effect.PROGRAM, "PCCC Upload All Request", "hand over its program"),
    PCCC + 0x57: Function(Effect.CONTROL, "PCCC Initialize Memory", "erase its memory"),
    PCCC + 0x80: Function(Effect.CONTROL, "PCCC Change Mode", "change its operating mode"),
    PCCC + 0x41: Function(Effect.WRITE, "PCCC Disable Forces", "release its forced bits"),
    PCCC + 0x8F: Function(Effect.PROGRAM, "PCCC Apply Port Configuration", "change its ports", is_setting=True),
    PCCC_STOP: Function(Effect.CONTROL, "PCCC Change Mode", "stop"),
    PCCC_RUN: Function(Effect.CONTROL, "PCCC Change Mode", "start"),
    PCCC_PLC2 + 0: Function(Effect.CONTROL, "PCCC Disable Outputs", "switch off its outputs"),
    PCCC_PLC2 + 1: Function(Effect.CONTROL, "PCCC Enable Outputs", "switch on its outputs"),
    PCCC_PLC2 + 3: Function(Effect.CONTROL, "PCCC Enable PLC Scanning", "start"),
    PCCC_PLC2 + 4: Function(Effect.PROGRAM, "PCCC Enter Download Mode", "take a new program"),
    PCCC_PLC2 + 6: Function(Effect.PROGRAM, "PCCC Enter Upload Mode", "hand over its program"),
    PCCC_DIAGNOSTIC + 8: Function(Effect.PROGRAM, "PCCC Set Data Table Size", "change its program"),
    **dict.fromkeys([PCCC_BASIC + command for command in (0, 2, 5, 8)], Function(Effect.WRITE, "PCCC Write")),
    PCCC_BASIC + 3: Function(Effect.PROGRAM, "PCCC Physical Write", "overwrite its system memory"),
}


@cython.cfunc
@cython.exceptval(check=False)
def pccc_in(data: Span) -> Span:
    """Past the two stations, and a longer route if it goes on to another link."""
    return after(data, HEADER_BYTES + (15 if u8(data, HEADER_BYTES + 3) else 4) if u8(data, 1) == CARRY else -1)


@cython.final
@cython.cclass
class Csp(Industrial):
    opens_with = {0: b"\1\2"}
    title = "CSP"
    ports = (2222,)
    functions = PCCC_FUNCTIONS

    def place(self, code: int, space: int, name: str) -> str:
        return "data files"

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if u8(data, 0) not in (1, 2) or (data.size > 1 and u8(data, 1) not in (CONNECT, CARRY)):
            return NO_MESSAGE
        if not has(data, 0, HEADER_BYTES):
            return NEED_MORE
        return HEADER_BYTES + be16(data, 2) if be16(data, 2) <= 2048 else NO_MESSAGE

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        data: Span = message.data
        is_carried: cython.bint = u8(data, 1) == CARRY and not be32(data, 8) and u8(data, HEADER_BYTES + 1) == 5
        return (
            is_carried
            and u8(pccc_in(data), 0) & ~0x40 in (6, 7, 0x0F)
            and HEADER_BYTES + be16(data, 2) == message.length
        )

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        pccc: Span = pccc_in(message.data)
        return message.data.size - pccc.size + harmless_pccc(pccc) if pccc.size else 12

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        pccc: Span = pccc_in(message.data)
        item: Item = new_item(pccc_code(pccc), 0, le16(pccc, 2))
        if not has(pccc, 0, 4):
            return 0
        if is_pccc_reply(pccc):
            return self.answer(message, item.tag, REFUSED if is_pccc_refusal(pccc) else ACCEPTED)
        self.count(item.code)
        return self.request(message, cython.address(item))
