# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""ARP: who claims which IPv4 address. Repeats are thinned here, so that Python sees few of them."""

from enum import IntEnum

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.parser import Message, Parser
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.protocol import ARP, ICMP, SECOND
from cython.cimports.rimewatch.meter.core.shares import Shares
from cython.cimports.rimewatch.meter.core.span import Span, be16, be32, be48, has
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.layout import AppEvent


class How(IntEnum):
    LEASE = 0  # a DHCP server granted it; no claim of this parser's is of this kind
    ASK = 1  # as the sender of a broadcast request
    ANSWER = 2  # in reply to a request
    ANNOUNCE = 3  # gratuitous ARP to everyone
    SHOUT = 4  # any other reply to everyone that nobody asked for
    POLL = 5  # as the sender of a request to one host, or in gratuitous ARP to one
    PUSH = 6  # a reply to one host that did not ask
    SEEK = 7  # no claim: the sender, from `target`, asks who has an address that it lately pushed


class Claim(AppEvent):
    sender: int  # the MAC that sent the frame
    mac: int  # the MAC that `address` is said to be at
    user: int  # the MAC that lately sent IP packets from `address`, or 0
    address: int
    target: int  # the address that was told or asked for
    kind: int  # a `How`
    sought: bool  # the sender has itself asked who has `address`
    heard: bool  # the target's own packets reach this sensor, so its questions would have too
    own: int  # for a claim to one host, a nearby address that the sender uses in IP packets alone, or 0


Binding = cython.struct(
    time=int64_t, segment=uint64_t, sender=uint64_t, mac=uint64_t, address=uint32_t, target=uint32_t
)

ASK = cython.declare(cython.int, How.ASK)
ANSWER = cython.declare(cython.int, How.ANSWER)
ANNOUNCE = cython.declare(cython.int, How.ANNOUNCE)
SHOUT = cython.declare(cython.int, How.SHOUT)
POLL = cython.declare(cython.int, How.POLL)
PUSH = cython.declare(cython.int, How.PUSH)
SEEK = cython.declare(cython.int, How.SEEK)

