# cython: language_level=3, boundscheck=True, wraparound=False, cdivision=True
# mypy: disable-error-code="valid-type, operator, index, arg-type"
"""Boils packets and snapshots down to what a baseline needs: who contacted whom, and how much each host sent."""

import contextlib
from socket import AF_INET, AF_INET6, inet_ntop
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.meter.core.cache import Budget, Cache, CacheEntry, afford, mix
from cython.cimports.rimewatch.meter.layout import Packet, Sample

from rimewatch.meter import layout

ARP = cython.declare(cython.int, layout.ARP)
REQUEST = cython.declare(cython.int, layout.Opening.REQUEST)
MINUTE = cython.declare(int64_t, 60 * layout.SECOND)
SOON = cython.declare(int64_t, 50 * layout.SECOND)  # a contact's first repeats are passed on this far apart
EARLY_REPEATS = cython.declare(uint64_t, 2)
LATER = cython.declare(int64_t, 600 * layout.SECOND)  # and the rest this far
PER_TEN_SECONDS = cython.declare(int64_t, 1500)  # contacts that were answered, and as many that were not
BUCKETS = cython.declare(cython.int, 1024)
WAYS = cython.declare(cython.int, 4)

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
    src_private = cython.declare(cython.bint, visibility="readonly")
    dst_private = cython.declare(cython.bint, visibility="readonly")
    near = cython.declare(cython.bint, visibility="readonly")  # no router lies between the two
    group = cython.declare(cython.bint, visibility="readonly")  # multicast, broadcast or upkeep: it shows only `src`
    opened = cython.declare(cython.bint, visibility="readonly")  # its start was seen, so the roles are certain
    talked = cython.declare(cython.bint, visibility="readonly")
    proven = cython.declare(cython.bint, visibility="readonly")  # more than the lone packet of an invented source
    sent = cython.declare(uint64_t, visibility="readonly")  # only in a minute's totals, as is `peers`
    peers = cython.declare(uint64_t, visibility="readonly")


@cython.cfunc
def _text(hi: uint64_t, lo: uint64_t) -> str:
    if not hi and lo >> 32 == 0xFFFF:
        word: object = cython.cast(uint32_t, lo)
        return inet_ntop(AF_INET, word.to_bytes(4))
    high: object = hi
    return inet_ntop(AF_INET6, (high << 64 | lo).to_bytes(16))


@cython.cfunc
@cython.exceptval(check=False)
def _is_link_local(hi: uint64_t, lo: uint64_t) -> cython.bint:
    return hi >> 54 == 0x3FA or (not hi and lo >> 16 & 0xFFFF == 0xA9FE)


@cython.cfunc
@cython.exceptval(check=False)
def _is_private(hi: uint64_t, lo: uint64_t) -> cython.bint:
    if hi:
        return hi >> 57 == 0x7E or _is_link_local(hi, lo)
    top: uint64_t = lo >> 16 & 0xFFFF
    return top >> 8 in (10, 127) or top >> 4 == 0xAC1 or top == 0xC0A8 or top >> 6 == 0x191 or top == 0xA9FE


@cython.cfunc
@cython.exceptval(check=False)
def _is_group(hi: uint64_t, lo: uint64_t, mac: uint64_t) -> cython.bint:
    if mac >> 40 & 1 or hi >> 56 == 0xFF:
        return True
    return not hi and (lo >> 29 & 7 == 7 or (not mac and lo & 255 == 255))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _host(segment: uint64_t, hi: uint64_t, lo: uint64_t) -> uint64_t:
    return mix(mix(segment + 1, hi), lo)


@cython.cfunc
def _contact(packet: cython.pointer[Packet]) -> Contact:
    contact: Contact = Contact.__new__(Contact)
    contact.time, contact.stamp, contact.segment = packet.time, packet.stamp, packet.segment
    contact.src, contact.dst = _text(packet.src_hi, packet.src_lo), _text(packet.dst_hi, packet.dst_lo)
    contact.src_mac, contact.dst_mac = packet.src_mac, packet.dst_mac
    contact.src_port, contact.dst_port, contact.proto = packet.src_port, packet.dst_port, packet.proto
    contact.src_private = _is_private(packet.src_hi, packet.src_lo)
    contact.dst_private = _is_private(packet.dst_hi, packet.dst_lo)
    contact.group = _is_group(packet.dst_hi, packet.dst_lo, packet.dst_mac)
    same_subnet: cython.bint = packet.src_hi == packet.dst_hi and (
        packet.src_hi != 0 or packet.src_lo >> 8 == packet.dst_lo >> 8
    )
    unrouted: cython.bint = packet.dst_hi >> 48 == 0xFF02 or (contact.group and contact.src_private)
    contact.near = same_subnet or unrouted or _is_link_local(packet.src_hi, packet.src_lo)
    return contact


