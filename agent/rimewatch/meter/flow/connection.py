# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False
"""Who acted in a connection, and what its packets add to the context."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.app.dispatch import Dispatcher
from cython.cimports.rimewatch.meter.app.logins.accounts import IN_DOUBT, OFFERS
from cython.cimports.rimewatch.meter.app.parser import CHALLENGED, FINISHED, PROVEN, UNPROVABLE, Counts
from cython.cimports.rimewatch.meter.core.octets import Octets, be64, u8
from cython.cimports.rimewatch.meter.core.protocol import ACK, ARP, ICMP, ICMP6, RST, SYN, TCP, UDP
from cython.cimports.rimewatch.meter.core.span import Span, first, holds, part, starts
from cython.cimports.rimewatch.meter.core.table import PROBATION, Key
from cython.cimports.rimewatch.meter.flow.connection import URGENT, Connection
from cython.cimports.rimewatch.meter.flow.context import (
    Context,
    count_held,
    count_packet,
    count_refusal,
    count_resend,
    count_two_way,
    is_linked,
)
from cython.cimports.rimewatch.meter.flow.keys import read_quoted_key
from cython.cimports.rimewatch.meter.flow.progress import (
    ACCEPTED,
    MIDSTREAM,
    REFUSED,
    REPLY,
    REQUEST,
    RESENT,
    SOLICITED,
    STRAY,
    Advance,
    Progress,
    follow,
    is_held,
    is_icmp_error,
    is_stalled,
    opening_of,
)
from cython.cimports.rimewatch.meter.flow.replies import is_disguised_probe, is_unasked
from cython.cimports.rimewatch.meter.flow.targets import count_expiry, count_neighbour, count_second_call
from cython.cimports.rimewatch.meter.flow.web import count_response
from cython.cimports.rimewatch.meter.layout import Packet

NOTHING = cython.declare(Counts)
NEIGHBOUR_SOLICITATION = cython.declare(cython.int, 135)
SEGMENT_BYTES = cython.declare(cython.uint, 1460)
SCRAP_BYTES = cython.declare(cython.uint, 128)  # a header line, and less than a whole request
RECORD_BYTES = cython.declare(cython.int, 16)  # a log line or a reading is no shorter


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_unspecified(hi: uint64_t, lo: uint64_t) -> cython.bint:
    return not hi and not cython.cast(cython.uint, lo)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def goes_to_group(packet: cython.pointer[Packet]) -> cython.bint:
    if packet.dst_hi:
        return packet.dst_hi >> 56 == 0xFF
    return packet.dst_mac >> 40 & 1 or packet.dst_lo >> 28 & 15 == 14 or ~packet.dst_lo << 32 == 0


@cython.cfunc
def is_scrap_of_text(payload: Octets, packet: cython.pointer[Packet]) -> cython.bint:
    """What keeps a slow request alive. Telemetry is binary, has syslog's `<`, or ends its lines as Unix does."""
    if packet.proto != TCP or not packet.captured or packet.length > SCRAP_BYTES:
        return False
    last: cython.uint = packet.offset + packet.captured - 1
    if packet.captured > 1 and u8(payload, last) == ord("\n") and u8(payload, last - 1) != ord("\r"):
        return False
    i: cython.uint
    for i in range(min(packet.captured, 8)):
        letter: cython.int = u8(payload, packet.offset + i)
        if letter == ord("<") or not (ord(" ") <= letter <= ord("~") or letter in (ord("\r"), ord("\n"))):
            return False
    return True


@cython.cfunc
def begins_feed(data: Span) -> cython.bint:
    """Logs and readings are sent without an answer ever being due. TLS and HTTP, by any method, expect one."""
    return data.size >= RECORD_BYTES and not starts(data, b"\x16\x03") and not holds(first(data, 256), b" http/")