ROUND = cython.declare(int64_t, SECOND // 2)  # repeats of a telling claim are passed on this far apart
REFRESH = cython.declare(int64_t, 60 * SECOND)  # and those of an ordinary, undisputed one this far
PATIENCE = cython.declare(int64_t, 5 * SECOND)  # a later reply is no answer
MEMORY = cython.declare(int64_t, 600 * SECOND)
ETHERNET_IPV4 = cython.declare(uint32_t, 0x0800_06_04)  # the protocol type and the two address lengths
REQUEST = cython.declare(cython.int, 1)
REPLY = cython.declare(cython.int, 2)
USER_BITS = cython.declare(cython.int, 12)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def address_key(segment: uint64_t, address: uint64_t) -> uint64_t:
    return mix(1, segment << 32 | address)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def key_of(topic: uint64_t, segment: uint64_t, address: uint64_t, other: uint64_t) -> uint64_t:
    return mix(mix(address_key(segment, address), topic), other)


@cython.final
@cython.cclass
class Arp(Parser):
    protocols = (ARP,)
    emits = (Claim,)
    taps = True

    users: Cache  # address: the MAC that sends IP packets from it
    questions: Cache  # (address, asker's address)
    recent: Cache  # the other topics
    shares: Shares  # with a lane for each kind of claim, so that a flood of one hides no other

    def __init__(self) -> None:
        self.users, self.questions, self.recent = Cache(USER_BITS), Cache(13), Cache(14)
        self.shares = Shares()

    def counters(self) -> dict[str, int]:
        return {"arp_claims_shed": self.shares.shed}

    @cython.cfunc
    def tap(self, packet: cython.pointer[Packet], payload: Span) -> cython.int:
        if not packet.src_hi and packet.proto < ARP and packet.proto != ICMP:  # ettercap first forges a ping
            key: uint64_t = address_key(packet.segment, cython.cast(uint32_t, packet.src_lo))
            user: cython.pointer[CacheEntry] = self.user(key)
            user.key, user.value, user.time = key, packet.src_mac, packet.time
        return 0

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        data: Span = message.data
        return self.wanted and has(data, 0, 28) and be32(data, 2) == ETHERNET_IPV4 and be16(data, 6) in (REQUEST, REPLY)

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        data: Span = message.data
        packet: cython.pointer[Packet] = message.packet
        binding = cython.declare(Binding)
        claim = cython.address(binding)
        claim.time, claim.segment, claim.mac = packet.time, packet.segment, be48(data, 8)
        claim.sender, claim.address, claim.target = packet.src_mac or claim.mac, be32(data, 14), be32(data, 24)
        # Cooked captures lack the frame's destination, and the message's own target field is the next best.
        receiver: uint64_t = packet.dst_mac or be48(data, 18)
        to_all: cython.bint = receiver == 0 or receiver >> 40 & 1
        kind: cython.int = self.request(claim, to_all) if be16(data, 6) == REQUEST else self.reply(claim, to_all)
        # No host has a group's address, or sends from a group's MAC: the frame was damaged.
        if claim.address and claim.sender and claim.address >> 29 != 7 and not claim.sender >> 40 & 1:
            disputed: cython.bint = kind == SEEK or self.disputed(claim)
            self.pass_on(message, claim, kind, ROUND if disputed or kind >= SHOUT else REFRESH)
        return 0

    @cython.cfunc
    @cython.inline
    @cython.exceptval(check=False)
    def user(self, key: uint64_t) -> cython.pointer[CacheEntry]:
        """Every packet writes here, so a key has one place and simply takes it."""
        return self.users.entries + (key >> (64 - USER_BITS))

    @cython.cfunc
    def sends_from(self, segment: uint64_t, address: uint32_t, since: int64_t) -> uint64_t:
        """The MAC that last sent IP packets from an address, or 0."""
        key: uint64_t = address_key(segment, address)
        entry: cython.pointer[CacheEntry] = self.user(key)
        return entry.value if entry.key == key and entry.time >= since else 0

    @cython.cfunc
    def own_address(self, claim: cython.pointer[Binding]) -> uint32_t:
        """A spoofer also relays its victims' packets, but those addresses occur in ARP. Two candidates give 0."""
        since: int64_t = claim.time - MEMORY
        found: uint32_t = 0
        last: uint32_t
        for last in range(1, 255):
            address: uint32_t = claim.address >> 8 << 8 | last
            if self.sends_from(claim.segment, address, since) != claim.sender:
                continue
            if self.recent.holds(key_of(ASK, claim.segment, address, 0), since):
                continue
            if not self.recent.holds(key_of(POLL, claim.segment, address, claim.sender), since):
                if found:
                    return 0
                found = address
        return found

    @cython.cfunc
    def request(self, claim: cython.pointer[Binding], to_all: cython.bint) -> cython.int:
        wanted: uint32_t = claim.target
        self.questions.put(key_of(1, claim.segment, wanted, claim.address), 0, claim.time)
        if not claim.address:  # a probe before taking an address, which its owner may answer in either form
            self.questions.put(key_of(1, claim.segment, wanted, wanted), 0, claim.time)
            return ASK
        if wanted == claim.address:
            return ANNOUNCE if to_all else POLL
        self.recent.put(key_of(SEEK, claim.segment, wanted, claim.sender), 0, claim.time)
        if self.recent.holds(key_of(PUSH, claim.segment, wanted, claim.sender), claim.time - MEMORY):
            claim.address, claim.target = wanted, claim.address
            return SEEK
        return ASK if to_all else POLL

    @cython.cfunc
    def reply(self, claim: cython.pointer[Binding], to_all: cython.bint) -> cython.int:
        gratuitous: cython.bint = claim.target == claim.address
        if to_all and gratuitous:
            return ANNOUNCE
        key: uint64_t = key_of(1, claim.segment, claim.address, claim.target)
        question: cython.pointer[CacheEntry] = self.questions.slot(key)
        # Where even the older neighbour is fresh, a storm of requests may have pushed the question out.
        crowded: cython.bint = question.key and claim.time - question.time <= ROUND
        if crowded or self.questions.holds(key, claim.time - PATIENCE):
            return ANSWER
        if gratuitous:
            return POLL
        if to_all and claim.target & 255 in (0, 255):
            return SHOUT
        self.recent.put(key_of(PUSH, claim.segment, claim.address, claim.sender), 0, claim.time)
        return PUSH

    @cython.cfunc
    def disputed(self, claim: cython.pointer[Binding]) -> cython.bint:
        """Note the claimant, and tell whether the address has lately changed hands."""
        holder_key: uint64_t = key_of(ASK, claim.segment, claim.address, 0)
        dispute_key: uint64_t = key_of(ANNOUNCE, claim.segment, claim.address, 0)
        holder: cython.pointer[CacheEntry] = self.recent.slot(holder_key)
        changed: cython.bint = holder.key == holder_key and holder.value != claim.mac
        self.recent.put(holder_key, claim.mac, claim.time)
        if changed:
            self.recent.put(dispute_key, 0, claim.time)
        return self.recent.holds(dispute_key, claim.time - MEMORY)

    @cython.cfunc
    def pass_on(
        self, message: cython.pointer[Message], claim: cython.pointer[Binding], kind: cython.int, pause: int64_t
    ) -> cython.int:
        """Emit a claim, unless it repeats one of the last `pause` or its kind is over budget."""
        told: uint64_t = claim.target if kind in (POLL, PUSH) else 0
        key: uint64_t = mix(key_of(8 + kind, claim.segment, claim.address, claim.sender), told)
        if self.recent.holds(key, claim.time - pause + 1):
            return 0
        if not self.shares.affords(2 * kind + (pause == ROUND), claim.sender, claim.time):
            return 0
        self.recent.put(key, 0, claim.time)
        since: int64_t = claim.time - MEMORY
        user: uint64_t = self.sends_from(claim.segment, claim.address, since)
        sought: cython.bint = self.recent.holds(key_of(SEEK, claim.segment, claim.address, claim.sender), since)
        if kind == ASK:  # a host that has just died is asked for too
            since = claim.time - PATIENCE
        in_arp: cython.bint = self.recent.holds(key_of(ASK, claim.segment, claim.target, 0), since)
        heard: cython.bint = in_arp or self.sends_from(claim.segment, claim.target, since) != 0
        own: uint32_t = 0
        if told:
            self.recent.put(key_of(POLL, claim.segment, told, claim.sender), 0, claim.time)
            own = self.own_address(claim)
        return self.emit(
            message, Claim, (claim.sender, claim.mac, user, claim.address, claim.target, kind, sought, heard, own)
        )
