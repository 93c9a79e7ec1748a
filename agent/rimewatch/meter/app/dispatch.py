# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type, var-annotated"
"""Finds each flow's parser, and hands it whole messages however TCP cut them."""

import mmap
from collections.abc import Collection

import cython
from cython.cimports.libc.stdint import int32_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.rimewatch.meter.app.dispatch import (
    MAX_PARSERS,
    OPENING,
    PARTIALS,
    PATCHES,
    Partial,
    Patch,
    PortUse,
)
from cython.cimports.rimewatch.meter.app.logins.accounts import Accounts
from cython.cimports.rimewatch.meter.app.logins.login import SURELY
from cython.cimports.rimewatch.meter.app.parser import LONGEST_HELD, NEED_MORE, Counts, Message, Parser, Session
from cython.cimports.rimewatch.meter.core.bits import lowest_bit
from cython.cimports.rimewatch.meter.core.protocol import ARP, TCP, UDP
from cython.cimports.rimewatch.meter.core.span import Span, after, first, part
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.app import new_parsers

NOTHING = cython.declare(Counts)
ALL = cython.declare(uint64_t, 2**64 - 1)
PIECE = cython.declare(cython.int, 24)  # a shorter segment may be too little for any parser to know
LOOKS = cython.declare(cython.int, 4)  # payloads of a flow that are offered before it is given up


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def message_in(
    batch: Span,
    session: cython.pointer[Session],
    packet: cython.pointer[Packet],
    from_client: cython.bint,
    flow: uint64_t,
) -> Message:
    return Message(
        data=part(batch, packet.offset, packet.captured),
        length=packet.length,
        from_client=from_client,
        server_port=packet.dst_port if from_client else packet.src_port,
        packet=packet,
        flow=flow,
        session=session,
        state=session,
        counts=NOTHING,
    )


