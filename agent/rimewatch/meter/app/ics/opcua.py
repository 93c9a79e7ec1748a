# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""OPC UA's binary protocol (IEC 62541-6), where a channel is plain or only signed.

An encrypted message begins like a write or a call once in two billion, so no track is kept of a channel's security.
"""

import cython
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.ics.industrial import (
    ACCEPTED,
    REFUSED,
    Industrial,
    Item,
    new_item,
)
from cython.cimports.rimewatch.meter.app.parser import NEED_MORE, NO_MESSAGE, Message
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    first,
    has,
    le16,
    le32,
    part,
    starts,
    u8,
)

from rimewatch.meter.app.ics.requests import Effect, Function

HEADER_BYTES = cython.declare(cython.int, 24)  # of a message, up to the type of what it carries
WRITE = cython.declare(cython.int, 673)  # types of request. That of the response is three more.
CALL = cython.declare(cython.int, 712)
FAULT = cython.declare(cython.int, 397)
STANDARD_CALL = cython.declare(cython.int, 1)  # what a call is, by its method
CHANGE_STATE = cython.declare(cython.int, 2)
CHANGE_CERTIFICATE = cython.declare(cython.int, 3)
MOST_ITEMS = cython.declare(cython.int, 256)

FUNCTIONS = {
    **dict.fromkeys(range(FAULT, 850), Function(Effect.ROUTINE, "a service of the session")),
    488: Function(Effect.WRITE, "AddNodes", "add nodes"),
    494: Function(Effect.WRITE, "AddReferences", "link nodes"),
    500: Function(Effect.WRITE, "DeleteNodes", "delete nodes"),
    506: Function(Effect.WRITE, "DeleteReferences", "unlink nodes"),
    527: Function(Effect.READ, "Browse"),
    631: Function(Effect.READ, "Read"),
    664: Function(Effect.READ, "HistoryRead"),
    WRITE: Function(Effect.WRITE, "Write"),
    700: Function(Effect.WRITE, "HistoryUpdate", "change its history"),
    CALL: Function(Effect.WRITE, "Call", "run {}"),
    751: Function(Effect.READ, "CreateMonitoredItems"),
    STANDARD_CALL: Function(Effect.ROUTINE, "Call"),
    CHANGE_STATE: Function(Effect.CONTROL, "RequestServerStateChange", "change its operating state"),
    CHANGE_CERTIFICATE: Function(Effect.PROGRAM, "UpdateCertificate", "take a new certificate", is_setting=True),
}
# By the number of a built-in type, the bytes of a value; 0 where that varies.
VALUE_BYTES = cython.declare(
    cython.int[26], [0, 1, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 0, 8, 16, 0, 0, 0, 0, 4, 0, 0, 0, 0, 0, 0]
)


@cython.cfunc
@cython.exceptval(check=False)
def count_at(data: Span) -> cython.Py_ssize_t:
    """The length of a string or an array, where a null one has none."""
    return le32(data, 0) if u8(data, 3) < 128 else 0


@cython.cfunc
@cython.exceptval(check=False)
def after_string(data: Span) -> Span:
    return after(data, 4 + count_at(data))


@cython.cfunc
@cython.exceptval(check=False)
def read_node(data: Span, item: cython.pointer[Item]) -> Span:
    """Take a NodeId: its namespace, and its number or its name. Returns what follows."""
    form: cython.int = u8(data, 0)
    item.space, item.name, item.count = (
        0 if form == 0 else u8(data, 1) if form == 1 else le16(data, 1),
        first(data, 0),
        form <= 2,
    )
    item.address = u8(data, 1) if form == 0 else le16(data, 2) if form == 1 else le32(data, 3) if form == 2 else 0
    if form == 3:
        item.name = part(data, 7, count_at(after(data, 3)))
    if form in (3, 5):
        return after_string(after(data, 3))
    return after(data, 2 if form == 0 else 4 if form == 1 else 7 if form == 2 else 19 if form == 4 else -1)


@cython.cfunc
@cython.exceptval(check=False)
def after_node(data: Span) -> Span:
    item: Item = new_item(0, 0, 0)
    return read_node(data, cython.address(item))


@cython.cfunc
@cython.exceptval(check=False)
def after_extension(data: Span) -> Span:
    data = after_node(data)
    return after_string(after(data, 1)) if u8(data, 0) else after(data, 1)


@cython.cfunc
@cython.exceptval(check=False)
def after_variant(data: Span) -> Span:
    """Nothing, if it is of a kind whose length is not known here."""
    mask: cython.int = u8(data, 0)
    kind: cython.int = mask & 63
    count: cython.Py_ssize_t = count_at(after(data, 1)) if mask & 128 else kind != 0
    data = after(data, -1 if kind > 22 or kind == 18 else 5 if mask & 128 else 1)
    while count and data.size:
        if VALUE_BYTES[kind]:
            data, count = after(data, count * VALUE_BYTES[kind]), 1
        elif kind == 17:
            data = after_node(data)
        elif kind == 22:
            data = after_extension(data)
        elif kind == 21:  # a text, with its language if it has one
            data = (
                after_string(after(data, 1))
                if u8(data, 0) in (1, 2)
                else after_string(after_string(after(data, 1)))
                if u8(data, 0)
                else after(data, 1)
            )
        else:
            data = after_string(after(data, 2 if kind == 20 else 0))
        count -= 1
    return after(data, 4 + 4 * count_at(data)) if mask & 64 else data


@cython.cfunc
@cython.exceptval(check=False)
def after_written(data: Span) -> Span:
    """Past the attribute, the range and the value, with its status and times."""
    data = after_string(after(data, 4))
    mask: cython.int = u8(data, 0)
    data = after_variant(after(data, 1)) if mask & 1 else after(data, 1)
    return after(data, 2 * (mask & 2) + 2 * (mask & 4) + (mask & 8) + (mask >> 3 & 2) + (mask >> 4 & 2))


@cython.cfunc
@cython.exceptval(check=False)
def after_arguments(data: Span) -> Span:
    count: cython.Py_ssize_t = count_at(data)
    data = after(data, 4)
    while count and data.size:
        count, data = count - 1, after_variant(data)
    return data


@cython.cfunc
@cython.exceptval(check=False)
def type_of(data: Span) -> cython.int:
    """Of the request or response that a message begins, or 0."""
    item: Item = new_item(0, 0, 0)
    read_node(after(data, HEADER_BYTES), cython.address(item))
    is_service: cython.bint = u8(data, 0) == ord("M") and not item.space and FAULT <= item.address <= 850
    return item.address if is_service else 0


@cython.cfunc
@cython.exceptval(check=False)
def is_request(kind: cython.int) -> cython.bint:
    """Each request's type is six after the last one's, but for the gaps where their parameters' types stand."""
    return (
        (422 <= kind <= 428 and kind % 6 == 2)
        or (461 <= kind <= 479 and kind % 6 == 5)
        or (488 <= kind <= 506 and kind % 6 == 2)
        or (554 <= kind <= 566 and kind % 6 == 2)
        or (763 <= kind <= 799 and kind % 6 == 1)
        or kind in (437, 527, 533, 615, 621, 631, 664, WRITE, 700, CALL, 751, 826, 832, 841, 847)
    )


