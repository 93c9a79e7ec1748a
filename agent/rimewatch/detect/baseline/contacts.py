# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# mypy: disable-error-code="valid-type, operator, index, arg-type, attr-defined"
"""Boils packets and snapshots down to what a baseline needs: who contacted whom, and how much each host sent."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.detect.baseline.prefilter import Focus, address_key, host_key
from cython.cimports.rimewatch.meter.core.addresses import is_group, is_private
from cython.cimports.rimewatch.meter.core.cache import Budget, Cache, CacheEntry, afford, mix
from cython.cimports.rimewatch.meter.core.rows import first_row
from cython.cimports.rimewatch.meter.layout import Packet, Sample

from rimewatch.meter import layout
from rimewatch.meter.layout import address

ARP = cython.declare(cython.int, layout.ARP)
REQUEST = cython.declare(cython.int, layout.Opening.REQUEST)
MINUTE = cython.declare(int64_t, 60 * layout.SECOND)
SOON = cython.declare(int64_t, 50 * layout.SECOND)  # an unanswered contact's first repeats are passed on this far apart
EARLY_REPEATS = cython.declare(uint64_t, 2)
LATER = cython.declare(int64_t, 600 * layout.SECOND)  # and the rest this far
SELDOM = cython.declare(int64_t, 6 * 3600 * layout.SECOND)  # a real exchange is learned or judged at first sight
HOT_PASSES = cython.declare(uint64_t, 64)  # of a contact with an open incident, after each `follow`
SECOND = cython.declare(int64_t, layout.SECOND)
# Contacts in ten seconds: each source's first few draw on one budget and the rest on another, and those that were
# answered on two more. So a noisy host uses up nothing that a quiet one needs.
UNANSWERED = cython.declare(int64_t, 1000)
ANSWERED = cython.declare(int64_t, 4000)
FIRST_FEW = cython.declare(int64_t, 24)
BUCKETS = cython.declare(cython.int, 1024)
WAYS = cython.declare(cython.int, 4)

# How often a contact was passed on, how many more of its flows are passed on as they come, and its flows since.
Note = cython.struct(passes=uint16_t, hot_passes=uint16_t, flows=uint32_t)
Account = cython.struct(
    key=uint64_t,
    sent=uint64_t,
    favourite=uint32_t,  # the low bits of the address that most went to
    peers=uint32_t,
    lead=int64_t,  # by how many bytes that address leads the others
)


@cython.final
@cython.cclass
class Contact:
    """One host turning to another. `src` is the client wherever that is known."""

    time = cython.declare(int64_t, visibility="readonly")
    stamp = cython.declare(int64_t, visibility="readonly")
    segment = cython.declare(uint32_t, visibility="readonly")
    src = cython.declare(str, visibility="readonly")
    dst = cython.declare(str, visibility="readonly")
    src_mac = cython.declare(uint64_t, visibility="readonly")
    dst_mac = cython.declare(uint64_t, visibility="readonly")
    src_port = cython.declare(uint16_t, visibility="readonly")
    dst_port = cython.declare(uint16_t, visibility="readonly")
    proto = cython.declare(uint16_t, visibility="readonly")
    key: uint64_t
    flows = cython.declare(uint32_t, visibility="readonly")  # begun since it was last passed on
    opened = cython.declare(cython.bint, visibility="readonly")  # its start was seen, so the roles are certain
    talked = cython.declare(cython.bint, visibility="readonly")
    sent = cython.declare(uint64_t, visibility="readonly")  # only in a minute's totals, as is `peers`
    peers = cython.declare(uint64_t, visibility="readonly")


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _note(entry: cython.pointer[CacheEntry]) -> cython.pointer[Note]:
    return cython.cast(cython.pointer[Note], cython.address(entry.value))


@cython.cfunc
def _contact(packet: cython.pointer[Packet]) -> Contact:
    contact: Contact = Contact.__new__(Contact)
    contact.time, contact.stamp, contact.segment = packet.time, packet.stamp, packet.segment
    contact.src, contact.dst = address(packet.src_hi, packet.src_lo), address(packet.dst_hi, packet.dst_lo)
    contact.src_mac, contact.dst_mac = packet.src_mac, packet.dst_mac
    contact.src_port, contact.dst_port, contact.proto = packet.src_port, packet.dst_port, packet.proto
    return contact


@cython.final
@cython.cclass
class ContactMeter:
    passed: Cache  # a contact: its `Note`
    pairs: Cache  # two hosts: when the first last turned to the second
    heard: Cache  # an address or a MAC that was asked about: when it last sent, and if it has at all
    skipped: Cache  # a source and a router, between which browsing is dropped
    focus = cython.declare(Focus, visibility="readonly")
    listens: cython.bint
    budgets: Budget[4]
    shares: Budget[8192]  # by source
    memory: bytearray
    accounts: cython.pointer[Account]
    examples: Packet[::1]  # beside each account, a packet to its favourite; apart, to keep the accounts in cache
    shed = cython.declare(int64_t, visibility="readonly")
    missed = cython.declare(int64_t, visibility="readonly")  # of those, real exchanges among a host's first few

    def __init__(self) -> None:
        self.passed, self.pairs, self.heard, self.skipped = Cache(15), Cache(12), Cache(14), Cache(12)
        self.focus = Focus()
        self.memory = bytearray(BUCKETS * WAYS * cython.sizeof(Account))
        self.accounts = cython.cast(cython.pointer[Account], cython.cast(cython.p_char, self.memory))
        self.examples = np.zeros(BUCKETS * WAYS, layout.PACKET)

    def follow(self, contact: Contact) -> None:
        """Pass on this contact's next flows as they come, to be counted."""
        note: cython.pointer[CacheEntry] = self.passed.slot(contact.key)
        if contact.key and note.key == contact.key:
            _note(note).hot_passes = HOT_PASSES

    def postpone(self, contact: Contact) -> None:
        """Report this contact to the baseline again in ten minutes."""
        note: cython.pointer[CacheEntry] = self.passed.slot(contact.key)
        if contact.talked and note.key == contact.key:
            note.time = contact.time + LATER - SELDOM

    def forget_passed(self) -> None:
        """Pass on every contact anew, as what is known of them has changed."""
        self.passed, self.skipped = Cache(15), Cache(12)

    def skip_outside(self, contact: Contact) -> None:
        """For a while, drop this source's browsing."""
        self.skipped.put(mix(mix(address_key(contact.src), contact.src_mac), contact.dst_mac), 0, contact.time)

    def last_heard(self, sender: object, now: int64_t) -> tuple[int, bool]:
        """When a MAC or an address last sent, or else when it was first asked about; and whether it has sent since."""
        key: uint64_t = address_key(sender) if isinstance(sender, str) else mix(2, sender)
        if self.heard.slot(key).key != key:
            self.listens = True
            self.heard.put(key, 0, now)
        return self.heard.slot(key).time, bool(self.heard.slot(key).value)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def account(self, key: uint64_t) -> cython.pointer[Account]:
        """A newcomer replaces the neighbour that has sent least, so invented sources cannot hide a real one."""
        bucket: cython.pointer[Account] = self.accounts + WAYS * (key >> 32 & (BUCKETS - 1))
        least: cython.pointer[Account] = bucket
        way: cython.int
        for way in range(WAYS):
            if bucket[way].key == key:
                return bucket + way
        for way in range(WAYS):
            if least.key and (not bucket[way].key or bucket[way].sent < least.sent):
                least = bucket + way
        least.key, least.sent, least.peers, least.lead = key, 0, 0, -1
        return least

    def count(self, packets: Any) -> None:
        """Add packets to their senders' totals."""
        rows = cython.cast(cython.pointer[Packet], first_row(packets, cython.sizeof(Packet)))
        packet: cython.pointer[cython.const[Packet]]
        i: cython.Py_ssize_t
        # While learning, a local host may be a device by the minute's end.
        takes_in: cython.bint = self.focus.strangers
        for i in range(len(packets)):
            packet = cython.address(rows[i])
            key: uint64_t = host_key(packet.src_hi, packet.src_lo)
            if self.listens:
                self.hear(mix(2, packet.src_mac), packet.time)
            counts: cython.bint = self.focus.counts(key) or (takes_in and is_private(packet.src_hi, packet.src_lo))
            if counts and packet.proto <= ARP:
                self.charge(self.account(mix(key, packet.src_mac)), packet)
                if self.listens:
                    self.hear(key, packet.time)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def hear(self, key: uint64_t, time: int64_t) -> cython.void:
        entry: cython.pointer[CacheEntry] = self.heard.slot(key)
        if entry.key == key:
            entry.value, entry.time = 1, time

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def charge(self, account: cython.pointer[Account], packet: cython.pointer[cython.const[Packet]]) -> cython.void:
        """A weighted majority vote finds where most of the total went."""
        account.sent += packet.length
        if account.lead >= 0 and account.favourite == cython.cast(uint32_t, packet.dst_lo):
            account.lead += packet.length
        elif account.lead >= packet.length:
            account.lead -= packet.length
        else:
            account.lead = packet.length - max(account.lead, 0)
            account.favourite = cython.cast(uint32_t, packet.dst_lo)
            self.examples[account - self.accounts] = packet[0]

    def close_minute(self, least_sent: uint64_t, least_peers: uint64_t) -> list[Contact]:
        """Start the totals afresh, and give those that reach either figure, each as the host's main contact."""
        totals: list = []
        account: cython.pointer[Account]
        i: cython.int
        for i in range(BUCKETS * WAYS):
            account = self.accounts + i
            if not account.key:
                continue
            counts: cython.bint = self.focus.counts(host_key(self.examples[i].src_hi, self.examples[i].src_lo))
            if counts and account.lead >= 0 and (account.sent >= least_sent or account.peers >= least_peers):
                total: Contact = _contact(cython.address(self.examples[i]))
                total.sent, total.peers = account.sent, account.peers
                totals.append(total)
            account.key = 0
        return totals

    def sift(self, snapshots: Any, contacts: list) -> None:
        """Append the snapshots that do not merely repeat a recent one to `contacts`."""
        rows = cython.cast(cython.pointer[Sample], first_row(snapshots, cython.sizeof(Sample)))
        row: cython.pointer[cython.const[Sample]]
        i: cython.Py_ssize_t
        for i in range(len(snapshots)):
            row = cython.address(rows[i])
            if row.proto == ARP or (not row.src_hi and not cython.cast(uint32_t, row.src_lo)):
                continue
            if _is_upkeep(row) or not self.focus.wants(row):
                continue
            sender: uint64_t = host_key(row.src_hi, row.src_lo)
            if not is_private(row.dst_hi, row.dst_lo) and self.is_skipped(sender, row):
                continue
            source: uint64_t = mix(sender, row.src_mac)
            key: uint64_t = mix(mix(source, row.dst_hi), row.dst_lo)
            if row.first and row.opening == REQUEST:
                self.count_peer(source, key, row.time)
            port: uint64_t = row.dst_port
            key = mix(mix(key, row.dst_mac), port << 32 | row.proto << 2 | (row.opening == REQUEST) << 1 | row.talked)
            key = mix(key, row.segment)
            flows: int64_t = self.admit(key, source, row)
            if flows >= 0:
                contact: Contact = _from_sample(row)
                contact.key, contact.flows = key, flows
                contacts.append(contact)

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_skipped(self, sender: uint64_t, row: cython.pointer[cython.const[Sample]]) -> cython.bint:
        """Plants use public addresses inside, so this is only for the web, and through the same router."""
        is_web: cython.bint = row.dst_port in (80, 443)
        return is_web and self.skipped.holds(mix(mix(sender, row.src_mac), row.dst_mac), row.time - LATER)

    @cython.cfunc
    @cython.exceptval(check=False)
    def count_peer(self, source: uint64_t, pair: uint64_t, time: int64_t) -> cython.void:
        if not self.pairs.holds(pair, time - time % MINUTE):
            self.pairs.put(pair, 0, time)
            self.account(source).peers += 1

    @cython.cfunc
    @cython.exceptval(check=False)
    def admit(self, key: uint64_t, source: uint64_t, row: cython.pointer[cython.const[Sample]]) -> int64_t:
        """The flows that this row's contact has begun since it was last passed on. Or -1, to drop the row."""
        entry: cython.pointer[CacheEntry] = self.passed.slot(key)
        note: Note = _note(entry)[0] if entry.key == key else Note(0, 0, 0)
        note.flows += row.first != 0
        is_soon: cython.bint = note.hot_passes or (note.passes <= EARLY_REPEATS and not row.talked)
        pause: int64_t = SOON if is_soon else SELDOM if row.talked else LATER
        if note.passes and row.time - entry.time < (SECOND if note.hot_passes and note.flows else pause):
            _note(entry)[0] = note
            return -1
        is_early: cython.bint = afford(cython.address(self.shares[source >> 51]), row.time // 10, FIRST_FEW)
        most: int64_t = ANSWERED if row.talked else UNANSWERED
        if not afford(cython.address(self.budgets[2 * is_early + (row.talked != 0)]), row.time // 10, most):
            self.shed += 1
            self.missed += is_early and row.talked
            return -1
        self.passed.put(key, 0, row.time)
        _note(self.passed.slot(key))[0] = Note(min(note.passes + 1, 0xFFFF), max(note.hot_passes - 1, 0), 0)
        return note.flows


@cython.cfunc
@cython.exceptval(check=False)
def _is_upkeep(row: cython.pointer[cython.const[Sample]]) -> cython.bint:
    """Traffic that every host has and none chooses: groups, DHCP, neighbour discovery, errors, and slips to port 0."""
    if row.proto == 1 or row.proto == 58:
        return row.icmp_type not in (8, 128) or is_group(row.dst_hi, row.dst_lo, row.dst_mac)
    if (row.proto == 17 and row.dst_port in (67, 68, 546, 547)) or (row.proto == 6 and not row.dst_port):
        return True
    return is_group(row.dst_hi, row.dst_lo, row.dst_mac)


@cython.cfunc
def _from_sample(row: cython.pointer[cython.const[Sample]]) -> Contact:
    packet = cython.declare(Packet)
    memset(cython.address(packet), 0, cython.sizeof(Packet))
    packet.time, packet.stamp, packet.segment, packet.proto = row.time, row.stamp, row.segment, row.proto
    packet.src_hi, packet.src_lo, packet.src_mac, packet.src_port = row.src_hi, row.src_lo, row.src_mac, row.src_port
    packet.dst_hi, packet.dst_lo, packet.dst_mac, packet.dst_port = row.dst_hi, row.dst_lo, row.dst_mac, row.dst_port
    if row.proto == 1 or row.proto == 58:
        packet.src_port, packet.dst_port = row.icmp_type, row.icmp_code
    contact: Contact = _contact(cython.address(packet))
    contact.opened, contact.talked = row.opening == REQUEST, row.talked
    return contact
