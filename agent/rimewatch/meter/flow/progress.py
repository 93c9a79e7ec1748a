# cython: language_level=3, cdivision=True
"""Follow whether a connection turns into a real exchange.

TCP's numbers show progress from either direction alone, so a sensor that sees only one direction does not
take ordinary connections for unanswered ones.
"""

import cython
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.rimewatch.meter.app.parser import UNFINISHED
from cython.cimports.rimewatch.meter.core.protocol import ACK, ARP, FIN, ICMP, ICMP6, RST, SYN, TCP, UDP
from cython.cimports.rimewatch.meter.flow.progress import (
    ACCEPTED,
    MIDSTREAM,
    NO_NEWS,
    REFUSED,
    REPLY,
    REQUEST,
    RESENT,
    STRAY,
    Advance,
    Endpoint,
    Progress,
)
from cython.cimports.rimewatch.meter.layout import Packet

REACH = cython.declare(uint32_t, 1 << 23)  # how far a real connection's numbers move between two packets
HANDSHAKE_PACKETS = cython.declare(cython.int, 8)  # opening and closing, with retransmissions
IN_FLIGHT = cython.declare(uint32_t, 1024)  # segments


def is_icmp_error(packet: cython.pointer[Packet]) -> cython.bint:
    if packet.proto == ICMP:
        return packet.icmp_type in (3, 4, 5, 11, 12)
    return packet.proto == ICMP6 and packet.icmp_type < 128 and packet.fragment != 2


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def comes_from_service(packet: cython.pointer[Packet]) -> cython.bint:
    """From a well-known port, or that of SSDP, WS-Discovery, mDNS, LLMNR, CoAP or BACnet, to a client's."""
    if (packet.src_port == 67 and packet.dst_port == 68) or (packet.src_port == 547 and packet.dst_port == 546):
        return packet.proto == UDP  # a DHCP server answers at an address that the client did not ask from
    known: cython.bint = 0 < packet.src_port < 1024 or packet.src_port in (1900, 3702, 5353, 5355, 5683, 47808)
    return known and packet.dst_port >= 1024 and packet.dst_port != packet.src_port