@cython.cfunc
@cython.exceptval(check=False)
def call_code(method: uint32_t) -> cython.int:
    """Of a method that the standard defines."""
    if method in (3875, 12912, 11492, 12873, 9111, 9113):  # to refresh alarms and values, or acknowledge them
        return STANDARD_CALL
    return CHANGE_STATE if method == 12886 else CHANGE_CERTIFICATE if method == 13737 else CALL


@cython.final
@cython.cclass
class OpcUa(Industrial):
    opens_with = {0: b"haomcer", 3: b"fca"}
    title = "OPC UA"
    ports = (4840,)
    functions = FUNCTIONS

    def place(self, code: int, space: int, name: str) -> str:
        what = "method" if code == CALL else "node"
        return f"{what} {name}" if name else f"namespace {space} {what}" if code in (WRITE, CALL) else "nodes"

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if u8(data, 0) not in b"HAOMCER":
            return NO_MESSAGE
        if not has(data, 0, 8):
            return NEED_MORE
        is_known: cython.bint = starts(data, b"helf|ackf|opnf|clof|errf|rhef|msgf|msgc|msga")
        return le32(data, 4) if is_known and 16 <= le32(data, 4) <= 1 << 26 else NO_MESSAGE

    @cython.cfunc
    def is_unmistakable(self, message: cython.pointer[Message]) -> cython.bint:
        return type_of(message.data) or (u8(message.data, 0) == ord("H") and not le32(message.data, 8))

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        """Up to its type. Every request goes on with the token of its session."""
        return HEADER_BYTES + 4 if type_of(message.data) else 8

    @cython.cfunc
    def read(self, message: cython.pointer[Message]) -> cython.int:
        kind: cython.int = type_of(message.data)
        body: Span = after_node(after(message.data, HEADER_BYTES))
        item: Item = new_item(kind, 0, le32(message.data, 20))
        if not is_request(kind):
            return self.read_response(message, kind, body, item.tag) if kind == FAULT or is_request(kind - 3) else 0
        self.count(kind)
        if kind not in (WRITE, CALL):
            return self.request(message, cython.address(item))
        body = after_extension(after(after_string(after(after_node(body), 16)), 4))  # the header of every request
        left: cython.Py_ssize_t = count_at(body)
        body = after(body, 4)
        for _ in range(MOST_ITEMS):
            if not left or not body.size:
                break
            body, left, item.code = (
                read_node(after_node(body) if kind == CALL else body, cython.address(item)),
                left - 1,
                kind,
            )
            if kind == CALL and not item.space and item.count:
                item.code = call_code(item.address)
            self.request(message, cython.address(item))
            body = after_arguments(body) if kind == CALL else after_written(body)
        self.cut += left > 0
        return 0

    @cython.cfunc
    def read_response(
        self, message: cython.pointer[Message], kind: cython.int, body: Span, tag: uint64_t
    ) -> cython.int:
        """A write of several values counts as accepted if any was."""
        failed: cython.bint = u8(body, 15) >> 7
        if kind in (WRITE + 3, CALL + 3) and not failed and not u8(body, 16) and not count_at(after(body, 17)):
            results: Span = after_extension(after(body, 21))
            number: cython.Py_ssize_t
            failed = True
            for number in range(min(count_at(results), MOST_ITEMS if kind == WRITE + 3 else 1)):
                failed &= u8(results, 7 + 4 * number) >> 7
        return self.answer(message, tag, REFUSED if failed else ACCEPTED)
