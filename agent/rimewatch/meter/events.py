# cython: language_level=3, boundscheck=True, wraparound=False, cdivision=True
# mypy: disable-error-code="valid-type, index, arg-type"
"""Who claims which IPv4 address, from ARP and DHCP. Repeats are thinned here, so that Python sees few of them."""

from enum import IntEnum
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.core.cache import Budget, Cache, CacheEntry, afford, mix
from cython.cimports.rimewatch.meter.core.payload import dhcp_option, dotted, number
from cython.cimports.rimewatch.meter.events import ANNOUNCE, ANSWER, ASK, LEASE, POLL, PUSH, SEEK, SHOUT, Claim, Kind
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter import layout

CLAIM = np.dtype(
    [
        ("time", "i8"),
        ("stamp", "i8"),
        ("sender", "u8"),  # the MAC that sent the frame
        ("mac", "u8"),  # the MAC that `address` is said to be at
        ("user", "u8"),  # the MAC that lately sent IP packets from `address`, or 0
        ("segment", "u4"),
        ("address", "u4"),
        ("target", "u4"),  # the address that was told or asked for
        ("kind", "u1"),  # a `How`
        ("sought", "u1"),  # the sender has itself asked who has `address`
        ("heard", "u1"),  # the target's own packets reach this sensor, so its questions would have too
    ],
    align=True,
)


class How(IntEnum):
    LEASE = 0  # a DHCP server granted it
    ASK = 1  # as the sender of a broadcast request
    ANSWER = 2  # in reply to a request
    ANNOUNCE = 3  # gratuitous ARP to everyone
    SHOUT = 4  # any other reply to everyone that nobody asked for
    POLL = 5  # as the sender of a request to one host, or in gratuitous ARP to one
    PUSH = 6  # a reply to one host that did not ask
    SEEK = 7  # no claim: the sender, from `target`, asks who has an address that it lately pushed


