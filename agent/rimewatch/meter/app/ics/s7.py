# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Siemens S7comm, and what S7comm-plus leaves in the clear. A message is what ISO transport carries."""

import cython
from cython.cimports.libc.stdint import uint64_t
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
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, be32, digest, has, part, starts, u8

from rimewatch.meter.app.ics.requests import Effect, Function

USER_DATA = cython.declare(cython.int, 0x100)  # added to 32 times the group, and the sub-function
SERVICE = cython.declare(cython.int, 0x300)  # the program invocation services of job 0x28
PLUS_STATE = cython.declare(cython.int, 0x3F0)  # added to the operating state that is asked for
PLUS = cython.declare(cython.int, 0x400)  # S7comm-plus function codes begin here as they are
PLUS_WRITE = cython.declare(cython.int, 0x3E0)
PLUS_TRANSFER = cython.declare(cython.int, 0x3E1)  # and the next two

S7COMM = cython.declare(cython.int, 0x32)
S7COMM_PLUS = cython.declare(cython.int, 0x72)
READ_VAR = cython.declare(cython.int, 4)
WRITE_VAR = cython.declare(cython.int, 5)
ITEM_OK = cython.declare(cython.int, 0xFF)
EXECUTION_UNIT = cython.declare(cython.uint, 52)  # the object, and its attribute 2167 in base 128
OPERATING_STATE = cython.declare(cython.int, 0x9077)
EXPLORE = cython.declare(cython.int, 0x4BB)
CREATE_OBJECT = cython.declare(cython.int, 0x4CA)
DELETE_OBJECT = cython.declare(cython.int, 0x4D4)
GET_STREAMED = cython.declare(cython.int, 0x586)
CODE_ATTRIBUTE = cython.declare(cython.int, 0x9414)  # 2580, in base 128
PLUS_DB = cython.declare(cython.int, 0x8A0E)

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
    PLUS_TRANSFER + 0: Function(Effect.PROGRAM, "CreateObject (S7comm-plus)", "take new {}"),
    PLUS_TRANSFER + 1: Function(Effect.PROGRAM, "DeleteObject (S7comm-plus)", "delete {}"),
    PLUS_TRANSFER + 2: Function(Effect.PROGRAM, "a read of code (S7comm-plus)", "hand over {}"),
    PLUS_STATE + 0: Function(Effect.CONTROL, "SetVariable (S7comm-plus)", "change its operating state"),
    PLUS_STATE + 1: Function(Effect.CONTROL, "SetVariable (S7comm-plus)", "stop"),
    PLUS_STATE + 3: Function(Effect.CONTROL, "SetVariable (S7comm-plus)", "start"),
}
AREAS = {0x1C: "counter", 0x1D: "timer", 0x80: "peripheral byte", 0x81: "input byte", 0x82: "output byte"}
BLOCKS = {"08": "OB", "0A": "DB", "0B": "SDB", "0C": "FC", "0D": "SFC", "0E": "FB", "0F": "SFB"}
PLUS_BLOCKS = {PLUS_DB: "DB", 0x8A12: "FB", 0x8A13: "FC", 0x8A32: "OB"}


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
def plus_body(pdu: Span) -> Span:
    return after(pdu, 5 + u8(pdu, 4) if u8(pdu, 1) == 3 else 4)  # version 3 has a digest first


@cython.cfunc
@cython.exceptval(check=False)
def is_block(object_id: Span) -> cython.bint:
    """Its kind, and a number that does not stand for all of that kind."""
    return be16(object_id, 0) in (PLUS_DB, 0x8A12, 0x8A13, 0x8A32) and be16(object_id, 2) != 0xFFFF


@cython.cfunc
@cython.exceptval(check=False)
def asks_for_code(body: Span) -> cython.bint:
    """Going online reads the names, times and checksums of blocks. An upload reads their code, or all they have."""
    if be16(body, 3) == EXPLORE and not be16(body, 22):  # no filter or list
        return is_block(after(body, 14)) and be16(body, 14) != PLUS_DB
    if be16(body, 3) == GET_STREAMED:
        return be16(body, 21) == CODE_ATTRIBUTE
    at: cython.Py_ssize_t
    for at in range(24, body.size if not u8(body, 22) else 0):
        if be16(body, at) == CODE_ATTRIBUTE and u8(body, at - 1) < 128:
            return True
    return False


@cython.cfunc
@cython.exceptval(check=False)
def aim_at_block(item: cython.pointer[Item], object_id: Span) -> cython.void:
    if is_block(object_id):
        item.space, item.address, item.count = be16(object_id, 0), be16(object_id, 2), 1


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
    functions = FUNCTIONS

    def place(self, code: int, space: int, name: str) -> str:
        if code == WRITE_VAR and space:
            area = space >> 16
            return AREAS.get(area) or ("flag byte" if area == 0x83 else f"DB{space & 0xFFFF} byte")
        if code >= PLUS_TRANSFER and space:
            return f"block {PLUS_BLOCKS[space]}"
        if name[:2] in BLOCKS and name[2:7].isdecimal():
            return f"block {BLOCKS[name[:2]]}{int(name[2:7])}"
        return "program data" if self.functions[code].effect == Effect.PROGRAM else "variables"

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        pdu: Span = message.data
        if u8(pdu, 0) != S7COMM_PLUS or not 1 <= u8(pdu, 1) <= 3:
            return harmless_s7comm(pdu, message.length)
        body: Span = plus_body(pdu)
        return pdu.size - body.size + (numbers(body) if sets_state(body) else 9 if is_plus_header(body) else 0)

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        pdu: Span = message.data
        if u8(pdu, 0) == S7COMM_PLUS:
            return message.length == 8 + be16(pdu, 2)
        return message.length == (12 if u8(pdu, 1) in (2, 3) else 10) + be16(pdu, 6) + be16(pdu, 8)

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        pdu: Span = message.data
        if u8(pdu, 0) == S7COMM_PLUS:
            return self.read_plus(message, plus_body(pdu))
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
            elif item.code == CREATE_OBJECT and be32(body, 14) in (
                1,
                3,
            ):  # in the project, and not in a session
                item.code = PLUS_TRANSFER
                aim_at_block(cython.address(item), after(body, 26 if u8(body, 25) == 0xA1 else 27))
            elif item.code == DELETE_OBJECT and is_block(after(body, 14)):
                item.code = PLUS_TRANSFER + 1
                aim_at_block(cython.address(item), after(body, 14))
            elif item.code in (EXPLORE, GET_STREAMED) and asks_for_code(body):
                item.code = PLUS_TRANSFER + 2
                aim_at_block(cython.address(item), after(body, 14))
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
