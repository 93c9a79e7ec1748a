# cython: language_level=3, cdivision=True
"""Follow whether a connection turns into a real exchange.

TCP's numbers show progress from either direction alone, so a sensor that sees only one direction does not
take ordinary connections for unanswered ones.
"""

import cython
from cython.cimports.libc.stdint import uint32_t
from cython.cimports.rimewatch.meter.layout import Packet
from cython.cimports.rimewatch.meter.protocol import ACK, ARP, FIN, ICMP, ICMP6, RST, SYN, TCP, UDP
from cython.cimports.rimewatch.meter.talk import MIDSTREAM, REPLY, REQUEST, STRAY, Party, Talk, Turn

REACH = cython.declare(uint32_t, 1 << 23)  # how far a real connection's numbers move between two packets
HANDSHAKE_PACKETS = cython.declare(cython.int, 8)  # opening and closing, with retransmissions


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
        if packet.length:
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
def follow_tcp(talk: cython.pointer[Talk], packet: cython.pointer[Packet], actor: cython.bint) -> Turn:
    us: cython.pointer[Party] = talk.parties + (not actor)
    them: cython.pointer[Party] = talk.parties + actor
    turn: Turn = Turn(acknowledged=0, new_data=False, junk=True, unanswered=False)
    plain: cython.bint = packet.flags & (SYN | RST | ACK) == ACK
    steady: cython.bint = us.seen and near(packet.seq, us.seq) and (not us.acking or near(packet.ack, us.ack))
    talk.closed |= (packet.flags & (FIN | RST)) != 0
    if plain:
        if steady and us.acking:
            turn.acknowledged = gain(packet.ack, us.ack)
        if packet.length:
            turn.new_data = not (steady and us.has_data) or gain(packet.seq + packet.length, us.sent) > 0
            us.has_data = True
            if turn.new_data:
                us.sent = packet.seq + packet.length
        them.has_data |= turn.acknowledged > 2  # SYN and FIN take a number each
        moved: cython.bint = steady and (turn.new_data or turn.acknowledged > 2 or gain(packet.seq, us.seq) > 2)
        answered: cython.bint = them.seen and (packet.length or (them.acking and talk.opening != REQUEST))
        if moved or (answered and (them.acking or near(packet.ack, them.seq))):
            talk.talked = True
        turn.junk = not talk.talked or (us.acking and not steady)
        us.acking = True
        if actor:
            talk.window_shut = not packet.window
    if not packet.flags & RST:
        us.seen, us.seq, us.ack = True, packet.seq, packet.ack
    if actor and talk.opening == REQUEST and talk.handshake < HANDSHAKE_PACKETS:
        talk.handshake += 1
        turn.junk = False
    return turn


def follow(talk: cython.pointer[Talk], packet: cython.pointer[Packet], actor: cython.bint) -> Turn:
    if packet.proto == TCP and packet.fragment != 2:
        return follow_tcp(talk, packet, actor)
    us: cython.pointer[Party] = talk.parties + (not actor)
    turn: Turn = Turn(acknowledged=0, new_data=False, junk=False, unanswered=False)
    if actor and packet.proto == TCP and not packet.length and talk.handshake < HANDSHAKE_PACKETS:
        talk.handshake += 1  # the rest of a header that was cut into tiny fragments, and no packet of its own
    elif actor:
        talk.monologue = 0
        turn.unanswered = not talk.talked
        if packet.proto in (ICMP, ICMP6) or not packet.length or talk.opening == STRAY:
            turn.junk = True
        elif talk.refusals:
            turn.junk = not talk.talked
        elif not talk.talked and packet.fragment != 2:
            turn.junk = packet.digest == us.digest
            us.digest = packet.digest
    elif not is_icmp_error(packet):
        talk.talked = True
        talk.monologue += 1
    us.seen = True
    return turn


def is_held(talk: cython.pointer[Talk]) -> cython.bint:
    """A TCP connection that was seen to open and has not closed."""
    return talk.opening == REQUEST and talk.parties[0].acking and not talk.closed


def is_stalled(talk: cython.pointer[Talk]) -> cython.bint:
    """Held open, while the server has had nothing to answer or the client will not read the answer."""
    return is_held(talk) and (talk.window_shut or not talk.parties[1].has_data)
