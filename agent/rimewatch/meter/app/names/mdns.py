# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Multicast DNS: the host names under .local, and the addresses given for them."""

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
from cython.cimports.rimewatch.meter.core.cache import Cache, mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND, UDP
from cython.cimports.rimewatch.meter.core.span import Span, be16, copy, digest, label, starts, u8

from rimewatch.meter.app.names.local_names import LocalName, address_text

PORT = cython.declare(cython.int, 5353)
PATIENCE = cython.declare(int64_t, 2 * SECOND)  # a later record is no answer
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


@cython.final
@cython.cclass
class Mdns(Parser):
    protocols = (UDP,)
    emits = (LocalName,)

    questions: Cache
    repeats: Repeats

    def __init__(self) -> None:
        self.questions, self.repeats = Cache(9), Repeats()

    def counters(self) -> dict[str, int]:
        return {"mdns_names_shed": self.repeats.shed}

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
        for _ in range(min(be16(data, 6) + be16(data, 8) + be16(data, 10), MAX_RECORDS)):
            record: Record = record_at(data, at)
            if not record.kind:
                break
            at = record.end
            if not (is_address(record) and record.ttl):  # a TTL of 0 says goodbye
                continue
            host: Span = host_at(data, record.name)
            name: uint64_t = mix(1, label_digest(host))
            asked: cython.bint = self.questions.holds(name, message.packet.time - PATIENCE)
            if host.size and self.repeats.is_news(message.packet, mix(name, digest(asked, record.value)), REFRESH):
                fields = "mDNS", label(host), address_text(copy(record.value)), asked, record.flush
                self.emit(message, LocalName, fields)
        return 0