def aim(
    connection: cython.pointer[Connection], payload: Octets, packet: cython.pointer[Packet], from_actor: cython.bint
) -> cython.void:
    """Name the actor and its target, from a packet of either."""
    key: cython.pointer[Key] = cython.address(connection.links.key)
    key.proto, key.segment = packet.proto, packet.segment
    if not from_actor:
        key.a_hi, key.a_lo, key.b_hi, key.b_lo = packet.dst_hi, packet.dst_lo, packet.src_hi, packet.src_lo
        key.ports = packet.src_port
        return
    key.a_hi, key.a_lo, key.b_hi, key.b_lo = packet.src_hi, packet.src_lo, packet.dst_hi, packet.dst_lo
    key.ports = packet.dst_port
    connection.progress.trickles = is_scrap_of_text(payload, packet)
    connection.identity.seeks_neighbour = packet.proto == ARP
    if packet.proto == ICMP6 and packet.icmp_type == NEIGHBOUR_SOLICITATION and packet.captured >= 16:
        key.b_hi, key.b_lo = be64(payload, packet.offset), be64(payload, packet.offset + 8)
        connection.identity.seeks_neighbour = True
    quoted = cython.declare(Key)
    if is_icmp_error(packet) and read_quoted_key(payload, packet, cython.address(quoted)) and quoted.a_lo == key.b_lo:
        connection.progress.opening = REPLY  # a genuine error quotes a packet that its receiver sent


def begin(
    connection: cython.pointer[Connection],
    context: Context,
    packet: cython.pointer[Packet],
    now: int64_t,
    tier: cython.int,
) -> cython.void:
    """Count a zeroed, aimed connection whose actor sent `packet`."""
    key: cython.pointer[Key] = cython.address(connection.links.key)
    opening: cython.int = connection.progress.opening or opening_of(packet)
    if packet.proto == UDP and packet.src_port and context.solicited(key, packet.src_port, now, tier):
        opening = SOLICITED
    connection.progress.opening = opening
    connection.identity.src_mac, connection.identity.dst_mac = packet.src_mac, packet.dst_mac
    links = cython.address(connection.links)
    context.attach(links, now, tier)
    probing: cython.bint = opening == REQUEST
    if opening == STRAY:
        probing = packet.proto == TCP and packet.fragment != 2 and not packet.flags & RST
    elif opening == REPLY and packet.proto == UDP:
        probing = is_disguised_probe(links, context, packet)
    elif opening == REPLY:
        links.echoes = True
        links.unasked = connection.identity.unasked = is_unasked(links, context, packet, now)
    links.seeks_neighbour = connection.identity.seeks_neighbour
    links.to_group = goes_to_group(packet) and not links.seeks_neighbour
    if is_unspecified(key.a_hi, key.a_lo) or links.to_group:
        probing = False
    context.open(links, packet, now, probing)
    find_neighbour(connection, context, now)


@cython.cfunc
@cython.exceptval(check=False)
def find_neighbour(connection: cython.pointer[Connection], context: Context, now: int64_t) -> cython.void:
    waiting: cython.bint = connection.identity.seeks_neighbour and not connection.progress.talked
    if waiting and context.knows(cython.address(connection.links.key)):
        connection.progress.talked = True
        context.answer(cython.address(connection.links), now)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def see_both_ways(connection: cython.pointer[Connection]) -> cython.void:
    if not (connection.progress.two_way or connection.identity.seeks_neighbour):
        connection.progress.two_way = True
        count_two_way(cython.address(connection.links))


def take_error(connection: cython.pointer[Connection], error: cython.pointer[Packet], now: int64_t) -> cython.void:
    """An ICMP error quotes one of its packets."""
    connection.progress.refusals += 1
    see_both_ways(connection)
    if error.icmp_type == (11 if error.proto == ICMP else 3) and not error.icmp_code:  # out of hops
        count_expiry(cython.address(connection.links), now)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def seek_proof(
    connection: cython.pointer[Connection], packet: cython.pointer[Packet], from_actor: cython.bint
) -> cython.void:
    """Only a client that receives at its address can acknowledge the very numbers that the server was seen to send."""
    session, server = cython.address(connection.session), cython.address(connection.progress.ends[1])
    flags: cython.int = packet.flags & (SYN | RST | ACK)
    if packet.tunnelled:
        session.proof = UNPROVABLE
    elif not from_actor:
        if flags == SYN | ACK and connection.progress.opening == REQUEST:
            session.proof = CHALLENGED
    elif session.proof == CHALLENGED and flags == ACK and server.seen:
        repeats: cython.bint = packet.ack - server.seq == 1 or (server.sent and packet.ack == server.sent)
        session.proof = PROVEN if repeats else CHALLENGED