def opening_of(packet: cython.pointer[Packet]) -> cython.int:
    if packet.fragment == 2 or is_icmp_error(packet):
        return STRAY
    if packet.proto == TCP:
        if packet.flags & SYN:
            return REPLY if packet.flags & ACK else REQUEST
        if packet.flags & RST:
            refusal: cython.bint = packet.flags & ACK and not packet.seq
            return REPLY if refusal or packet.src_port < packet.dst_port else STRAY
        if packet.length and packet.flags & ACK:
            return MIDSTREAM
        return REPLY if packet.flags & ACK and comes_from_service(packet) else STRAY
    if packet.proto == UDP:
        return REPLY if packet.length and comes_from_service(packet) else REQUEST
    if packet.proto == ICMP:
        return REPLY if packet.icmp_type in (0, 14, 18) else REQUEST
    if packet.proto == ICMP6:
        return REPLY if packet.icmp_type in (129, 134, 136) else REQUEST
    return REPLY if packet.proto == ARP and packet.icmp_type != 1 else REQUEST


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def near(one: uint32_t, other: uint32_t) -> cython.bint:
    return cython.cast(uint32_t, one - other + REACH) < 2 * REACH


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def gain(new: uint32_t, old: uint32_t) -> uint32_t:
    step: uint32_t = new - old
    return step if step < REACH else 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def follow_tcp(progress: cython.pointer[Progress], packet: cython.pointer[Packet], actor: cython.bint) -> Advance:
    us: cython.pointer[Endpoint] = progress.ends + (not actor)
    them: cython.pointer[Endpoint] = progress.ends + actor
    advance: Advance = Advance(acknowledged=0, new_data=False, junk=True, unanswered=False, handshake=NO_NEWS)
    plain: cython.bint = packet.flags & (SYN | RST | ACK) == ACK
    steady: cython.bint = us.seen and near(packet.seq, us.seq) and (not us.acking or near(packet.ack, us.ack))
    if progress.opening == REQUEST and not (progress.accepted or progress.closed or progress.talked):
        if plain if actor else packet.flags & (SYN | RST | ACK) == SYN | ACK:
            progress.accepted, advance.handshake = True, ACCEPTED
        elif packet.flags & RST and not actor:
            advance.handshake = REFUSED
        elif packet.flags & SYN and actor and us.seen:
            advance.handshake = RESENT
    if not actor:
        progress.monologue += progress.monologue < IN_FLIGHT
    elif progress.talked and packet.flags & RST and (progress.monologue or not progress.closed):
        # A client that hangs up on a download answers each segment that was on its way with a reset.
        progress.monologue -= progress.monologue > 0
        advance.junk = False
    progress.closed |= (packet.flags & (FIN | RST)) != 0
    if plain:
        if steady and us.acking:
            advance.acknowledged = gain(packet.ack, us.ack)
        if packet.length:
            advance.new_data = not (steady and us.has_data and us.sent) or gain(packet.seq + packet.length, us.sent) > 0
            us.has_data = True
            if advance.new_data:
                us.sent = packet.seq + packet.length
        them.has_data |= advance.acknowledged > 2  # SYN and FIN take a number each
        moved: cython.bint = steady and (advance.new_data or advance.acknowledged > 2 or gain(packet.seq, us.seq) > 2)
        answered: cython.bint = them.seen and (packet.length or (them.acking and progress.opening != REQUEST))
        if moved or (answered and (them.acking or near(packet.ack, them.seq))):
            progress.talked = True
        advance.junk = not progress.talked or (us.acking and not steady)
        us.acking = True
        if actor:
            progress.window_shut = not packet.window
    if not packet.flags & RST:
        us.seen, us.seq, us.ack = True, packet.seq, packet.ack
    if actor and progress.opening == REQUEST and progress.handshake < HANDSHAKE_PACKETS:
        progress.handshake += 1
        advance.junk = False
    return advance


def follow(progress: cython.pointer[Progress], packet: cython.pointer[Packet], actor: cython.bint) -> Advance:
    if packet.proto == TCP and packet.fragment != 2:
        return follow_tcp(progress, packet, actor)
    us: cython.pointer[Endpoint] = progress.ends + (not actor)
    advance: Advance = Advance(acknowledged=0, new_data=False, junk=False, unanswered=False, handshake=NO_NEWS)
    if actor and packet.proto == TCP and not packet.length and progress.handshake < HANDSHAKE_PACKETS:
        progress.handshake += 1  # the rest of a header that was cut into tiny fragments, and no packet of its own
    elif actor:
        progress.monologue = 0
        advance.unanswered = not progress.talked
        if packet.proto in (ICMP, ICMP6) or not packet.length or progress.opening == STRAY:
            advance.junk = True
        elif progress.refusals:
            advance.junk = not progress.talked
        elif not progress.talked and packet.fragment != 2:
            advance.junk = packet.digest == us.digest
            us.digest = packet.digest
    elif not is_icmp_error(packet):
        progress.talked = True
        progress.monologue += 1
    us.seen = True
    return advance


def is_held(progress: cython.pointer[Progress]) -> cython.bint:
    """An open TCP connection that was seen to open, or that is older than the sensor and only trickles."""
    trickles: cython.bint = progress.opening == MIDSTREAM and progress.trickles and not progress.ends[1].has_data
    return (progress.opening == REQUEST or trickles) and progress.ends[0].acking and not progress.closed


def is_stalled(progress: cython.pointer[Progress], turn: cython.int) -> cython.bint:
    """Held open, while the server has had nothing to answer or the client will not read the answer."""
    waits: cython.bint = turn == UNFINISHED if turn else not progress.ends[1].has_data
    return is_held(progress) and (progress.window_shut or waits)
