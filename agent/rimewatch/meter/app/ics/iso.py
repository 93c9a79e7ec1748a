# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""ISO transport over TCP (RFC 1006), which carries both S7comm and MMS, on one port."""

from collections.abc import Collection

import cython
from cython.cimports.rimewatch.meter.app.ics.industrial import (
    Head,
    Industrial,
    gather,
)
from cython.cimports.rimewatch.meter.app.parser import NEED_MORE, NO_MESSAGE, Message, Parser
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    be16,
    has,
    part,
    u8,
)

from rimewatch.meter.app.ics.mms import Mms
from rimewatch.meter.app.ics.requests import EVENTS
from rimewatch.meter.app.ics.s7 import S7

COTP_DATA = cython.declare(cython.int, 0xF0)
HEADER_BYTES = cython.declare(cython.int, 7)  # TPKT's, and that of COTP's data


@cython.final
@cython.cclass
class IsoTransport(Parser):
    """It cuts the stream into messages, and gives each to the parser that knows its first byte."""

    ports = (102,)
    opens_with = {0: b"\3"}
    emits = EVENTS
    framed = True

    s7 = cython.declare(Industrial, visibility="readonly")
    mms = cython.declare(Industrial, visibility="readonly")

    def __init__(self) -> None:
        self.s7, self.mms = S7(), Mms()

    def subscribe(self, kinds: Collection[type], events: list) -> None:
        Parser.subscribe(self, kinds, events)
        self.s7.subscribe(kinds, events)
        self.mms.subscribe(kinds, events)

    def counters(self) -> dict[str, int]:
        return self.s7.counters() | self.mms.counters()

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if u8(data, 0) != 3:
            return NO_MESSAGE
        if not has(data, 0, 4):
            return NEED_MORE
        return be16(data, 2) if HEADER_BYTES <= be16(data, 2) <= 8200 else NO_MESSAGE

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        size: cython.Py_ssize_t = self.measure(message)
        if size == NO_MESSAGE or message.server_port == 102:
            return size != NO_MESSAGE
        if not NEED_MORE < size <= message.length or be16(message.data, 4) != 0x200 | COTP_DATA:
            return False
        carried: Message = message[0]
        carried.data, carried.length = part(message.data, HEADER_BYTES, size - HEADER_BYTES), size - HEADER_BYTES
        return self.reader_of(carried.data).is_unmistakable(cython.address(carried))

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        data: Span = message.data
        if be16(data, 4) != 0x200 | COTP_DATA:  # a connection's request, confirmation or end
            return message.length if u8(data, 5) in (0xE0, 0xD0, 0x80) and 5 + u8(data, 4) == message.length else 0
        carried: Message = message[0]
        carried.data, carried.length = after(data, HEADER_BYTES), message.length - HEADER_BYTES
        return HEADER_BYTES + self.reader_of(carried.data).harmless(cython.address(carried))

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        if not self.wanted or u8(message.data, 5) != COTP_DATA:
            return 0
        carried: Message = message[0]
        carried.data = after(message.data, 5 + u8(message.data, 4))
        if message.from_client:
            carried.data = gather(
                cython.cast(cython.pointer[Head], message.state), carried.data, u8(message.data, 6) >> 7
            )
        return self.reader_of(carried.data).read(cython.address(carried))

    @cython.cfunc
    @cython.inline
    def reader_of(self, pdu: Span) -> Industrial:
        return self.s7 if u8(pdu, 0) in (0x32, 0x72) else self.mms