@cython.final
@cython.cclass
class ContactMeter:
    passed: Cache  # a contact: how often it was passed on
    pairs: Cache  # two hosts: when the first last turned to the second
    budgets: Budget[2]
    memory: bytearray
    accounts: cython.pointer[Account]
    examples: Packet[::1]  # beside each account, a packet to its favourite; apart, to keep the accounts in cache
    focused: cython.bint
    marks: cython.uchar[8192]  # a bit for each hashed address or MAC in focus
    wants_strangers = cython.declare(cython.bint, visibility="public")  # contacts of hosts out of focus too
    shed = cython.declare(int64_t, visibility="readonly")

    def __init__(self) -> None:
        self.passed, self.pairs = Cache(15), Cache(12)
        self.memory = bytearray(BUCKETS * WAYS * cython.sizeof(Account))
        self.accounts = cython.cast(cython.pointer[Account], cython.cast(cython.p_char, self.memory))
        self.examples = np.zeros(BUCKETS * WAYS, layout.PACKET)

    def focus(self, hosts: Any) -> None:
        """From now on attend only to these addresses and MACs, give or take a few. None means to all."""
        self.focused = hosts is not None
        memset(self.marks, 0, 8192)
        for host in hosts or ():
            with contextlib.suppress(ValueError):  # a slip in a file edited by hand matches nothing
                bit: uint64_t = mix(1, host if isinstance(host, int) else layout.halves(host)[1]) >> 48
                self.marks[bit >> 3] |= 1 << (bit & 7)

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def in_focus(self, word: uint64_t) -> cython.bint:
        bit: uint64_t = mix(1, word) >> 48
        return not self.focused or self.marks[bit >> 3] >> (bit & 7) & 1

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
        rows: cython.const[Packet][:] = packets
        packet: cython.pointer[cython.const[Packet]]
        i: cython.Py_ssize_t
        for i in range(rows.shape[0]):
            packet = cython.address(rows[i])
            if self.in_focus(packet.src_lo):
                self.charge(self.account(_host(packet.segment, packet.src_hi, packet.src_lo)), packet)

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
            if account.lead >= 0 and (account.sent >= least_sent or account.peers >= least_peers):
                total: Contact = _contact(cython.address(self.examples[i]))
                total.sent, total.peers = account.sent, account.peers
                totals.append(total)
            account.key = 0
        return totals

    def sift(self, snapshots: Any, contacts: list) -> None:
        """Append the snapshots that do not merely repeat a recent one to `contacts`."""
        rows: cython.const[Sample][:] = snapshots
        row: cython.pointer[cython.const[Sample]]
        i: cython.Py_ssize_t
        for i in range(rows.shape[0]):
            row = cython.address(rows[i])
            if row.proto == ARP or (not row.src_hi and not cython.cast(uint32_t, row.src_lo)):
                continue
            by_address: cython.bint = self.in_focus(row.src_lo) or self.in_focus(row.dst_lo)
            if not (self.wants_strangers or by_address or self.in_focus(row.src_mac) or self.in_focus(row.dst_mac)):
                continue
            source: uint64_t = _host(row.segment, row.src_hi, row.src_lo)
            key: uint64_t = source
            upkeep: cython.bint = _is_upkeep(row)
            if not upkeep:
                key = mix(mix(source, row.dst_hi), row.dst_lo)
                if row.first and row.opening == REQUEST:
                    self.count_peer(source, key, row.time)
                port: uint64_t = row.dst_port
                key = mix(key, port << 32 | row.proto << 2 | (row.opening == REQUEST) << 1 | row.talked)
            passes: uint64_t = self.admit(key, row)
            if passes:
                contact: Contact = _from_sample(row)
                contact.group = upkeep
                contact.proven = row.talked or passes > 1 or row.src_packets > 2
                contacts.append(contact)

    @cython.cfunc
    @cython.exceptval(check=False)
    def count_peer(self, source: uint64_t, pair: uint64_t, time: int64_t) -> cython.void:
        if not self.pairs.holds(pair, time - time % MINUTE):
            self.pairs.put(pair, 0, time)
            self.account(source).peers += 1

    @cython.cfunc
    @cython.exceptval(check=False)
    def admit(self, key: uint64_t, row: cython.pointer[cython.const[Sample]]) -> uint64_t:
        """Which passing of its contact this row is, or 0 to drop it."""
        note: cython.pointer[CacheEntry] = self.passed.slot(key)
        passes: uint64_t = note.value if note.key == key else 0
        if passes and row.time - note.time < (SOON if passes <= EARLY_REPEATS else LATER):
            return 0
        if not afford(cython.address(self.budgets[row.talked != 0]), row.time // 10, PER_TEN_SECONDS):
            self.shed += 1
            return 0
        self.passed.put(key, passes + 1, row.time)
        return passes + 1


@cython.cfunc
@cython.exceptval(check=False)
def _is_upkeep(row: cython.pointer[cython.const[Sample]]) -> cython.bint:
    """Traffic that every host has and none chooses: groups, DHCP, neighbour discovery and error reports."""
    if row.proto == 1 or row.proto == 58:
        return row.icmp_type not in (8, 128) or _is_group(row.dst_hi, row.dst_lo, row.dst_mac)
    if row.proto == 17 and row.dst_port in (67, 68, 546, 547):
        return True
    return _is_group(row.dst_hi, row.dst_lo, row.dst_mac)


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
