# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type"
"""Count what each client's DNS look-ups carry, and how many of them seek domains that do not exist.

A name is counted once, and for the host that first asked: a resolver that passes it on is not the asker.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.rimewatch.meter.app.names.dnswire import (
    HEADER_BYTES,
    IS_RESPONSE,
    MAX_RECORDS,
    TYPE_A,
    Record,
    follow,
    is_address,
    record_at,
)
from cython.cimports.rimewatch.meter.app.names.lookups import FIVE_MINUTES, TEN_MINUTES, Asking, Domain, Seeker
from cython.cimports.rimewatch.meter.app.names.question import (
    KEPT_LABELS,
    Question,
    begins_with_number,
    is_dynamic,
    is_registered,
    is_reputation_service,
    looks_made_up,
    read_question,
    spell,
)
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, be32, be64, digest, first, starts
from cython.cimports.rimewatch.meter.core.table import CROWD, PROBATION, Key, Table
from cython.cimports.rimewatch.meter.core.table_shares import tier_of_new
from cython.cimports.rimewatch.meter.core.window import add, total

HOUR = cython.declare(int64_t, 6 * TEN_MINUTES)
RELAY_TIME = cython.declare(int64_t, 30 * SECOND)  # a resolver may go on trying for this long
ROOMY = cython.declare(cython.int, 16)  # characters, from which a name has room for data
LONG = cython.declare(cython.int, 44)  # more than a SHA-1 in hexadecimal, which is what a reputation service is asked
POLL_GAP = cython.declare(int64_t, 2 * SECOND)  # a sooner question is a retry, or for another type
POLLS = cython.declare(uint64_t, 5)
BRIMFUL = cython.declare(cython.int, 128)  # characters, of the 253 that a name may have
KEPT_FROM = cython.declare(cython.int, 4)  # names or failures, from which newcomers cannot push an entry out
CROWD_KEPT_FROM = cython.declare(cython.int, 16)  # the same for a host that is past its share
IPV4 = cython.declare(uint64_t, 0xFFFF << 32)
DYNAMIC = cython.declare(uint64_t, 1)  # stands in for a domain's hash
NO_SUCH_NAME = cython.declare(cython.int, 3)
CNAME = cython.declare(cython.int, 5)
TXT = cython.declare(cython.int, 16)
SOA = cython.declare(cython.int, 6)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_exotic(kind: cython.int) -> cython.bint:
    """NULL, KEY and the private types, which no ordinary program asks for."""
    return kind in (10, 25) or kind >= 0xFF00


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def holds_text(kind: cython.int) -> cython.bint:
    """CNAME, MX, TXT, SRV and DNSKEY."""
    return kind in (5, 15, 16, 33, 48)


@cython.cfunc
@cython.exceptval(check=False)
def has_false_address(data: Span, record: Record, count: cython.int) -> cython.bint:
    """Data that is cut into addresses soon makes one that no host could have."""
    for _ in range(count):
        top: cython.int = be16(record.value, 0)
        if is_address(record) and record.value.size == 4 and (top >> 8 >= 224 or 0 < top < 256):
            return True
        # Global, local and translated addresses are real, and filters answer with nearly all zeros.
        if is_address(record) and record.value.size == 16 and not (top >> 13 == 1 or top >= 0xFC00 or top in (0, 0x64)):
            return True
        record = record_at(data, record.end)
    return False


@cython.cfunc
@cython.exceptval(check=False)
def is_unregistered(data: Span, question: cython.pointer[Question]) -> cython.bint:
    """For an answer of "no such name". A filter gives that for advertisers too, but not on their registry's word."""
    if question.count and not starts(after(data, HEADER_BYTES), b"\3www"):
        return False
    authority: Record = record_at(data, question.end)
    zone: cython.Py_ssize_t = follow(data, authority.name)
    is_from_above: cython.bint = authority.kind == SOA and zone > question.domain.bytes - data.bytes
    return is_from_above or looks_made_up(question)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def about(host: cython.pointer[Key], thing: uint64_t) -> uint64_t:
    return mix(mix(mix(1, host.a_hi), host.a_lo), thing)