class Dispatcher:
    """The flow table sets `batch` to the bytes that its packets point into."""

    def __init__(self, budget_bytes: float) -> None:
        self.parsers, self.events = new_parsers(), []
        self.accounts = Accounts(budget_bytes, self.events)
        assert len(self.parsers) < MAX_PARSERS
        uses = {(0, 0): 0}
        for place, parser in enumerate(self.parsers):
            bit: uint64_t = 1 << place
            self.listed[place + 1] = cython.cast(cython.p_void, parser)
            self.framed |= bit if parser.framed else 0
            self.taps |= bit if parser.taps else 0
            for protocol in parser.protocols:
                self.by_protocol[protocol] |= bit
            for port in parser.ports + parser.usual_ports:
                use: PortUse = self.port_uses[self.by_port[port]]
                use.owners, use.users = use.owners | (bit if port in parser.ports else 0), use.users | bit
                self.by_port[port] = uses.setdefault((use.owners, use.users), len(uses))
                self.port_uses[self.by_port[port]] = use
            for at, allowed in parser.opens_with.items():
                for byte in bytes(range(256)).translate(None, allowed + allowed.upper()):
                    self.ruled_out[at][byte] |= bit
        split: cython.Py_ssize_t = PARTIALS * cython.sizeof(Partial)
        self.memory = mmap.mmap(-1, split + PATCHES * cython.sizeof(Patch), flags=mmap.MAP_PRIVATE)
        view: cython.uchar[::1] = self.memory
        self.partials = cython.cast(cython.pointer[Partial], cython.address(view[0]))
        self.patches = cython.cast(cython.pointer[Patch], cython.address(view[split]))
        self.subscribe(())

    def subscribe(self, kinds: Collection[type]) -> None:
        """Say which kinds of event somebody reads. A parser may spare itself the rest."""
        for parser in self.parsers:
            parser.subscribe(kinds, self.events)

    def take(self) -> list:
        """The events since the last call, in order of time."""
        events = self.events[:]
        self.events.clear()
        return events

    def counters(self) -> dict[str, int]:
        own = {name: count for parser in self.parsers for name, count in parser.counters().items()}
        return {"split_messages_lost": self.partials_lost, **own}

    def see(self, packet: cython.pointer[Packet]) -> cython.int:
        """Every packet passes here, before the flow table."""
        taps: uint64_t = self.taps
        payload: Span = part(self.batch, packet.offset, packet.captured)
        while taps:
            cython.cast(Parser, self.listed[lowest_bit(taps) + 1]).tap(packet, payload)
            taps &= taps - 1
        if packet.proto >= ARP:
            message: Message = message_in(self.batch, cython.NULL, packet, True, 0)
            place: cython.int = self.choose(cython.address(message), ALL)
            if place:
                if self.marks_harmless:
                    self.mark_harmless(cython.cast(Parser, self.listed[place]), cython.address(message), 0)
                cython.cast(Parser, self.listed[place]).parse(cython.address(message))
        return 0

    def read(
        self,
        session: cython.pointer[Session],
        packet: cython.pointer[Packet],
        from_client: cython.bint,
        flow: uint64_t,
        counts: cython.pointer[Counts],
    ) -> cython.int:
        """Take a datagram, or a segment with new data, of a flow that is not done with."""
        message: Message = message_in(self.batch, session, packet, from_client, flow)
        message.counts = counts[0]
        session.looks += session.looks < 255
        if packet.proto != TCP and packet.proto != UDP:
            session.parser = self.choose(cython.address(message), ALL)
        elif not session.parser:
            session.parser = self.choose(cython.address(message), self.owners(packet) if session.looks > LOOKS else ALL)
            if not session.parser and packet.proto == TCP and session.looks <= LOOKS:
                session.parser = self.choose_by_pieces(cython.address(message))
            if not session.parser and session.looks >= LOOKS:
                session.done = not self.owners(packet)
        if not session.parser:
            return 0
        if packet.proto == TCP and self.framed >> (session.parser - 1) & 1:
            self.read_stream(cython.cast(Parser, self.listed[session.parser]), cython.address(message))
        else:
            if self.marks_harmless:
                self.mark_harmless(cython.cast(Parser, self.listed[session.parser]), cython.address(message), 0)
            cython.cast(Parser, self.listed[session.parser]).parse(cython.address(message))
            self.count_login(cython.address(message))
        counts[0] = message.counts
        return 0

    def infer(
        self,
        session: cython.pointer[Session],
        packet: cython.pointer[Packet],
        length: uint32_t,
        flow: uint64_t,
        counts: cython.pointer[Counts],
    ) -> cython.int:
        """The client's `packet` acknowledges `length` bytes from a server whose side the sensor does not see."""
        message: Message = message_in(self.batch, session, packet, True, flow)
        message.data.size, message.length, message.from_client = 0, length, False
        cython.cast(Parser, self.listed[session.parser]).infer(cython.address(message))
        self.count_login(cython.address(message))
        counts[0] = message.counts
        return 0

    def close(
        self, session: cython.pointer[Session], packet: cython.pointer[Packet], from_client: cython.bint
    ) -> cython.int:
        """A connection ends with its login in doubt, so that was refused."""
        message: Message = message_in(self.batch, session, packet, from_client, 0)
        message.counts.refused = SURELY
        return self.count_login(cython.address(message))

    def mark_harmless(self, parser: Parser, message: cython.pointer[Message], at: cython.Py_ssize_t) -> cython.int:
        """The message begins `at` this place in the payload, or before it. Evidence is cut at the first doubt."""
        packet: cython.pointer[Packet] = message.packet
        if packet.harmless == max(at, 0):
            end: cython.Py_ssize_t = at + min(parser.harmless(message), message.data.size)
            packet.harmless = max(packet.harmless, min(end, packet.captured, 0xFFFF))
        return 0

    def count_login(self, message: cython.pointer[Message]) -> cython.int:
        if message.counts.tried or message.counts.refused or message.counts.accepted:
            self.accounts.count(message)
        return 0

    def choose(self, message: cython.pointer[Message], among: uint64_t) -> cython.int:
        packet: cython.pointer[Packet] = message.packet
        unlike: uint64_t = 0
        at: cython.Py_ssize_t
        for at in range(min(message.data.size, OPENING)):
            unlike |= self.ruled_out[at][message.data.bytes[at]]
        unlike &= ~(self.use_of(packet.src_port).users | self.use_of(packet.dst_port).users)
        candidates: uint64_t = self.by_protocol[packet.proto & 511] & among & ~unlike
        while candidates:
            place: cython.int = lowest_bit(candidates) + 1
            if cython.cast(Parser, self.listed[place]).recognise(message):
                return place
            candidates &= candidates - 1
        return 0

    def owners(self, packet: cython.pointer[Packet]) -> uint64_t:
        """The parsers that list one of its ports. Only they are offered a flow however late."""
        listing: uint64_t = self.use_of(packet.src_port).owners | self.use_of(packet.dst_port).owners
        return listing & self.by_protocol[packet.proto & 511]

    def use_of(self, port: cython.int) -> cython.pointer[PortUse]:
        return self.port_uses + self.by_port[port]

    def read_stream(self, parser: Parser, message: cython.pointer[Message]) -> cython.int:
        """Parse each message that this segment completes. After a gap, a segment is taken to begin a message."""
        session: cython.pointer[Session] = message.session
        side: cython.int = message.from_client
        segment: Span = message.data
        length: cython.Py_ssize_t = message.length
        earlier: cython.Py_ssize_t = length - message.packet.length  # bytes of other packets, from `choose_by_pieces`
        owner: uint64_t = 2 * message.flow + side
        partial: cython.pointer[Partial] = self.partials + owner % PARTIALS
        gap: cython.Py_ssize_t = cython.cast(int32_t, message.packet.seq - session.next_seq[side])
        if not session.next_seq[side]:
            gap = 0
        session.next_seq[side] = message.packet.seq + message.packet.length
        if gap > 0 and not session.unread[side]:
            before: Span = Span(bytes=cython.address(partial.bytes[0]), size=partial.size * (partial.owner == owner))
            self.note_hole(message, before, gap)
        held: cython.Py_ssize_t = partial.size if partial.owner == owner and gap <= 0 else 0
        if partial.owner == owner:
            partial.owner = 0
        at: cython.Py_ssize_t = max(0, cython.cast(cython.Py_ssize_t, session.unread[side]) - gap)
        while at < length and not session.done:
            rest: Span = after(segment, at)
            message.data, message.length = rest, held + length - at
            if held:
                rest = first(rest, LONGEST_HELD - held)
                memcpy(partial.bytes + held, rest.bytes, rest.size)
                message.data.bytes, message.data.size = partial.bytes, held + rest.size
            size: cython.Py_ssize_t = parser.measure(message)
            is_whole: cython.bint = message.data.size == message.length
            if (size == NEED_MORE or size > message.length) and is_whole and message.length < LONGEST_HELD:
                if not held:
                    self.partials_lost += partial.owner != 0
                    memcpy(partial.bytes, rest.bytes, rest.size)
                partial.owner, partial.size = owner, message.length
                if self.marks_harmless and size != NEED_MORE:
                    message.length = size
                    self.mark_harmless(parser, message, at - held - earlier)
                break
            if size > held:
                message.data, message.length = first(message.data, size), size
                if self.marks_harmless:
                    self.mark_harmless(parser, message, at - held - earlier)
                parser.parse(message)
                self.count_login(message)
                at += size - held
            elif not held:
                break
            held = 0
        session.unread[side] = min(max(0, at - length), 0x7FFFFFFF)
        return 0

    def note_hole(self, message: cython.pointer[Message], before: Span, gap: cython.Py_ssize_t) -> cython.void:
        """Keep what stands on either side of bytes that were skipped, in case they are only late."""
        if before.size + gap < LONGEST_HELD:
            owner: uint64_t = 2 * message.flow + message.from_client
            patch: cython.pointer[Patch] = self.patches + owner % PATCHES
            patch.owner, patch.filled, patch.resumes = owner, before.size, before.size + gap
            early: Span = first(message.data, LONGEST_HELD - patch.resumes)
            patch.seq, patch.size = message.packet.seq - patch.resumes, patch.resumes + early.size
            memcpy(patch.bytes, before.bytes, before.size)
            memcpy(patch.bytes + patch.resumes, early.bytes, early.size)

    def refill(
        self, session: cython.pointer[Session], packet: cython.pointer[Packet], from_client: cython.bint, flow: uint64_t
    ) -> cython.int:
        """Take a segment from behind the newest. If it closes a hole, parse the messages that the hole had spoilt."""
        patch: cython.pointer[Patch] = self.patches + (2 * flow + from_client) % PATCHES
        if patch.owner != 2 * flow + from_client or patch.filled >= patch.resumes:
            return 0
        message: Message = message_in(self.batch, session, packet, from_client, flow)
        known: cython.Py_ssize_t = patch.filled - cython.cast(int32_t, packet.seq - patch.seq)
        late: Span = part(message.data, known, patch.resumes - patch.filled)
        memcpy(patch.bytes + patch.filled, late.bytes, late.size)
        patch.filled += late.size
        parser: Parser = cython.cast(Parser, self.listed[session.parser])
        at: cython.Py_ssize_t = 0
        while patch.filled == patch.resumes != at and at < patch.size:  # one that begins after it has been parsed
            message.data = Span(bytes=cython.address(patch.bytes[at]), size=patch.size - at)
            message.length = message.data.size
            size: cython.Py_ssize_t = parser.measure(cython.address(message))
            if not 0 < size <= message.length:
                end: uint32_t = patch.seq + patch.size
                if size >= NEED_MORE and end == session.next_seq[from_client]:  # its rest is the next to come
                    partial: cython.pointer[Partial] = self.partials + patch.owner % PARTIALS
                    partial.owner, partial.size, session.unread[from_client] = patch.owner, message.length, 0
                    memcpy(partial.bytes, message.data.bytes, message.length)
                break
            message.data, message.length, at = first(message.data, size), size, at + size
            parser.parse(cython.address(message))
            self.count_login(cython.address(message))
        return 0

    def choose_by_pieces(self, message: cython.pointer[Message]) -> cython.int:
        """Offer the framed parsers a flow's first segments together. If one knows them, they become the message."""
        owner: uint64_t = 2 * message.flow + message.from_client
        patch: cython.pointer[Patch] = self.patches + owner % PATCHES
        follows: cython.bint = patch.owner == owner and message.packet.seq - patch.seq == patch.size
        if message.data.size != message.length or message.length > (LONGEST_HELD - patch.size if follows else PIECE):
            return 0
        if not follows:
            patch.owner, patch.seq, patch.filled, patch.resumes, patch.size = owner, message.packet.seq, 0, 0, 0
        memcpy(patch.bytes + patch.size, message.data.bytes, message.length)
        patch.size += message.length
        if not follows:
            return 0
        message.data, message.length = Span(bytes=cython.address(patch.bytes[0]), size=patch.size), patch.size
        return self.choose(message, self.framed)
