# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""MMS (ISO 9506), as IEC 61850 and ICCP use it. A message is what ISO transport carries."""

import cython
from cython.cimports.libc.stdint import uint8_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.rimewatch.meter.app.ics.ber import Element, element, inner, integer, next_element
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
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    be32,
    digest,
    first,
    holds,
    starts,
    u8,
    until,
)

from rimewatch.meter.app.ics.requests import Effect, Function

REQUEST = cython.declare(cython.int, 0xA0)  # kinds of message
RESPONSE = cython.declare(cython.int, 0xA1)
ERROR = cython.declare(cython.int, 0xA2)
REJECT = cython.declare(cython.int, 0xA4)
IDENTIFY = cython.declare(cython.int, 2)  # services
READ = cython.declare(cython.int, 4)
WRITE = cython.declare(cython.int, 5)
OPERATE = cython.declare(cython.int, 0x105)  # what IEC 61850 means by a write
SELECT = cython.declare(cython.int, 0x205)
REPORTING = cython.declare(cython.int, 0x305)

FUNCTIONS = {
    0: Function(Effect.READ, "Status"),
    1: Function(Effect.READ, "GetNameList"),
    IDENTIFY: Function(Effect.READ, "Identify"),
    3: Function(Effect.WRITE, "Rename", "rename an object"),
    READ: Function(Effect.READ, "Read"),
    WRITE: Function(Effect.WRITE, "Write"),
    OPERATE: Function(Effect.OPERATE, "Operate", "operate {}"),
    SELECT: Function(Effect.WRITE, "Select or Cancel", "select or release {}"),
    REPORTING: Function(Effect.ROUTINE, "Write"),  # every client sets up its reports
    11: Function(Effect.ROUTINE, "DefineNamedVariableList"),
    13: Function(Effect.ROUTINE, "DeleteNamedVariableList"),
    19: Function(Effect.WRITE, "TakeControl", "give it a semaphore"),
    26: Function(Effect.PROGRAM, "InitiateDownloadSequence", "take a new program"),
    27: Function(Effect.ROUTINE, "DownloadSegment"),  # the controller sends these two, to fetch what was announced
    28: Function(Effect.ROUTINE, "TerminateDownloadSequence"),
    29: Function(Effect.PROGRAM, "InitiateUploadSequence", "hand over its program"),
    34: Function(Effect.PROGRAM, "LoadDomainContent", "take a new program"),
    35: Function(Effect.PROGRAM, "StoreDomainContent", "hand over its program"),
    36: Function(Effect.PROGRAM, "DeleteDomain", "delete part of its program"),
    38: Function(Effect.PROGRAM, "CreateProgramInvocation", "change its program"),
    39: Function(Effect.PROGRAM, "DeleteProgramInvocation", "delete part of its program"),
    40: Function(Effect.CONTROL, "Start", "start"),
    41: Function(Effect.CONTROL, "Stop", "stop"),
    42: Function(Effect.CONTROL, "Resume", "start"),
    43: Function(Effect.CONTROL, "Reset", "reset"),
    44: Function(Effect.CONTROL, "Kill", "stop"),
    46: Function(Effect.PROGRAM, "ObtainFile", "take a file"),
    67: Function(Effect.WRITE, "InitializeJournal", "clear a log"),
    75: Function(Effect.WRITE, "FileRename", "rename a file"),
    76: Function(
        Effect.WRITE, "FileDelete", "delete a file"
    ),  # as a station does with the fault records that it has read
}


@cython.cfunc
@cython.exceptval(check=False)
def pdu_in(data: Span) -> Element:
    """Past the session and presentation layers, which test clients leave out."""
    if be32(data, 0) != 0x01000100:
        return element(data)
    found: Element = inner(inner(element(after(data, 4))))
    while found.tag in (0x02, 0x06):  # the context and its syntax
        found = next_element(found)
    return inner(found)


@cython.cfunc
@cython.exceptval(check=False)
def service_in(pdu: Element) -> Element:
    """What follows the number of a request or a response, and any modifiers."""
    number: Element = inner(pdu)
    found: Element = next_element(number)
    if found.tag == 0x30:
        found = next_element(found)
    if number.tag != 0x02 or not 1 <= number.value.size <= 5 or found.tag >> 6 != 2:
        found.tag = -1
    return found


@cython.cfunc
@cython.exceptval(check=False)
def code_of_write(name: Span) -> cython.int:
    """IEC 61850 names a variable by its node, its functional constraint and its object, with `$` between them."""
    constraint: Span = after(name, until(name, b"$").size)
    if starts(constraint, b"$rp$|$br$"):
        return REPORTING
    if not starts(constraint, b"$co$"):
        return WRITE
    if holds(constraint, b"$sbow|$cancel"):
        return SELECT
    return OPERATE if starts(after(constraint, 4), b"pos$|spcso|dpcso") else WRITE  # a switch, and no set point


