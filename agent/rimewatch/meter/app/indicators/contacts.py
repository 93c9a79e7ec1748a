# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="has-type"
"""Matches every packet's outside address, and the names in DNS, TLS and HTTP, against the lists."""

from enum import IntEnum

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.meter.app.indicators.lists import IndicatorList, Indicators
from cython.cimports.rimewatch.meter.app.names.dnswire import (
    IS_RESPONSE,
    MAX_RECORDS,
    TYPE_A,
    Record,
    is_address,
    record_at,
    skip_questions,
)
from cython.cimports.rimewatch.meter.app.names.suffixes import NAME_BYTES, asked_name, dns_message, name_key
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.app.repeats import Repeats
from cython.cimports.rimewatch.meter.app.web.greeting import server_name
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.inside import Inside
from cython.cimports.rimewatch.meter.core.protocol import ACK, ARP, ICMP, ICMP6, RST, SECOND, SYN, TCP, UDP
from cython.cimports.rimewatch.meter.core.span import Span, after, be16, be32, be64, copy, u8
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.layout import AppEvent

REFRESH = cython.declare(int64_t, 60 * SECOND)
PAUSE = cython.declare(int64_t, 300 * SECOND)  # after which a conversation starts afresh
MAPPED = cython.declare(uint64_t, 0xFFFF << 32)
OURS = cython.declare(uint64_t, 1)  # who opened a conversation
THEIRS = cython.declare(uint64_t, 2)
ALIAS = cython.declare(cython.int, 5)


class Outcome(IntEnum):
    ASKED = 0  # a DNS question
    BLOCKED = 1  # an answer that leads nowhere
    RESOLVED = 2
    CALLED = 3  # with no answer so far
    TALKED = 4  # the site's host began, and was answered
    SERVED = 5  # the listed host began, and was answered
    NAMED = 6  # in a TLS hello or an HTTP request


class Listed(AppEvent):
    """`src` is the site's host, whichever way the packet went."""

    outcome: int
    source: str  # the list's name
    name: str  # that was used, if the entry is a domain
    entry: int  # where the domain starts in that, or else the prefix length out of 128


@cython.cfunc
@cython.exceptval(check=False)
def turned(packet: cython.pointer[Packet]) -> Packet:
    back: Packet = packet[0]
    back.src_hi, back.src_lo, back.src_mac, back.src_port = back.dst_hi, back.dst_lo, back.dst_mac, back.dst_port
    back.dst_hi, back.dst_lo, back.dst_mac = packet.src_hi, packet.src_lo, packet.src_mac
    back.dst_port = packet.src_port
    return back


