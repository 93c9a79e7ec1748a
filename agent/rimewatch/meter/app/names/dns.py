# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""DNS: the names that answers give to addresses."""

from collections.abc import Collection
from socket import AF_INET, AF_INET6, inet_ntop

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.names.dnswire import harmless_records
from cython.cimports.rimewatch.meter.app.names.forgery import Forgery
from cython.cimports.rimewatch.meter.app.names.lookups import TEN_MINUTES, Domain, Lookups
from cython.cimports.rimewatch.meter.app.names.question import spell
from cython.cimports.rimewatch.meter.app.names.resolved_addresses import Named
from cython.cimports.rimewatch.meter.app.parser import NEED_MORE, Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND, TCP, UDP
from cython.cimports.rimewatch.meter.core.shares import Shares
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, be32, be64, copy, digest, has, part, u8
from cython.cimports.rimewatch.meter.core.window import total
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.app.names.forgery import Conflict, InwardAnswer
from rimewatch.meter.layout import AppEvent

PER_SECOND = 100  # answers passed on. They cost little, and a server whose name is missed looks suspect.
REFRESH = cython.declare(int64_t, 600 * SECOND)  # an unchanged answer is passed on this often
FEW_NAMES = cython.declare(cython.int, 3)
MINUTE = cython.declare(int64_t, 60 * SECOND)
HEADER_BYTES = cython.declare(cython.int, 12)
MAX_RECORDS = cython.declare(cython.int, 32)
MAX_LABELS = cython.declare(cython.int, 40)
A = cython.declare(cython.int, 1)
PTR = cython.declare(cython.int, 12)
AAAA = cython.declare(cython.int, 28)


class Resolved(AppEvent):
    name: str  # that was asked for
    address: str
    by_client: bool = False  # it is no answer, but what a TLS or HTTP client calls the server that it sends to


class DataInNames(AppEvent):
    """A client has sent a few names that leave little doubt.

    They are as long as can be and went `direct` to a server that is nobody's resolver, or they are long and lie under
    a name that the client had kept polling.
    """

    names: int
    direct: bool
    domain: str  # may be empty


@cython.cfunc
def skip_name(data: Span, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Where the name at `at` ends; past the end of the data if it does not. Pointers need not be followed for that."""
    for _ in range(MAX_LABELS):
        if not has(data, at, 1):
            break
        size: cython.int = u8(data, at)
        if not size or size >= 0xC0:
            return at + 1 + (size != 0)
        at += 1 + size
    return data.size + 1


@cython.final
@cython.cclass
class Dns(Parser):
    protocols = (UDP, TCP)
    opens_with = {0: b""}
    usual_ports = (53,)
    emits = (Resolved, DataInNames, Conflict, InwardAnswer)
    framed = True

    named = cython.declare(Named, visibility="readonly")
    lookups = cython.declare(Lookups, visibility="readonly")
    passed: Cache
    shares: Shares
    tells_names: cython.bint
    forgery: Forgery
    repeats: Repeats

    def __init__(self) -> None:
        self.lookups = Lookups()
        self.named, self.passed = Named(), Cache(14)
        self.shares = Shares(per_second=PER_SECOND)
        self.forgery, self.repeats = Forgery(), Repeats(8)

    def subscribe(self, kinds: Collection[type], events: list) -> None:
        Parser.subscribe(self, kinds, events)
        self.tells_names = Resolved in kinds

    def counters(self) -> dict[str, int]:
        return {"dns_answers_shed": self.shares.shed + self.repeats.shed + self.forgery.repeats.shed}

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.packet.src_port == 53 or message.packet.dst_port == 53

    @cython.cfunc
    def measure(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        return 2 + be16(message.data, 0) if has(message.data, 0, 2) else NEED_MORE

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        prefix: cython.int = 2 * (message.packet.proto == TCP)
        size: cython.Py_ssize_t = harmless_records(after(message.data, prefix))
        return prefix + size if size else 0

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        data: Span = after(message.data, 2 if message.packet.proto == TCP else 0)
        if self.wanted and message.packet.proto == UDP:
            self.forgery.take(self, message)
        domain: cython.pointer[Domain] = self.lookups.take(message, data)
        if domain and self.wanted:
            self.tell_data(message, domain)
        is_answer: cython.bint = be16(data, 2) & 0xF80F == 0x8000 and be16(data, 4) == 1  # no error, one question
        if not (is_answer and message.packet.src_port == 53):
            return 0
        at: cython.Py_ssize_t = skip_name(data, HEADER_BYTES)
        question: Span = part(data, HEADER_BYTES, at - HEADER_BYTES)
        asked: uint32_t = digest(0, question)
        at += 4
        for _ in range(min(be16(data, 6), MAX_RECORDS)):
            at = skip_name(data, at) + 10
            kind: cython.int = be16(data, at - 10)
            size: cython.int = be16(data, at - 2)
            if not has(data, at, size):
                break
            value: Span = part(data, at, size)
            is_address: cython.bint = (kind == A and size == 4) or (kind == AAAA and size == 16)
            if is_address:
                self.named.add(value, asked, message.packet.time)
            elif kind == PTR:
                self.named.add_reverse(question, message.packet.time)
            if is_address and self.tells_names and self.is_news(value, asked, message.packet):
                self.emit(
                    message, Resolved, (spell(question), inet_ntop(AF_INET if kind == A else AF_INET6, copy(value)))
                )
            at += size
        return 0

    @cython.cfunc
    def tell_data(self, message: cython.pointer[Message], domain: cython.pointer[Domain]) -> cython.int:
        packet = message.packet
        direct: cython.double = total(cython.address(domain.direct_10m), TEN_MINUTES, packet.time)
        is_visited: cython.bint = domain.visits_5m.current or domain.visits_5m.previous
        tasked: cython.double = 0 if is_visited else total(cython.address(domain.tasked_10m), TEN_MINUTES, packet.time)
        names: cython.double = max(direct, tasked)
        if names >= FEW_NAMES and self.repeats.is_news(packet, mix(packet.src_lo, packet.dst_lo), MINUTE):
            name: Span = Span(bytes=cython.address(domain.name[0]), size=cython.sizeof(domain.name))
            self.emit(message, DataInNames, (round(names), direct >= tasked, spell(name)))
        return 0

    @cython.cfunc
    def is_news(self, address: Span, name: uint32_t, packet: cython.pointer[Packet]) -> cython.bint:
        now: int64_t = packet.time
        key: uint64_t = mix(mix(address.size, be64(address, 0) or be32(address, 0)), be64(address, 8))
        entry: cython.pointer[CacheEntry] = self.passed.slot(key)
        if entry.key == key and entry.value == name and now - entry.time < REFRESH:
            return False
        if not self.shares.affords(0, packet.dst_lo, now):
            return False
        self.passed.put(key, name, now)
        return True
