# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Siemens S7comm, and what S7comm-plus leaves in the clear. Both ride on TPKT and COTP."""

import cython
from cython.cimports.libc.stdint import uint64_t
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
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, be32, digest, has, part, starts, u8

from rimewatch.meter.app.ics.requests import Effect, Function

USER_DATA = cython.declare(cython.int, 0x100)  # added to 32 times the group, and the sub-function
SERVICE = cython.declare(cython.int, 0x300)  # the program invocation services of job 0x28
PLUS_STATE = cython.declare(cython.int, 0x3F0)  # added to the operating state that is asked for
PLUS = cython.declare(cython.int, 0x400)  # S7comm-plus function codes begin here as they are
PLUS_WRITE = cython.declare(cython.int, 0x3E0)

COTP_DATA = cython.declare(cython.int, 0xF0)
S7COMM = cython.declare(cython.int, 0x32)
S7COMM_PLUS = cython.declare(cython.int, 0x72)
READ_VAR = cython.declare(cython.int, 4)
WRITE_VAR = cython.declare(cython.int, 5)
ITEM_OK = cython.declare(cython.int, 0xFF)
EXECUTION_UNIT = cython.declare(cython.uint, 52)  # the object, and its attribute 2167 in base 128
OPERATING_STATE = cython.declare(cython.int, 0x9077)

FUNCTIONS = {
    READ_VAR: Function(Effect.READ, "Read Var"),
    WRITE_VAR: Function(Effect.WRITE, "Write Var"),
    0x1A: Function(Effect.PROGRAM, "Request Download", "take a new {}"),
    0x1B: Function(Effect.ROUTINE, "Download Block"),  # the controller sends these two, to fetch what was announced
    0x1C: Function(Effect.ROUTINE, "Download Ended"),
    0x1D: Function(Effect.PROGRAM, "Start Upload", "hand over {}"),
    0x1E: Function(Effect.READ, "Upload"),
    0x1F: Function(Effect.ROUTINE, "End Upload"),
    0x28: Function(Effect.CONTROL, "PI Service", "run a control service"),
    0x29: Function(Effect.CONTROL, "PLC Stop", "stop"),
    0xF0: Function(Effect.ROUTINE, "Setup Communication"),
    SERVICE + 0: Function(Effect.CONTROL, "PI Service P_PROGRAM", "start"),
    SERVICE + 1: Function(Effect.PROGRAM, "PI Service _INSE", "activate {}"),
    SERVICE + 2: Function(Effect.PROGRAM, "PI Service _DELE", "delete {}"),
    SERVICE + 3: Function(Effect.PROGRAM, "PI Service _MODU", "copy its program to ROM"),
    SERVICE + 4: Function(Effect.PROGRAM, "PI Service _GARB", "compress its program memory"),
    SERVICE + 5: Function(Effect.WRITE, "PI Service of a numerical control"),
    USER_DATA + 32 * 1 + 8: Function(Effect.WRITE, "Modify Variable"),
    USER_DATA + 32 * 1 + 9: Function(Effect.CONTROL, "Force", "force inputs or outputs"),
    USER_DATA + 32 * 1 + 10: Function(Effect.CONTROL, "Breakpoint", "halt at a breakpoint"),
    USER_DATA + 32 * 1 + 12: Function(Effect.CONTROL, "Memory Reset", "erase its memory"),
    USER_DATA + 32 * 3 + 1: Function(Effect.READ, "List Blocks"),
    USER_DATA + 32 * 3 + 2: Function(Effect.READ, "List Blocks of Type"),
    USER_DATA + 32 * 3 + 3: Function(Effect.READ, "Get Block Info"),
    USER_DATA + 32 * 4 + 1: Function(Effect.READ, "Read SZL"),
    USER_DATA + 32 * 7 + 2: Function(Effect.ROUTINE, "Set Clock"),
    USER_DATA + 32 * 7 + 4: Function(Effect.ROUTINE, "Set Clock"),
    USER_DATA + 32 * 15 + 1: Function(Effect.PROGRAM, "NC Request Download", "take a new part program"),
    USER_DATA + 32 * 15 + 6: Function(Effect.PROGRAM, "NC Start Upload", "hand over a part program"),
    PLUS_WRITE: Function(Effect.WRITE, "SetMultiVariables (S7comm-plus)"),
    PLUS_STATE + 0: Function(Effect.CONTROL, "SetVariable (S7comm-plus)", "change its operating state"),
    PLUS_STATE + 1: Function(Effect.CONTROL, "SetVariable (S7comm-plus)", "stop"),
    PLUS_STATE + 3: Function(Effect.CONTROL, "SetVariable (S7comm-plus)", "start"),
}
AREAS = {0x1C: "counter", 0x1D: "timer", 0x80: "peripheral byte", 0x81: "input byte", 0x82: "output byte"}
BLOCKS = {"08": "OB", "0A": "DB", "0B": "SDB", "0C": "FC", "0D": "SFC", "0E": "FB", "0F": "SFB"}


