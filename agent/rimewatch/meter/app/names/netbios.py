# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="valid-type, index"
"""NetBIOS over UDP (RFC 1002): the names that hosts register, answer for, and send datagrams under."""

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint64_t
from cython.cimports.rimewatch.meter.app.names.dnswire import (
    IS_RESPONSE,
    Record,
    harmless_records,
    label_at,
    record_at,
    skip_questions,
)
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.app.statements import is_unsaid, text_of
from cython.cimports.rimewatch.meter.core.cache import mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND, UDP
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, copy, digest, find, label, le32, part, u8

from rimewatch.meter.app.names.local_names import LocalName, address_text
from rimewatch.meter.app.statements import Statement

NAME_SERVICE = cython.declare(cython.int, 137)
DATAGRAM_SERVICE = cython.declare(cython.int, 138)
REFRESH = cython.declare(int64_t, 300 * SECOND)
TYPE_NB = cython.declare(cython.int, 32)
QUERY = cython.declare(cython.int, 0)
GROUP = cython.declare(cython.int, 0x8000)
ENCODED_BYTES = cython.declare(cython.int, 32)
WORKSTATION = cython.declare(cython.int, 0x00)  # the last byte of a name, which tells the service
FILE_SERVER = cython.declare(cython.int, 0x20)
UNIX = cython.declare(cython.int, 0x800)  # bits of an announcement's server type
WINDOWS_SERVER = cython.declare(cython.int, 0x8018)  # which may be a domain controller


@cython.final
@cython.cclass
class Netbios(Parser):
    protocols = (UDP,)
    opens_with = {0: b""}
    usual_ports = (NAME_SERVICE, DATAGRAM_SERVICE)
    emits = (LocalName, Statement)

    repeats: Repeats

    def __init__(self) -> None:
        self.repeats = Repeats()

    def counters(self) -> dict[str, int]:
        return {"netbios_names_shed": self.repeats.shed}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.packet.src_port == NAME_SERVICE or message.packet.dst_port in (NAME_SERVICE, DATAGRAM_SERVICE)

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        return 0 if message.packet.dst_port == DATAGRAM_SERVICE else harmless_records(message.data)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        data: Span = message.data
        if not self.wanted:
            return 0
        if message.packet.dst_port == DATAGRAM_SERVICE:
            self.read_announcement(message, after(data, find(data, b"\\mailslot\\browse")))
            is_datagram: cython.bint = 0x10 <= u8(data, 0) <= 0x12  # to one host, a group, or all
            return self.tell(message, label_at(data, 14), part(data, 4, 4), False) if is_datagram else 0
        flags: cython.int = be16(data, 2)
        operation: cython.int = flags >> 11 & 15
        answers: cython.bint = flags & IS_RESPONSE and operation == QUERY and not flags & 15
        registers: cython.bint = not flags & IS_RESPONSE and operation in (5, 8, 9, 15)  # also refresh and multi-homed
        if answers or registers:
            record: Record = record_at(data, skip_questions(data))
            if record.kind == TYPE_NB and not be16(record.value, 0) & GROUP:
                self.tell(message, label_at(data, record.name), part(record.value, 2, 4), answers)
        return 0

    @cython.cfunc
    def read_announcement(self, message: cython.pointer[Message], data: Span) -> cython.int:
        """Of a host or a master browser (MS-BRWS). `data` begins with the zero that ends the mailslot's name."""
        if u8(data, 1) in (1, 15) and is_unsaid(self.repeats, message, digest(0, after(data, 33))):
            offers = le32(data, 25)
            role = "unix" if offers & UNIX else "server" if offers & WINDOWS_SERVER else "workstation"
            text = f"{role}; {u8(data, 23)}.{u8(data, 24)}; {text_of(after(data, 33))}"
            self.emit(message, Statement, ("NetBIOS", text))
        return 0

    @cython.cfunc
    def tell(self, message: cython.pointer[Message], encoded: Span, address: Span, asked: cython.bint) -> cython.int:
        """Each byte of a name is sent as two letters from A to P."""
        if encoded.size != ENCODED_BYTES or address.size != 4:
            return 0
        plain = cython.declare(uint8_t[16])
        size: cython.int = 0
        i: cython.int
        for i in range(16):
            plain[i] = (u8(encoded, 2 * i) - 1 & 15) << 4 | u8(encoded, 2 * i + 1) - 1 & 15
            size = i + 1 if i < 15 and plain[i] > ord(" ") else size
        name = cython.declare(Span)
        name.bytes, name.size = plain, size
        subject: uint64_t = mix(digest(asked, name), digest(0, address))
        if size and plain[15] in (WORKSTATION, FILE_SERVER) and self.repeats.is_news(message.packet, subject, REFRESH):
            self.emit(message, LocalName, ("NetBIOS", label(name), address_text(copy(address)), asked, False))
        return 0
