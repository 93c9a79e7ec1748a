# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="valid-type, attr-defined"
"""GOOSE (IEC 61850-8-1), by which relays tell each other their state: whether a stream has a second publisher.

A publisher numbers its states, and repeats the latest with a rising count. A forger cannot silence it, so the true
sequence goes on after the false one has taken its place. A relay that restarts, or is replaced, never takes up the old.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.ics.ber import Element, element, inner, integer, next_element
from cython.cimports.rimewatch.meter.app.ics.industrial import (
    Industrial,
    words,
)
from cython.cimports.rimewatch.meter.app.parser import Message
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.protocol import LINK, SECOND
from cython.cimports.rimewatch.meter.core.span import (
    Span,
    after,
    be16,
    digest,
    u8,
)
from cython.cimports.rimewatch.meter.core.table import ESTABLISHED, PROBATION, Key, Slot, Table
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.app.ics.requests import Rivalry, Sign

ETHERTYPE = cython.declare(cython.int, 0x88B8)
GOOSE_PDU = cython.declare(cython.int, 0x61)
LOST = cython.declare(cython.int, 8)  # messages in a row that the sensor may miss
SETTLED = cython.declare(cython.int, 5)  # repeats of a state. Some relays let the values change during the first few.
LATE = cython.declare(int64_t, SECOND // 10)  # two paths may deliver messages this far out of order
COPY_WITHIN = cython.declare(int64_t, SECOND)
LONGEST_LIFE = cython.declare(int64_t, 60 * SECOND)

Publication = cython.struct(  # one message
    mac=uint64_t, time=int64_t, life=int64_t, state=uint32_t, count=uint32_t, values=uint32_t
)
Stream = cython.struct(
    slot=Slot,
    latest=Publication,
    publisher=uint64_t,  # the MAC that it has come from the longest
    repeats=uint32_t,  # of the latest values
    is_loose=cython.bint,  # it has changed values within a state
)


@cython.cfunc
@cython.exceptval(check=False)
def is_next(before: cython.pointer[Publication], now: cython.pointer[Publication]) -> cython.bint:
    if now.state == before.state:
        return now.mac == before.mac and now.count == before.count + 1
    return now.mac == before.mac and now.state == before.state + 1 and now.count <= 1


@cython.cfunc
@cython.exceptval(check=False)
def is_repeat(before: cython.pointer[Publication], now: cython.pointer[Publication]) -> cython.bint:
    is_same: cython.bint = now.mac == before.mac and now.state == before.state and now.values == before.values
    return is_same and 0 < cython.cast(uint32_t, now.count - before.count) <= LOST


@cython.cfunc
@cython.exceptval(check=False)
def state_key(stream: cython.pointer[Stream], mac: uint64_t, state: uint32_t) -> uint64_t:
    return mix(mix(mix(stream.slot.serial, 0), mac), state) | 1


@cython.final
@cython.cclass
class Goose(Industrial):
    title = "GOOSE"
    protocols = (LINK,)

    streams: Table
    left: Cache  # the last message of each state that another has replaced, and when that was
    copies: Cache

    def __init__(self) -> None:
        super().__init__()
        self.streams, self.left, self.copies = Table(cython.sizeof(Stream), 2**19), Cache(13), Cache(12)

    @cython.cfunc
    def recognise(self, message: cython.pointer[Message]) -> cython.bint:
        return message.packet.dst_port == ETHERTYPE and u8(message.data, 8) == GOOSE_PDU

    @cython.cfunc
    def harmless(self, message: cython.pointer[Message]) -> cython.Py_ssize_t:
        """It is sent to everyone. What follows it is a signature, if anything."""
        return message.data.size - element(after(message.data, 8)).rest.size

    @cython.cfunc
    def parse(self, message: cython.pointer[Message]) -> cython.int:
        if not self.wanted or message.data.size < be16(message.data, 2):
            return 0
        packet: cython.pointer[Packet] = message.packet
        now: Publication = Publication(mac=packet.src_mac, time=packet.time, life=0, state=0, count=0, values=0)
        field: Element = inner(element(after(message.data, 8)))
        name: Span = field.value
        is_simulated: cython.bint = u8(message.data, 4) >> 7  # by a test set, which only relays under test believe
        while field.tag > 0 and field.tag != 0xAB:
            if field.tag == 0x81:
                now.life = min(cython.cast(int64_t, integer(field.value)) * 1000, LONGEST_LIFE)
            elif field.tag == 0x85:
                now.state = integer(field.value)
            elif field.tag == 0x86:
                now.count = integer(field.value)
            elif field.tag == 0x87:
                is_simulated |= integer(field.value) != 0
            field = next_element(field)
        if field.tag < 0:
            return 0
        self.count(0)
        now.values = digest(0, field.value)
        key: Key = Key(packet.dst_mac, digest(0, name), be16(message.data, 0), is_simulated, 0, 0, packet.segment)
        stream = cython.cast(cython.pointer[Stream], self.streams.find(cython.address(key)))
        if not stream:
            stream = cython.cast(cython.pointer[Stream], self.streams.insert(cython.address(key), PROBATION))
            stream.latest, stream.publisher = now, now.mac
        if not self.is_copy(stream, cython.address(now)):
            self.follow(message, stream, cython.address(now), name)
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def is_copy(self, stream: cython.pointer[Stream], now: cython.pointer[Publication]) -> cython.bint:
        """Redundant networks deliver each message twice."""
        key: uint64_t = mix(mix(state_key(stream, 0, now.state), now.count), now.values) | 1
        if self.copies.holds(key, now.time - COPY_WITHIN):
            return True
        self.copies.put(key, 0, now.time)
        return False

    @cython.cfunc
    def follow(
        self,
        message: cython.pointer[Message],
        stream: cython.pointer[Stream],
        now: cython.pointer[Publication],
        name: Span,
    ) -> cython.int:
        latest: cython.pointer[Publication] = cython.address(stream.latest)
        if is_repeat(latest, now):
            stream.latest, stream.repeats = now[0], stream.repeats + 1
            if stream.repeats == SETTLED:
                self.settle(message, stream)
            return 0
        same_state: cython.bint = now.mac == latest.mac and now.state == latest.state
        in_time: cython.bint = now.time - latest.time <= latest.life
        if is_next(latest, now):
            if same_state and stream.repeats >= SETTLED and not stream.is_loose:
                self.tell(message, stream, now, name, Sign.SAME_STATE)
            stream.is_loose |= same_state
        elif same_state and now.count == latest.count:
            if now.values != latest.values and now.count > 1 and in_time:
                self.tell(message, stream, now, name, Sign.TWO_STREAMS)
        else:
            left_for: int64_t = self.time_since_left(stream, now)
            went_back: cython.bint = now.count < latest.count if same_state else now.state < latest.state
            if left_for >= LATE:
                self.tell(message, stream, now, name, Sign.TWO_STREAMS)
            elif left_for >= 0 or (went_back and now.time - latest.time < LATE and latest.state - now.state <= LOST):
                return 0  # it may only have been overtaken
            elif in_time and now.mac != latest.mac:
                self.tell(message, stream, now, name, Sign.NEW_SENDER)
            elif in_time and went_back and now.values != latest.values and (now.count if same_state else now.state) > 1:
                self.tell(message, stream, now, name, Sign.WENT_BACK)
        last: uint64_t = cython.cast(uint64_t, latest.count) << 32 | latest.values
        self.left.put(state_key(stream, latest.mac, latest.state), last, now.time)
        stream.latest, stream.repeats = now[0], 0
        return 0

    @cython.cfunc
    @cython.exceptval(check=False)
    def time_since_left(self, stream: cython.pointer[Stream], now: cython.pointer[Publication]) -> int64_t:
        """If the message goes on from a state that another has replaced, how long ago that was. Otherwise -1."""
        since: int64_t = now.time - 2 * max(now.life, stream.latest.life) - SECOND
        key: uint64_t = state_key(stream, now.mac, now.state)
        if self.left.holds(key, since):
            entry: cython.pointer[CacheEntry] = self.left.slot(key)
            step: uint32_t = now.count - (entry.value >> 32)
            is_lone: cython.bint = (
                stream.is_loose and now.state == stream.latest.state and now.count > stream.latest.count
            )
            if 0 < step <= LOST and cython.cast(uint32_t, entry.value) == now.values and not is_lone:
                return now.time - entry.time
        key = state_key(stream, now.mac, now.state - 1)
        is_elsewhere: cython.bint = now.mac != stream.latest.mac or now.state != stream.latest.state
        if now.count <= 1 and now.state > 1 and is_elsewhere and self.left.holds(key, since):
            return now.time - self.left.slot(key).time
        return -1

    @cython.cfunc
    def settle(self, message: cython.pointer[Message], stream: cython.pointer[Stream]) -> cython.int:
        if stream.slot.tier != ESTABLISHED:
            self.streams.establish(cython.address(stream.slot))
        if not self.reported.holds(state_key(stream, stream.publisher, 0), message.packet.time - 10 * LONGEST_LIFE):
            stream.publisher = stream.latest.mac
        return self.identify(message, "", "", "", False) if self.is_news(message, 0, 3600) else 0

    @cython.cfunc
    def tell(
        self,
        message: cython.pointer[Message],
        stream: cython.pointer[Stream],
        now: cython.pointer[Publication],
        name: Span,
        sign: cython.int,
    ) -> cython.int:
        packet: Packet = message.packet[0]
        packet.src_mac = now.mac if now.mac != stream.publisher else stream.latest.mac
        named: Message = message[0]
        named.packet = cython.address(packet)
        disagree: cython.bint = now.values != stream.latest.values
        self.reported.put(state_key(stream, stream.publisher, 0), 0, now.time)  # it stays the publisher in a dispute
        if self.is_news(cython.address(named), state_key(stream, sign, disagree), 10):
            self.emit(cython.address(named), Rivalry, (words(name), Sign(sign), stream.publisher, disagree))
        return 0