def track(
    connection: cython.pointer[Connection],
    context: Context,
    parsers: Dispatcher,
    packet: cython.pointer[Packet],
    from_actor: cython.bint,
    now: int64_t,
) -> cython.int:
    """Follow one packet. Returns how much it did, in packets as they were on the wire, or in requests."""
    progress: cython.pointer[Progress] = cython.address(connection.progress)
    links = cython.address(connection.links)
    opens: cython.bint = not progress.started
    progress.started = True
    if connection.session.proof < PROVEN and packet.proto == TCP:
        seek_proof(connection, packet, from_actor)
    advance: Advance = follow(progress, packet, from_actor)
    if progress.talked and links.dead_at:
        context.answer(links, now)
    elif advance.handshake == ACCEPTED:
        context.accept(links, now)
    elif advance.handshake == REFUSED:
        count_refusal(links, now)
    elif advance.handshake == RESENT:
        count_resend(links, now)
    if not from_actor:
        see_both_ways(connection)
        if packet.proto == ARP and packet.icmp_type != 1:
            count_neighbour(links)
    elif links.in_doubt:
        count_second_call(links, now)
    if progress.closed and links.held_at:
        count_held(links, now, False, False)

    counts: Counts = NOTHING
    session = cython.address(connection.session)
    tries: cython.int = session.tries
    if session.parser and not session.done and advance.acknowledged > 2 and not progress.ends[1].seen:
        parsers.infer(session, packet, advance.acknowledged, connection.identity.serial, cython.address(counts))
    is_new: cython.bint = advance.new_data or (packet.length and packet.flags & SYN and not session.looks)  # Fast Open
    if not session.done and (is_new if packet.proto == TCP else packet.proto < ARP and packet.fragment != 2):
        parsers.read(session, packet, from_actor, connection.identity.serial, cython.address(counts))
        if session.looks == 1 and not session.parser and from_actor and progress.accepted:
            session.turn = FINISHED * begins_feed(part(parsers.batch, packet.offset, packet.captured))
    elif packet.length and packet.proto == TCP and session.parser and not session.done:
        parsers.refill(session, packet, from_actor, connection.identity.serial)
    if session.logs_in == IN_DOUBT and progress.closed:
        parsers.close(session, packet, from_actor)
    if counts.status:
        count_response(links, context, now, counts.status, counts.path)

    if opens:  # it has been counted as a flow
        advance.junk = advance.unanswered = False
    if from_actor and (advance.junk or advance.unanswered or counts.requests):
        if not is_linked(links):
            context.attach(links, now, PROBATION)
        count_packet(links, now, advance.unanswered, advance.junk, counts.requests)
    if session.tries != tries and session.tries > OFFERS:  # it may be in before the flow's next turn comes
        return URGENT
    return max(counts.requests, 1 + (packet.length // SEGMENT_BYTES if packet.length > 2 * SEGMENT_BYTES else 0))


def is_superseded(
    connection: cython.pointer[Connection], packet: cython.pointer[Packet], from_actor: cython.bint
) -> cython.bint:
    """Whether a packet shows that its sender has started something new between the same two ports."""
    progress: cython.pointer[Progress] = cython.address(connection.progress)
    if packet.fragment == 2:
        return False
    if packet.proto == TCP:
        if packet.flags & (SYN | ACK) == SYN:
            return not from_actor or progress.opening != REQUEST or packet.seq != progress.ends[0].seq
        # Met in mid-stream, and the server happened to speak first.
        guessed: cython.bint = progress.opening in (MIDSTREAM, STRAY, REPLY) and not from_actor
        return guessed and progress.talked and packet.length and packet.dst_port < packet.src_port
    if from_actor or opening_of(packet) != REQUEST:
        return False
    if progress.opening == REPLY and (packet.dst_port == 53 or packet.icmp_type in (8, 128)):
        return True  # met between a question and its answer, and the next question shows who is asking
    return progress.monologue >= (16 if packet.proto in (ICMP, ICMP6) else 1024)


def review(connection: cython.pointer[Connection], context: Context, now: int64_t) -> cython.void:
    """Bring the context up to date with what has not happened, before a snapshot."""
    find_neighbour(connection, context, now)
    progress: cython.pointer[Progress] = cython.address(connection.progress)
    if connection.links.probes and not (progress.talked or progress.accepted):
        context.remember(cython.address(connection.links), now)
    count_held(cython.address(connection.links), now, is_held(progress), is_stalled(progress, connection.session.turn))
