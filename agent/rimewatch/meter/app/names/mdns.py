# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Multicast DNS: the host names under .local, the addresses given for them, and the services that hosts offer."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.app.names.dnswire import (
    HEADER_BYTES,
    IS_RESPONSE,
    MAX_RECORDS,
    Record,
    harmless_records,
    is_address,
    label_at,
    label_digest,
    next_label,
    record_at,
    skip_name,
    skip_questions,
)
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.app.statements import is_unsaid, text_of
from cython.cimports.rimewatch.meter.core.cache import Cache, mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND, UDP
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    be16,
    be32,
    copy,
    digest,
    first,
    label,
    part,
    starts,
    u8,
)

from rimewatch.meter.app.names.local_names import LocalName, address_text
from rimewatch.meter.app.statements import Statement

PORT = cython.declare(cython.int, 5353)
PATIENCE = cython.declare(int64_t, 2 * SECOND)  # a later record is no answer
TYPE_PTR = cython.declare(cython.int, 12)
TYPE_TXT = cython.declare(cython.int, 16)
REFRESH = cython.declare(int64_t, 600 * SECOND)


@cython.cfunc
@cython.exceptval(check=False)
def host_at(data: Span, at: cython.Py_ssize_t) -> Span:
    """HOST, if the name is HOST.local, and not one of the UUIDs that browsers make up for WebRTC."""
    host: Span = label_at(data, at)
    at = next_label(data, at)
    domain: Span = label_at(data, at)
    is_uuid: cython.bint = host.size == 36 and u8(host, 8) == u8(host, 13) == u8(host, 18) == u8(host, 23) == ord("-")
    if is_uuid or domain.size != 5 or not starts(domain, b"local") or label_at(data, next_label(data, at)).size:
        host.size = 0
    return host


@cython.cfunc
@cython.exceptval(check=False)
def speaks_for_itself(message: cython.pointer[Message], at: cython.Py_ssize_t, count: cython.int) -> cython.bint:
    """Reflectors and sleep proxies give others' services, and with them only others' addresses."""
    gives_any: cython.bint = False
    for _ in range(0 if message.packet.src_hi else count):
        record: Record = record_at(message.data, at)
        at = record.end
        if is_address(record) and record.value.size == 4:
            if be32(record.value, 0) == cython.cast(cython.uint, message.packet.src_lo):
                return True
            gives_any = True
    return not gives_any


@cython.final
@cython.cclass
class Mdns(Parser):
    protocols = (UDP,)
    opens_with = {0: b""}
    usual_ports = (PORT,)
    emits = (LocalName, Statement)

    questions: Cache
    repeats: Repeats
    services: Repeats

    def __init__(self) -> None:
        self.questions, self.repeats, self.services = Cache(9), Repeats(), Repeats(12)

    def counters(self) -> dict[str, int]:
        return {"mdns_names_shed": self.repeats.shed, "mdns_services_shed": self.services.shed}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.packet.src_port == PORT or message.packet.dst_port == PORT

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        return harmless_records(message.data)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        if not self.wanted:
            return 0
        if be16(message.data, 2) & IS_RESPONSE:
            return self.read_records(message) if message.packet.src_port == PORT else 0
        if be16(message.data, 8):  # a probe: the asker means to take the name itself
            return 0
        at: cython.Py_ssize_t = HEADER_BYTES
        for _ in range(min(be16(message.data, 4), MAX_RECORDS)):
            host: Span = host_at(message.data, at)
            if host.size:
                self.questions.put(mix(1, label_digest(host)), 0, message.packet.time)
            at = skip_name(message.data, at) + 4
        return 0

    @cython.cfunc
    def read_records(self, message: cython.pointer[Message]) -> cython.int:
        data: Span = message.data
        at: cython.Py_ssize_t = skip_questions(data)
        count: cython.int = min(be16(data, 6) + be16(data, 8) + be16(data, 10), MAX_RECORDS)
        is_own: cython.bint = speaks_for_itself(message, at, count)
        for _ in range(count):
            record: Record = record_at(data, at)
            if not record.kind:
                break
            at = record.end
            if is_own and record.kind == TYPE_TXT:
                self.read_service(message, record.name, record.value)
            elif is_own and record.kind == TYPE_PTR and record.value.size:
                self.read_service(message, record.end - record.value.size, first(data, 0))
            if not (is_address(record) and record.ttl):  # a TTL of 0 says goodbye
                continue
            host: Span = host_at(data, record.name)
            name: uint64_t = mix(1, label_digest(host))
            asked: cython.bint = self.questions.holds(name, message.packet.time - PATIENCE)
            if host.size and self.repeats.is_news(message.packet, mix(name, digest(asked, record.value)), REFRESH):
                fields = "mDNS", label(host), address_text(copy(record.value)), asked, record.flush
                self.emit(message, LocalName, fields)
        return 0

    @cython.cfunc
    def read_service(self, message: cython.pointer[Message], at: cython.Py_ssize_t, texts: Span) -> cython.int:
        """The name `at` is INSTANCE._SERVICE._tcp.local, or in a list of services lacks the instance."""
        instance: Span = label_at(message.data, at)
        service: Span = label_at(message.data, next_label(message.data, at))
        if starts(service, b"_tcp|_udp") == service.size:
            service, instance.size = instance, 0
        subject: uint64_t = mix(digest(digest(0, service), instance), texts.size != 0)
        if u8(service, 0) != ord("_") or not is_unsaid(self.services, message, subject):
            return 0
        fields = [text_of(service), text_of(instance).replace(";", "")]
        while texts.size and len(fields) < 8:
            text: Span = part(texts, 1, u8(texts, 0))
            if starts(text, b"model=|md=|am=|rpmd=|ty=|usb_mdl=|vendor=|ci="):
                fields.append(text_of(text))
            texts = after(texts, 1 + text.size)
        return self.emit(message, Statement, ("mDNS", "; ".join(fields)))