@cython.final
@cython.cclass
class ListedContacts(Parser):
    protocols = ()
    emits = (Listed,)
    taps = True

    indicators = cython.declare(Indicators, visibility="public")
    inside = cython.declare(Inside, visibility="public")
    lists: tuple
    clean: uint64_t[2048]  # pairs of hosts of which neither is listed
    openers: Cache
    repeats: Repeats
    knocks: int64_t

    def __init__(self) -> None:
        self.indicators, self.lists = Indicators(), ()
        self.openers, self.repeats = Cache(11), Repeats(burst=256)  # each may open an incident

    def counters(self) -> dict[str, int]:
        return {"listed_contacts_shed": self.repeats.shed, "listed_knocks": self.knocks}

    @cython.cfunc
    def tap(self, packet: cython.pointer[Packet], payload: Span) -> cython.int:
        if self.lists is not self.indicators.lists:
            self.lists = self.indicators.lists
            memset(self.clean, 0, cython.sizeof(self.clean))
        if not len(self.lists) or packet.proto >= ARP or packet.fragment > 1:
            return 0
        pair: uint64_t = mix(packet.src_hi, packet.src_lo) + mix(packet.dst_hi, packet.dst_lo)
        if self.clean[pair & 2047] != pair and not self.match_addresses(packet, pair):
            self.clean[pair & 2047] = pair
        if not payload.size:
            return 0
        if packet.src_port == 53 or packet.dst_port == 53:
            self.match_look_up(packet, dns_message(packet, payload))
        elif packet.proto == TCP and payload.bytes[0] in b"\x16GPHC":
            self.match_name(packet, server_name(payload), Outcome.NAMED)
        return 0

    @cython.cfunc
    def match_addresses(self, packet: cython.pointer[Packet], pair: uint64_t) -> cython.bint:
        """Private addresses and the site's own never match, whatever a list holds."""
        may_be_src: cython.bint = not self.inside.is_listed(packet.src_hi, packet.src_lo)
        may_be_dst: cython.bint = not self.inside.is_listed(packet.dst_hi, packet.dst_lo)
        each: IndicatorList
        for each in self.lists:
            prefix: cython.int = each.prefix_of(packet.dst_hi, packet.dst_lo) if may_be_dst else 0
            if prefix:
                self.follow(packet, pair, OURS, each, prefix)
                return True
            prefix = each.prefix_of(packet.src_hi, packet.src_lo) if may_be_src else 0
            if prefix:
                back: Packet = turned(packet)
                self.follow(cython.address(back), pair, THEIRS, each, prefix)
                return True
        return False

    @cython.cfunc
    def follow(
        self, packet: cython.pointer[Packet], pair: uint64_t, sender: uint64_t, found: IndicatorList, prefix: cython.int
    ) -> cython.int:
        """In TCP, only an ACK from the site's host shows an exchange: anybody can forge the listed side's packets."""
        is_ping: cython.bint = packet.proto == ICMP or packet.proto == ICMP6
        if is_ping and packet.icmp_type not in ((8, 128) if sender == OURS else (0, 129)):
            return 0
        flags: cython.int = packet.flags & (SYN | ACK | RST)
        key: uint64_t = mix(mix(pair, packet.proto), packet.src_port << 16 | packet.dst_port)
        entry: cython.pointer[CacheEntry] = self.openers.slot(key)
        if entry.key != key or packet.time - entry.time > PAUSE:
            entry.key, entry.value = key, sender
            if packet.proto == TCP and flags != SYN:
                entry.value = OURS if packet.src_port > packet.dst_port else THEIRS
            elif packet.proto == UDP and packet.src_port < 1024 <= packet.dst_port:
                entry.value = THEIRS
            self.knocks += sender == THEIRS
        entry.time = packet.time
        if packet.proto == TCP and (sender == THEIRS or flags not in (SYN, ACK)):
            return 0
        is_answered: cython.bint = flags == ACK if packet.proto == TCP else sender != entry.value
        if is_answered:
            outcome = Outcome.TALKED if entry.value == OURS else Outcome.SERVED
        elif sender == OURS:
            outcome = Outcome.CALLED
        else:
            return 0
        if self.repeats.is_news(packet, mix(pair, outcome), REFRESH):
            self.tell(packet, (outcome, found.name, "", prefix))
        return 0

    @cython.cfunc
    def match_look_up(self, packet: cython.pointer[Packet], data: Span) -> cython.int:
        room = cython.declare(uint8_t[NAME_BYTES])
        name: Span = asked_name(data, room)
        if not be16(data, 2) & IS_RESPONSE:
            return self.match_name(packet, name, Outcome.ASKED)
        back: Packet = turned(packet)
        return self.match_name(
            cython.address(back), name, Outcome.RESOLVED if self.leads_out(data) else Outcome.BLOCKED
        )

    @cython.cfunc
    def leads_out(self, data: Span) -> cython.bint:
        """A filter answers with an error, with nothing, or with an address that is blank or the site's own."""
        at: cython.Py_ssize_t = skip_questions(data)
        for _ in range(0 if u8(data, 3) & 15 else min(be16(data, 6), MAX_RECORDS)):
            record: Record = record_at(data, at)
            if is_address(record):
                if record.kind == TYPE_A:
                    return not self.inside.is_listed(0, MAPPED | be32(record.value, 0))
                return not self.inside.is_listed(be64(record.value, 0), be64(record.value, 8))
            if record.kind and record.kind != ALIAS:
                return True
            at = record.end
        return False

    @cython.cfunc
    def match_name(self, packet: cython.pointer[Packet], name: Span, outcome: object) -> cython.int:
        each: IndicatorList
        for each in self.lists:
            start: cython.Py_ssize_t = each.domain_of(name)
            if start >= 0:
                subject: uint64_t = mix(mix(name_key(after(name, start)), packet.src_lo), outcome)
                if self.repeats.is_news(packet, subject, REFRESH):
                    self.tell(packet, (outcome, each.name, copy(name).decode("ascii", "replace").lower(), start))
                break
        return 0

    @cython.cfunc
    def tell(self, packet: cython.pointer[Packet], fields: tuple) -> cython.int:
        message = cython.declare(Message)
        message.packet = packet
        return self.emit(cython.address(message), Listed, fields)