SECOND = cython.declare(int64_t, layout.SECOND)
ARP = cython.declare(cython.int, layout.ARP)
ROUND = cython.declare(int64_t, SECOND // 2)  # repeats of a telling claim are passed on this far apart
REFRESH = cython.declare(int64_t, 60 * SECOND)  # and those of an ordinary, undisputed one this far
PATIENCE = cython.declare(int64_t, 5 * SECOND)  # a later reply is no answer
MEMORY = cython.declare(int64_t, 600 * SECOND)
PER_SECOND = cython.declare(int64_t, 200)  # claims of each kind, so that a flood of one hides no other
ETHERNET_IPV4 = cython.declare(uint64_t, 0x0800_06_04)  # ARP's protocol type and the two address lengths
USER_BITS = cython.declare(cython.int, 12)
DHCP_ACK = cython.declare(uint8_t, 5)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _key(topic: uint64_t, segment: uint64_t, address: uint64_t, other: uint64_t) -> uint64_t:
    return mix(mix(mix(1, segment << 32 | address), topic), other)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _user_key(segment: uint64_t, address: uint64_t) -> uint64_t:
    return mix(1, segment << 32 | address)


@cython.final
@cython.cclass
class Claims:
    users: Cache  # address: the MAC that sends IP packets from it
    questions: Cache  # (address, asker's address)
    entries: Cache  # the topics below
    budgets: Budget[8]
    rows: object
    shed = cython.declare(int64_t, visibility="readonly")

    def __init__(self) -> None:
        self.users, self.questions, self.entries = Cache(USER_BITS), Cache(13), Cache(14)
        self.rows = np.empty(0, CLAIM)

    def read(self, data: Any, packets: Any) -> Any:
        """The `CLAIM` rows of a batch, valid until the next call."""
        if len(self.rows) < len(packets):
            self.rows = np.empty(len(packets), CLAIM)
        if not len(packets):
            return self.rows[:0]
        out: Claim[::1] = self.rows
        rows: cython.const[Packet][:] = packets
        view: cython.const[uint8_t][::1] = data
        packet: cython.pointer[cython.const[Packet]]
        count: cython.Py_ssize_t = 0
        i: cython.Py_ssize_t
        for i in range(rows.shape[0]):
            packet = cython.address(rows[i])
            if packet.proto == ARP:
                count += self.arp(view, packet, cython.address(out[count]))
            elif not packet.src_hi and packet.proto != 1:  # ettercap forges a ping before its first reply
                key: uint64_t = _user_key(packet.segment, cython.cast(uint32_t, packet.src_lo))
                user: cython.pointer[CacheEntry] = self.user(key)
                user.key, user.value, user.time = key, packet.src_mac, packet.time
                if packet.src_port == 67 and packet.proto == 17:
                    count += self.lease(view, packet, cython.address(out[count]))
        return self.rows[:count]

    def bind(self, data: Any, packets: Any, holders: dict) -> None:
        """Note in `holders` the MAC of each (segment, address) that a batch claims in an ordinary way."""
        claims: Claim[::1] = self.read(data, packets)
        i: cython.Py_ssize_t
        for i in range(claims.shape[0]):
            if claims[i].kind not in (SHOUT, PUSH, SEEK):
                holders[claims[i].segment, dotted(claims[i].address)] = claims[i].mac

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def user(self, key: uint64_t) -> cython.pointer[CacheEntry]:
        """Every packet writes here, so a key has one place and simply takes it."""
        return self.users.entries + (key >> (64 - USER_BITS))

    @cython.cfunc
    @cython.exceptval(check=False)
    def sends_from(self, segment: uint32_t, address: uint32_t, since: int64_t) -> uint64_t:
        """The MAC that last sent IP packets from an address, or 0."""
        key: uint64_t = _user_key(segment, address)
        note: cython.pointer[CacheEntry] = self.user(key)
        return note.value if note.key == key and note.time >= since else 0

    @cython.cfunc
    def lease(
        self,
        data: cython.const[uint8_t][::1],
        packet: cython.pointer[cython.const[Packet]],
        claim: cython.pointer[Claim],
    ) -> cython.int:
        start: int64_t = packet.offset
        option: int64_t = dhcp_option(data, start, start + packet.captured, 53)
        if not option or not data[option] or data[option + 1] != DHCP_ACK or data[start + 2] != 6:
            return 0
        claim.kind, claim.target = LEASE, 0
        claim.address = cython.cast(uint32_t, number(data, start + 16, 4))
        claim.sender = claim.mac = number(data, start + 28, 6)
        return claim.address != 0 and self.pass_on(packet, claim, ROUND)

    @cython.cfunc
    def arp(
        self,
        data: cython.const[uint8_t][::1],
        packet: cython.pointer[cython.const[Packet]],
        claim: cython.pointer[Claim],
    ) -> cython.int:
        start: int64_t = packet.offset
        if packet.captured < 28 or number(data, start + 2, 4) != ETHERNET_IPV4 or packet.icmp_type not in (1, 2):
            return 0
        claim.mac = number(data, start + 8, 6)
        claim.sender = packet.src_mac or claim.mac
        claim.address = cython.cast(uint32_t, packet.src_lo)
        claim.target = cython.cast(uint32_t, packet.dst_lo)
        # Cooked captures lack the frame's destination, and the message's own target field is the next best.
        receiver: uint64_t = packet.dst_mac or number(data, start + 18, 6)
        to_all: cython.bint = receiver == 0 or receiver >> 40 & 1
        claim.kind = self.request(packet, claim, to_all) if packet.icmp_type == 1 else self.reply(packet, claim, to_all)
        if not claim.address or not claim.sender:
            return 0
        disputed: cython.bint = claim.kind == SEEK or self.disputed(packet, claim)
        return self.pass_on(packet, claim, ROUND if disputed or claim.kind >= SHOUT else REFRESH)

    @cython.cfunc
    @cython.exceptval(check=False)
    def request(
        self, packet: cython.pointer[cython.const[Packet]], claim: cython.pointer[Claim], to_all: cython.bint
    ) -> Kind:
        wanted: uint32_t = claim.target
        self.questions.put(_key(1, packet.segment, wanted, claim.address), 0, packet.time)
        if not claim.address:  # a probe before taking an address, which its owner may answer in either form
            self.questions.put(_key(1, packet.segment, wanted, wanted), 0, packet.time)
            return ASK
        if wanted == claim.address:
            return ANNOUNCE if to_all else POLL
        self.entries.put(_key(SEEK, packet.segment, wanted, claim.sender), 0, packet.time)
        if self.entries.holds(_key(PUSH, packet.segment, wanted, claim.sender), packet.time - MEMORY):
            claim.address, claim.target = wanted, claim.address
            return SEEK
        return ASK if to_all else POLL

    @cython.cfunc
    @cython.exceptval(check=False)
    def reply(
        self, packet: cython.pointer[cython.const[Packet]], claim: cython.pointer[Claim], to_all: cython.bint
    ) -> Kind:
        gratuitous: cython.bint = claim.target == claim.address
        if to_all and gratuitous:
            return ANNOUNCE
        key: uint64_t = _key(1, packet.segment, claim.address, claim.target)
        question: cython.pointer[CacheEntry] = self.questions.slot(key)
        # Where even the older neighbour is fresh, a storm of requests may have pushed the question out.
        crowded: cython.bint = question.key and packet.time - question.time <= ROUND
        if crowded or self.questions.holds(key, packet.time - PATIENCE):
            return ANSWER
        if gratuitous:
            return POLL
        if to_all and claim.target & 255 in (0, 255):
            return SHOUT
        self.entries.put(_key(PUSH, packet.segment, claim.address, claim.sender), 0, packet.time)
        return PUSH

    @cython.cfunc
    @cython.exceptval(check=False)
    def disputed(self, packet: cython.pointer[cython.const[Packet]], claim: cython.pointer[Claim]) -> cython.bint:
        """Note the claimant, and tell whether the address has lately changed hands."""
        holder_key: uint64_t = _key(ASK, packet.segment, claim.address, 0)
        dispute_key: uint64_t = _key(ANNOUNCE, packet.segment, claim.address, 0)
        holder: cython.pointer[CacheEntry] = self.entries.slot(holder_key)
        changed: cython.bint = holder.key == holder_key and holder.value != claim.mac
        self.entries.put(holder_key, claim.mac, packet.time)
        if changed:
            self.entries.put(dispute_key, 0, packet.time)
        return self.entries.holds(dispute_key, packet.time - MEMORY)

    @cython.cfunc
    @cython.exceptval(check=False)
    def pass_on(
        self, packet: cython.pointer[cython.const[Packet]], claim: cython.pointer[Claim], pause: int64_t
    ) -> cython.bint:
        """Complete a claim, unless it repeats one of the last `pause` or its kind is over budget."""
        told: uint64_t = claim.target if claim.kind in (POLL, PUSH) else 0
        key: uint64_t = mix(_key(8 + claim.kind, packet.segment, claim.address, claim.sender), told)
        if self.entries.holds(key, packet.time - pause + 1):
            return False
        if not afford(cython.address(self.budgets[claim.kind]), packet.time, PER_SECOND):
            self.shed += 1
            return False
        self.entries.put(key, 0, packet.time)
        since: int64_t = packet.time - MEMORY
        claim.user = self.sends_from(packet.segment, claim.address, since)
        claim.time, claim.stamp, claim.segment = packet.time, packet.stamp, packet.segment
        claim.sought = self.entries.holds(_key(SEEK, packet.segment, claim.address, claim.sender), since)
        if claim.kind == ASK:  # a host that has just died is asked for too
            since = packet.time - PATIENCE
        in_arp: cython.bint = self.entries.holds(_key(ASK, packet.segment, claim.target, 0), since)
        claim.heard = in_arp or self.sends_from(packet.segment, claim.target, since) != 0
        return True
