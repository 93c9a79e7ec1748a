# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""LLMNR, by which Windows asks the whole link for a name that DNS does not know."""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.rimewatch.meter.app.names.dnswire import (
    IS_RESPONSE,
    Record,
    harmless_records,
    is_address,
    label_at,
    label_digest,
    record_at,
    skip_questions,
)
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.core.protocol import SECOND, UDP
from cython.cimports.rimewatch.meter.core.span import Span, be16, copy, digest, label

from rimewatch.meter.app.names.local_names import LocalName, address_text

PORT = cython.declare(cython.int, 5355)
REFRESH = cython.declare(int64_t, 300 * SECOND)


@cython.final
@cython.cclass
class Llmnr(Parser):
    protocols = (UDP,)
    opens_with = {0: b""}
    usual_ports = (PORT,)
    emits = (LocalName,)

    repeats: Repeats

    def __init__(self) -> None:
        self.repeats = Repeats()

    def counters(self) -> dict[str, int]:
        return {"llmnr_names_shed": self.repeats.shed}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.packet.src_port == PORT or message.packet.dst_port == PORT

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        return harmless_records(message.data)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        data: Span = message.data
        if not (self.wanted and message.packet.src_port == PORT and be16(data, 2) & IS_RESPONSE and be16(data, 6)):
            return 0
        record: Record = record_at(data, skip_questions(data))
        host: Span = label_at(data, record.name)
        subject: cython.uint = digest(label_digest(host), record.value)
        if is_address(record) and host.size and self.repeats.is_news(message.packet, subject, REFRESH):
            self.emit(message, LocalName, ("LLMNR", label(host), address_text(copy(record.value)), True, False))
        return 0