@cython.cfunc
@cython.exceptval(check=False)
def service_code(name: Span) -> cython.int:
    if starts(name, b"p_program"):
        return SERVICE
    if starts(name, b"_ins"):
        return SERVICE + 1
    if starts(name, b"_dele"):
        return SERVICE + 2
    if starts(name, b"_modu"):
        return SERVICE + 3
    if starts(name, b"_garb"):
        return SERVICE + 4
    return SERVICE + 5 if starts(name, b"_n_") else 0x28


@cython.cfunc
@cython.exceptval(check=False)
def outcome_of(code: cython.int) -> cython.int:
    return ACCEPTED if code == ITEM_OK else ABSENT if code in (5, 10) else REFUSED  # a bad address, no such object


@cython.cfunc
@cython.exceptval(check=False)
def is_plus_header(body: Span) -> cython.bint:
    return not be16(body, 1) and not be16(body, 5) and PLUS <= be16(body, 3) < PLUS + 0x200


@cython.cfunc
@cython.exceptval(check=False)
def sets_state(body: Span) -> cython.bint:
    is_set_variable: cython.bint = u8(body, 0) == 0x31 and is_plus_header(body) and be16(body, 3) == 0x4F2
    return is_set_variable and be32(body, 14) == EXECUTION_UNIT and be16(body, 19) == OPERATING_STATE