@cython.cfunc
@cython.exceptval(check=False)
def before_strings(values: Span) -> Span:
    """The start of a list of data, up to the first string."""
    rest: Span = values
    while rest.size:
        found: Element = element(rest)
        if found.tag in (0xA0, 0xA1, 0xA2):  # the list itself, an array or a structure
            rest = after(rest, found.value.bytes - rest.bytes)
        elif found.tag in (0x80, 0x81, 0x83, 0x84, 0x85, 0x86, 0x87, 0x8C, 0x91) and found.value.size <= 9:
            rest = found.rest
        else:
            break
    return first(values, values.size - rest.size)


@cython.final
@cython.cclass
class Mms(Industrial):
    title = "MMS"
    functions = FUNCTIONS

    reference: uint8_t[132]  # a variable's domain and name, as IEC 61850 writes them

    def place(self, code: int, space: int, name: str) -> str:
        return name or "variables"

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        pdu: Element = pdu_in(message.data)
        return be32(message.data, 0) == 0x01000100 and pdu.tag in (REQUEST, RESPONSE) and service_in(pdu).tag > 0

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        """An association may open with a password, so only requests and responses are kept."""
        pdu: Element = pdu_in(message.data)
        service: Element = service_in(pdu)
        if pdu.tag in (ERROR, REJECT) and inner(pdu).tag == 0x80:  # its number and its code, without a description
            return pdu.value.bytes + numbers(first(pdu.value, 16)) - message.data.bytes
        if pdu.tag not in (REQUEST, RESPONSE) or service.tag < 0:
            return 0
        kept: Span = first(service.value, 0)
        if service.number == IDENTIFY or (pdu.tag == REQUEST and service.number == READ):
            kept = service.value
        elif pdu.tag == REQUEST and service.number == WRITE:
            if u8(service.value, 1) != 0x80:  # or the end of its names is not known
                kept = before_strings(inner(service).rest)
        elif service.number in (READ, WRITE):
            kept = before_strings(service.value)
        elif 39 <= service.number <= 44:  # the program's name, without the argument of a start
            kept = inner(service).value if service.tag & 0x20 else service.value
        return kept.bytes + kept.size - message.data.bytes

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        pdu: Element = pdu_in(message.data)
        tag: uint64_t = integer(inner(pdu).value)
        if pdu.tag in (ERROR, REJECT):
            return self.answer(message, tag, ABSENT if pdu.tag == REJECT else REFUSED) if inner(pdu).tag == 0x80 else 0
        service: Element = service_in(pdu)
        if pdu.tag not in (REQUEST, RESPONSE) or service.tag < 0:
            return 0
        if pdu.tag == RESPONSE:
            return self.read_response(message, service, tag)
        self.count(service.number)
        item: Item = new_item(service.number, 0, tag)
        variables: Element = inner(service)
        if service.number != WRITE or variables.tag != 0xA0:  # or it names a list that was defined before
            return self.request(message, cython.address(item))
        variable: Element = inner(variables)
        while variable.tag == 0x30:
            self.aim(cython.address(item), inner(inner(variable)))
            self.request(message, cython.address(item))
            variable = next_element(variable)
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def aim(self, item: cython.pointer[Item], name: Element) -> cython.void:
        """A variable's area is its node and functional constraint."""
        domain: Span = first(inner(name).value, 64 if name.tag == 0xA1 else 0)
        own: Span = first(next_element(inner(name)).value if name.tag == 0xA1 else name.value, 64)
        start: cython.Py_ssize_t = domain.size + (domain.size > 0)
        memcpy(self.reference, domain.bytes, domain.size)
        self.reference[domain.size] = ord("/")
        memcpy(cython.address(self.reference[start]), own.bytes, own.size)
        item.code, item.name = code_of_write(own), Span(bytes=cython.address(self.reference[0]), size=start + own.size)
        item.stem = 0 if item.code == OPERATE else start + until(own, b"$").size + 3

    @cython.cfunc
    def read_response(self, message: cython.pointer[Message], service: Element, tag: uint64_t) -> cython.int:
        failed: cython.bint = service.number == WRITE and inner(service).tag == 0x80
        self.answer(message, tag, REFUSED if failed else ACCEPTED)
        if service.number == IDENTIFY and self.is_news(message, digest(0, service.value), 600):
            model: Element = next_element(inner(service))
            maker, firmware = words(inner(service).value), words(next_element(model).value)
            self.identify(message, maker, words(model.value), firmware, False)
        return 0