@cython.cfunc
@cython.exceptval(check=False)
def changed_bytes(domain: cython.pointer[Domain], question: cython.pointer[Question]) -> cython.int:
    """The size of the labels that the name before did not have."""
    size: cython.int = 0
    i: cython.int
    j: cython.int
    for i in range(question.count):
        known: cython.bint = False
        for j in range(KEPT_LABELS):
            known |= domain.labels[j] == question.labels[i]
        size += 0 if known else question.sizes[i]
    memcpy(domain.labels, question.labels, cython.sizeof(domain.labels))
    return size


class Lookups:
    def __init__(self) -> None:
        self.domains = Table(cython.sizeof(Domain), 2**19)
        self.seekers = Table(cython.sizeof(Seeker), 2**17)
        self.seen, self.relayed, self.addresses = Cache(14), Cache(11), Cache(11)
        self.made, self.resolvers, self.polls = Cache(8), Cache(10), Cache(12)

    def take(self, message: cython.pointer[Message], data: Span) -> cython.pointer[Domain]:
        """Returns the domain, if this is a question that adds to its `direct_10m` or `tasked_10m`."""
        packet = message.packet
        answers: cython.bint = be16(data, 2) & IS_RESPONSE != 0
        if be16(data, 2) & 0x7800 or be16(data, 4) != 1 or (packet.src_port if answers else packet.dst_port) != 53:
            return cython.NULL
        question = cython.declare(Question)
        read_question(data, cython.address(question))
        if not question.kind or question.is_service:
            return cython.NULL
        sender: Key = Key(a_hi=packet.src_hi, a_lo=packet.src_lo, b_hi=0, b_lo=0, ports=0, proto=0, segment=0)
        receiver: Key = Key(a_hi=packet.dst_hi, a_lo=packet.dst_lo, b_hi=0, b_lo=0, ports=0, proto=0, segment=0)
        client: cython.pointer[Key] = cython.address(receiver) if answers else cython.address(sender)
        client.segment = packet.segment
        if not answers and packet.src_lo != packet.dst_lo:
            self.relayed.put(about(cython.address(receiver), question.domain_hash), 0, packet.time)
        if self.relayed.holds(about(client, question.domain_hash), packet.time - RELAY_TIME):
            return cython.NULL
        asking = cython.cast(cython.pointer[Asking], message.state)
        if not answers:
            if 0 < question.front_bytes < LONG and begins_with_number(data):
                self.count_poll(client, cython.address(question), packet.time)
            return self.ask(client, cython.address(receiver), cython.address(question), asking, packet.time)
        self.answer(client, cython.address(question), data, asking, packet.time)
        return cython.NULL

    def ask(
        self,
        client: cython.pointer[Key],
        server: cython.pointer[Key],
        question: cython.pointer[Question],
        asking: cython.pointer[Asking],
        now: int64_t,
    ) -> cython.pointer[Domain]:
        if question.front_bytes < LONG:
            self.resolvers.put(about(server, 0), 0, now)
        is_task: cython.bint = question.front_bytes >= LONG or (question.kind == TXT and question.front_bytes >= ROOMY)
        if question.front_bytes < ROOMY and not (question.count and is_exotic(question.kind)):
            return cython.NULL
        name: uint64_t = about(client, question.name_hash)
        was_counted: cython.bint = self.seen.holds(name, now - HOUR)
        domain: cython.pointer[Domain] = self.count_name(client, question, asking, now, is_exotic(question.kind))
        if was_counted or not (domain and is_task and self.seen.holds(name, now)):
            return cython.NULL
        if question.front_bytes >= BRIMFUL and not self.resolvers.holds(about(server, 0), now - HOUR):
            add(cython.address(domain.direct_10m), TEN_MINUTES, now, 1)
        elif self.is_under_poll(client, question, now):
            add(cython.address(domain.tasked_10m), TEN_MINUTES, now, 1)
        else:
            return cython.NULL
        return domain

    def count_poll(self, client: cython.pointer[Key], question: cython.pointer[Question], now: int64_t) -> cython.void:
        name: uint64_t = about(client, question.domain_hash + question.labels[0])
        last: cython.pointer[CacheEntry] = self.polls.slot(name)
        if last.key != name or now - last.time > TEN_MINUTES:
            self.polls.put(name, 1, now)
        elif now - last.time >= POLL_GAP:
            last.value, last.time = last.value + 1, now

    def is_under_poll(
        self, client: cython.pointer[Key], question: cython.pointer[Question], now: int64_t
    ) -> cython.bint:
        i: cython.int
        for i in range(1, question.count):
            name: uint64_t = about(client, question.domain_hash + question.labels[i])
            if self.polls.holds(name, now - TEN_MINUTES) and self.polls.slot(name).value >= POLLS:
                return True
        return False

    def answer(
        self,
        client: cython.pointer[Key],
        question: cython.pointer[Question],
        data: Span,
        asking: cython.pointer[Asking],
        now: int64_t,
    ) -> cython.void:
        code: cython.int = be16(data, 2) & 15
        records: cython.int = 0 if code else min(be16(data, 6), MAX_RECORDS)
        if is_registered(question) and (records or (code == NO_SUCH_NAME and is_unregistered(data, question))):
            asking.missed = not records
            self.count_domain(client, question, not records, now)
        if not (records and question.count):
            return
        record: Record = record_at(data, question.end)
        only_alias: cython.bint = question.kind == TYPE_A and records == 1 and record.kind == CNAME
        as_addresses: cython.bint = question.front_bytes >= ROOMY and has_false_address(data, record, records)
        if only_alias or as_addresses or holds_text(question.kind) or is_exotic(question.kind):
            # A verdict or a wildcard is the same for many names. Data is not.
            if self.is_new(about(client, question.domain_hash + digest(0, first(record.value, 64))), now):
                domain: cython.pointer[Domain] = self.count_name(client, question, asking, now, True)
                if domain:
                    add(cython.address(domain.bytes_5m), FIVE_MINUTES, now, record.value.size)
            return
        mark: uint64_t = DYNAMIC if is_dynamic(question) else question.domain_hash
        if mark != DYNAMIC and question.front_bytes < ROOMY:
            return
        for _ in range(records):
            if is_address(record):
                peer: uint64_t = be64(record.value, 8) if record.value.size == 16 else IPV4 | be32(record.value, 0)
                self.addresses.put(about(client, peer), mark, now)
            record = record_at(data, record.end)

    def count_name(
        self,
        client: cython.pointer[Key],
        question: cython.pointer[Question],
        asking: cython.pointer[Asking],
        now: int64_t,
        data: cython.bint,
    ) -> cython.pointer[Domain]:
        """With `data`, the name fetches some. It may have been counted before, for its length."""
        domain: cython.pointer[Domain] = self.domain_of(client, question.domain_hash)
        if not domain:
            if is_reputation_service(question):
                return cython.NULL
            key: Key = client[0]
            key.b_lo = question.domain_hash
            tier: cython.int = tier_of_new(self.made, client, now)
            domain = cython.cast(cython.pointer[Domain], self.domains.insert(cython.address(key), tier))
            if question.domain.size:
                memcpy(domain.name, question.domain.bytes, min(question.domain.size, cython.sizeof(domain.name)))
        name: uint64_t = about(client, question.name_hash)
        if data and self.is_new(mix(name, 1), now):
            add(cython.address(domain.answered_10m), TEN_MINUTES, now, 1)
        if not self.seen.holds(name, now - HOUR):
            size: cython.int = changed_bytes(domain, question)
            if data or size >= ROOMY:
                self.seen.put(name, 0, now)
                add(cython.address(domain.names_5m), FIVE_MINUTES, now, 1)
                add(cython.address(domain.bytes_5m), FIVE_MINUTES, now, size)
                add(cython.address(domain.long_10m), TEN_MINUTES, now, size >= LONG)
        if domain.names_5m.current + domain.names_5m.previous >= (
            CROWD_KEPT_FROM if domain.slot.tier == CROWD else KEPT_FROM
        ):
            self.domains.establish(cython.address(domain.slot))
        rival: cython.pointer[Domain] = domain
        if asking.domain != question.domain_hash:
            rival = self.domain_of(client, asking.domain)
        if not rival or weight(rival, now) <= weight(domain, now):
            asking.domain = question.domain_hash
        return domain

    def count_domain(
        self, client: cython.pointer[Key], question: cython.pointer[Question], missing: cython.bint, now: int64_t
    ) -> cython.void:
        seeker: cython.pointer[Seeker] = self.seeker_of(client)
        if not (seeker or missing) or not self.is_new(mix(about(client, question.domain_hash), 2), now):
            return
        if not seeker:
            seeker = cython.cast(cython.pointer[Seeker], self.seekers.insert(client, PROBATION))
        add(cython.address(seeker.missing_1h), HOUR, now, missing)
        add(cython.address(seeker.found_1h), HOUR, now, not missing)
        if seeker.missing_1h.current >= KEPT_FROM:
            self.seekers.establish(cython.address(seeker.slot))

    def is_new(self, key: uint64_t, now: int64_t) -> cython.bint:
        if self.seen.holds(key, now - HOUR):
            return False
        self.seen.put(key, 0, now)
        return True

    def domain_of(self, client: cython.pointer[Key], domain: uint64_t) -> cython.pointer[Domain]:
        key: Key = Key(
            a_hi=client.a_hi, a_lo=client.a_lo, b_hi=0, b_lo=domain, ports=0, proto=0, segment=client.segment
        )
        return cython.cast(cython.pointer[Domain], self.domains.find(cython.address(key)))

    def seeker_of(self, client: cython.pointer[Key]) -> cython.pointer[Seeker]:
        key: Key = Key(a_hi=client.a_hi, a_lo=client.a_lo, b_hi=0, b_lo=0, ports=0, proto=0, segment=client.segment)
        return cython.cast(cython.pointer[Seeker], self.seekers.find(cython.address(key)))

    def busiest_domain(self, segment: int, hi: int, lo: int, time: int) -> str:
        """The one under which a client had lately asked for the most names. Empty if they lay under none."""
        client: Key = Key(a_hi=hi, a_lo=lo, b_hi=0, b_lo=0, ports=0, proto=0, segment=segment)
        since: int64_t = time - TEN_MINUTES
        most: cython.int = 0
        name: Span = Span(bytes=cython.NULL, size=0)
        i: cython.Py_ssize_t
        for i in range(self.domains.touched):
            domain = cython.cast(cython.pointer[Domain], self.domains.entries) + i
            key: Key = domain.slot.key
            names: cython.int = domain.names_5m.current + domain.names_5m.previous
            ours: cython.bint = key.a_hi == client.a_hi and key.a_lo == client.a_lo and key.segment == client.segment
            if ours and domain.slot.serial and domain.names_5m.start >= since and names > most:
                most, name.bytes, name.size = names, domain.name, cython.sizeof(domain.name)
        return spell(name)

    def visit(self, key: cython.pointer[Key], now: int64_t) -> cython.bint:
        """A client sends to an address, so the name that it had for it was a real one. True if that was dynamic."""
        place: uint64_t = about(key, key.b_lo)
        found: cython.pointer[CacheEntry] = self.addresses.slot(place)
        if found.key != place:
            return False
        if found.value == DYNAMIC:
            found.time = now
            return True
        found.key = 0
        domain: cython.pointer[Domain] = self.domain_of(key, found.value)
        if domain:
            add(cython.address(domain.visits_5m), FIVE_MINUTES, now, 1)
        return False


@cython.cfunc
@cython.exceptval(check=False)
def weight(domain: cython.pointer[Domain], now: int64_t) -> cython.double:
    long_names: cython.double = total(cython.address(domain.long_10m), TEN_MINUTES, now)
    return long_names + total(cython.address(domain.answered_10m), TEN_MINUTES, now)