@cython.cfunc
@cython.exceptval(check=False)
def harmless_s7comm(pdu: Span, length: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Passwords are in the security functions, in a numerical control's login, and in the blocks of a program."""
    start: cython.int = 12 if u8(pdu, 1) in (2, 3) else 10
    end: cython.Py_ssize_t = start + be16(pdu, 6)
    if u8(pdu, 0) != S7COMM or length != end + be16(pdu, 8):
        return 0
    parameters: Span = part(pdu, start, be16(pdu, 6))
    function: cython.int = u8(parameters, 0)
    if u8(pdu, 1) == 7 and parameters.size <= 12:
        group: cython.int = u8(parameters, 5) & 15
        if group == 4 and u8(parameters, 6) == 1 and be16(pdu, end + 4) in (0x11, 0x111):  # the order number
            return length
        return end + numbers(after(pdu, end)) if group in (1, 2, 3, 4, 7) else end
    if function in (READ_VAR, WRITE_VAR):
        return end + numbers(after(pdu, end))
    if function == 0x28 and SERVICE <= service_code(after(parameters, 11 + be16(parameters, 8))) < SERVICE + 5:
        return end
    return end if 0x1A <= function <= 0x1F or function in (0x29, 0xF0) else start + 1


@cython.final
@cython.cclass
class S7(Industrial):
    title = "S7comm"
    ports = (102,)
    functions = FUNCTIONS

    def place(self, code: int, space: int, name: str) -> str:
        if code == WRITE_VAR and space:
            area = space >> 16
            return AREAS.get(area) or ("flag byte" if area == 0x83 else f"DB{space & 0xFFFF} byte")
        if name[:2] in BLOCKS and name[2:7].isdecimal():
            return f"block {BLOCKS[name[:2]]}{int(name[2:7])}"
        return "program data" if self.functions[code].effect == Effect.PROGRAM else "variables"

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        start: cython.int = 5 + u8(data, 4)
        if u8(data, 5) != COTP_DATA:  # a connection's request, confirmation or end
            return start if u8(data, 5) in (0xE0, 0xD0, 0x80) and start == message.length else 0
        pdu: Span = after(data, 7)
        if u8(pdu, 0) == S7COMM_PLUS and 1 <= u8(pdu, 1) <= 3:
            start = 5 + u8(pdu, 4) if u8(pdu, 1) == 3 else 4
            if sets_state(after(pdu, start)):
                return 7 + start + numbers(after(pdu, start))
            return 7 + start + 9 if is_plus_header(after(pdu, start)) else 11
        return 7 + harmless_s7comm(pdu, message.length - 7)

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if u8(data, 0) != 3:
            return NO_MESSAGE
        if not has(data, 0, 4):
            return NEED_MORE
        return be16(data, 2) if 7 <= be16(data, 2) <= 8200 else NO_MESSAGE

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        data: Span = message.data
        if be16(data, 4) != 0x200 | COTP_DATA:
            return False
        if u8(data, 7) == S7COMM_PLUS:
            return be16(data, 2) == 15 + be16(data, 9)
        header: cython.int = 19 if u8(data, 8) in (2, 3) else 17
        return u8(data, 7) == S7COMM and be16(data, 2) == header + be16(data, 13) + be16(data, 15)

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        if u8(message.data, 5) != COTP_DATA:
            return 0
        pdu: Span = after(message.data, 5 + u8(message.data, 4))
        if message.from_client:
            pdu = gather(cython.cast(cython.pointer[Head], message.state), pdu, u8(message.data, 6) >> 7)
        if u8(pdu, 0) == S7COMM_PLUS:
            return self.read_plus(message, after(pdu, 5 + u8(pdu, 4) if u8(pdu, 1) == 3 else 4))  # 3 has a digest first
        if u8(pdu, 0) != S7COMM or not has(pdu, 0, 11):
            return 0
        role: cython.int = u8(pdu, 1)
        start: cython.int = 12 if role in (2, 3) else 10
        parameters: Span = part(pdu, start, be16(pdu, 6))
        data: Span = after(pdu, start + be16(pdu, 6))
        tag: uint64_t = be16(pdu, 4) << 8
        if role == 1:
            self.read_job(message, parameters, tag)
        elif role == 7:
            self.read_user_data(message, parameters, data, tag)
        elif role in (2, 3):
            self.read_acknowledgement(message, be16(pdu, 10), parameters, data, tag)
        return 0

    @cython.cfunc
    def read_job(self, message: cython.pointer[Message], parameters: Span, tag: uint64_t) -> cython.int:
        item: Item = new_item(u8(parameters, 0), 0, tag)
        if item.code in (0x1A, 0x1D):
            item.name = part(parameters, 10, 7)
        elif item.code == 0x28:
            item.code = service_code(after(parameters, 11 + be16(parameters, 8)))
            item.name = part(parameters, 12, 7 if item.code in (SERVICE + 1, SERVICE + 2) else 0)
        self.count(item.code)
        if item.code not in (READ_VAR, WRITE_VAR):
            return self.request(message, cython.address(item))
        rest: Span = after(parameters, 2)
        number: cython.int
        for number in range(u8(parameters, 1) if item.code == WRITE_VAR else 1):
            if not rest.size:
                break
            item = new_item(item.code, 0, tag + number)
            if u8(rest, 2) == 0x10 and has(rest, 0, 12):  # an address, and not a symbol
                area: cython.int = u8(rest, 8)
                item.space = area << 16 | (be16(rest, 6) if area >= 0x84 else 0)
                item.address, item.count = (be32(rest, 8) & 0xFFFFFF) >> (3 if area >= 0x80 else 0), 1
                if u8(rest, 3) == 2:  # bytes
                    item.count = max(1, be16(rest, 4))
            self.request(message, cython.address(item))
            rest = after(rest, 2 + u8(rest, 1))
        return 0

    @cython.cfunc
    def read_acknowledgement(
        self, message: cython.pointer[Message], error: cython.int, parameters: Span, data: Span, tag: uint64_t
    ) -> cython.int:
        number: cython.int
        if error:
            self.answer(message, tag, ABSENT if error == 0x8104 else REFUSED)  # that one is "not implemented"
        elif u8(parameters, 0) == WRITE_VAR:
            for number in range(min(u8(parameters, 1), data.size)):
                self.answer(message, tag + number, outcome_of(u8(data, number)))
        else:
            self.answer(message, tag, outcome_of(u8(data, 0)) if u8(parameters, 0) == READ_VAR else ACCEPTED)
        return 0

    @cython.cfunc
    def read_user_data(
        self, message: cython.pointer[Message], parameters: Span, data: Span, tag: uint64_t
    ) -> cython.int:
        item: Item = new_item(USER_DATA + 32 * (u8(parameters, 5) & 15) + min(u8(parameters, 6), 31), 0, tag)
        direction: cython.int = u8(parameters, 5) >> 6
        if direction == 1:
            self.count(item.code)
            self.request(message, cython.address(item))
        elif direction == 2:
            self.answer(message, tag, REFUSED if be16(parameters, 10) else ACCEPTED)
            is_modules: cython.bint = item.code == USER_DATA + 32 * 4 + 1 and be16(data, 4) in (0x11, 0x111)
            if is_modules and be16(data, 8) == 28 and self.is_news(message, digest(0, data), 600):
                self.read_identity(message, after(data, 12))
        return 0

    @cython.cfunc
    def read_identity(self, message: cython.pointer[Message], records: Span) -> cython.int:
        """The system status list of modules, whose record 1 has the order number and 7 the firmware."""
        model = firmware = ""
        while has(records, 0, 28):
            if be16(records, 0) == 1:
                model = words(part(records, 2, 20))
            elif be16(records, 0) == 7:
                firmware = f"{u8(records, 25)}.{u8(records, 26)}.{u8(records, 27)}"
            records = after(records, 28)
        return self.identify(message, "", model, firmware, False)

    @cython.cfunc
    def read_plus(self, message: cython.pointer[Message], body: Span) -> cython.int:
        item: Item = new_item(be16(body, 3), 0, be16(body, 7) << 8)
        if not is_plus_header(body):
            return 0
        if u8(body, 0) == 0x31:
            if sets_state(body):
                item.code = PLUS_STATE + (u8(body, 23) if u8(body, 23) in (1, 3) else 0)
            elif item.code == 0x542 and has(body, 14, 4) and not be32(body, 14):  # of no object, so of the program
                item.code = PLUS_WRITE
            self.count(item.code)
            self.request(message, cython.address(item))
        elif u8(body, 0) == 0x32:
            result: uint64_t = 0  # in base 128, with a whole ninth byte. Its low 16 bits are negative for an error.
            at: cython.int
            for at in range(10, 19):
                result = result << 8 | u8(body, at) if at == 18 else result << 7 | u8(body, at) & 127
                if u8(body, at) < 128:
                    break
            self.answer(message, item.tag, REFUSED if result & 0x8000 else ACCEPTED)
        return 0
