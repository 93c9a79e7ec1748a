# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="has-type"
"""The part of DNS over UDP that shows forgery: answers that disagree, and servers that only ever point inside."""

import mmap

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.names.dnswire import (
    HEADER_BYTES,
    IS_RESPONSE,
    MAX_LABELS,
    MAX_RECORDS,
    TYPE_A,
    Record,
    is_address,
    label_at,
    next_label,
    record_at,
    skip_name,
)
from cython.cimports.rimewatch.meter.app.names.forgery import Query, Reply
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.core.addresses import is_host, is_private
from cython.cimports.rimewatch.meter.core.cache import Cache, mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND
from cython.cimports.rimewatch.meter.core.span import Span, be16, be32, digest, label, part
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.layout import AppEvent

BITS = cython.declare(cython.int, 11)
PATIENCE = cython.declare(int64_t, 3 * SECOND)  # a later answer belongs to another query with the same ID
MEMORY = cython.declare(int64_t, 3600 * cython.cast(int64_t, SECOND))
REFRESH = cython.declare(int64_t, 60 * SECOND)
AUTHORITATIVE = cython.declare(cython.int, 0x400)
NO_SUCH_NAME = cython.declare(cython.int, 3)


class Conflict(AppEvent):
    """One more answer than there were queries, with no address in common with the first. This packet is the later."""

    name: str
    addresses: tuple[int, int]  # an IPv4 address of each answer, or 0
    first_mac: int
    same_path: bool  # both came with the same TTL
    query_seen: bool


class InwardAnswer(AppEvent):
    """A private address, or its own, from a server that has given no other kind for an hour."""

    name: str
    address: int
    overridden: bool  # it is given on the server's own authority, and may not be cached, as from a hosts file


@cython.cfunc
def question_of(data: Span) -> str:
    labels: list = []
    at: cython.Py_ssize_t = HEADER_BYTES
    while label_at(data, at).size and len(labels) < MAX_LABELS:
        labels.append(label(label_at(data, at)))
        at = next_label(data, at)
    return ".".join(labels)[:253]


@cython.cfunc
@cython.exceptval(check=False)
def reply_in(message: cython.pointer[Message], at: cython.Py_ssize_t) -> Reply:
    reply: Reply = Reply(mac=message.packet.src_mac, addresses=0, again=0, first=0, ttl=message.packet.ttl)
    for _ in range(min(be16(message.data, 6), MAX_RECORDS)):
        record: Record = record_at(message.data, at)
        at = record.end
        if is_address(record):
            hashed: uint64_t = mix(1, digest(0, record.value))
            reply.addresses |= cython.cast(uint64_t, 1) << (hashed >> 58)
            reply.again |= cython.cast(uint64_t, 1) << (hashed >> 52 & 63)
            reply.first = reply.first or (be32(record.value, 0) if record.kind == TYPE_A else 0)
    return reply


class Forgery:
    def __init__(self) -> None:
        self.memory = mmap.mmap(-1, cython.sizeof(Query) << BITS, flags=mmap.MAP_PRIVATE)
        view: cython.uchar[::1] = self.memory
        self.queries = cython.cast(cython.pointer[Query], cython.address(view[0]))
        self.honest, self.repeats = Cache(10), Repeats()

    def take(self, parser: Parser, message: cython.pointer[Message]) -> cython.int:
        data: Span = message.data
        packet: cython.pointer[Packet] = message.packet
        end: cython.Py_ssize_t = skip_name(data, HEADER_BYTES) + 4
        if be16(data, 4) != 1 or end > data.size or data.size < message.length:
            return 0
        # The same for both directions.
        hosts: uint64_t = mix(1, packet.src_lo ^ packet.src_port) + mix(1, packet.dst_lo ^ packet.dst_port)
        name: uint32_t = digest(0, part(data, HEADER_BYTES, end - HEADER_BYTES))
        key: uint64_t = mix(mix(hosts, name), cython.cast(uint64_t, packet.segment) << 16 | be16(data, 0))
        query: cython.pointer[Query] = self.queries + (key >> (64 - BITS))
        is_new: cython.bint = query.key != key or packet.time - query.time > PATIENCE
        if not be16(data, 2) & IS_RESPONSE:
            if query.key != key or packet.time - query.time > REFRESH:  # a retry may come long after
                query.key, query.asked, query.answered = key, 0, 0
            query.time, query.asked = packet.time, min(query.asked + 1, 255)
            return 0
        if packet.src_port != 53 or be16(data, 2) & 15 not in (0, NO_SUCH_NAME):
            return 0
        if is_new and (query.key != key or query.answered >= query.asked):
            query.key, query.time, query.asked, query.answered = key, packet.time, 0, 0
        reply: Reply = reply_in(message, end)
        query.answered = min(query.answered + 1, 255)
        if query.answered == 1:
            query.reply = reply
        elif query.answered > query.asked:
            self.compare(parser, message, query, reply)
        server: uint64_t = mix(mix(1, packet.src_hi), packet.src_lo)  # not its MAC: a filter may answer in its name
        given: uint64_t = cython.cast(uint64_t, 0xFFFF) << 32 | reply.first
        if not ((is_host(0, given) and is_private(0, given)) or given == packet.src_lo):
            if reply.first:
                self.honest.put(server, 0, packet.time)
        elif not self.honest.holds(server, packet.time - MEMORY) and self.repeats.is_news(packet, name, REFRESH):
            overridden: cython.bint = be16(data, 2) & AUTHORITATIVE != 0 and not record_at(data, end).ttl
            parser.emit(message, InwardAnswer, (question_of(data), reply.first, overridden))
        return 0

    def compare(
        self, parser: Parser, message: cython.pointer[Message], query: cython.pointer[Query], reply: Reply
    ) -> cython.int:
        earlier: Reply = query.reply
        overlap: cython.bint = earlier.addresses & reply.addresses != 0 and earlier.again & reply.again != 0
        if overlap or not earlier.addresses | reply.addresses:
            return 0
        if self.repeats.is_news(message.packet, query.key, PATIENCE):
            evidence = earlier.mac, earlier.ttl == reply.ttl, query.asked != 0
            parser.emit(message, Conflict, (question_of(message.data), (earlier.first, reply.first), *evidence))
        return 0
