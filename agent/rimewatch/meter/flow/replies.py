# cython: language_level=3, cdivision=True
"""Judge a flow that begins like an answer, though no question was seen.

A real answer counts against nobody. The question may have been lost, or evicted in a flood, or have taken a path that
the sensor does not see. Where none of that is likely, it is an act of its sender.
"""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.rimewatch.meter.core.protocol import ICMP, ICMP6, TCP
from cython.cimports.rimewatch.meter.core.table import Key
from cython.cimports.rimewatch.meter.flow.context import Context
from cython.cimports.rimewatch.meter.flow.entries import MINUTE, Destination, Links, Pair, Source
from cython.cimports.rimewatch.meter.layout import Packet

RETRANSMISSION_TIME = cython.declare(int64_t, 2 * MINUTE)  # for which a server repeats its SYN-ACK
FIRST_CLIENT_PORT = cython.declare(cython.int, 32768)
SHORTEST_ANSWER = cython.declare(cython.uint, 12)  # a DNS header
MOST_VOTES = cython.declare(cython.int, 64)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def reversed_key(key: cython.pointer[Key], port: cython.uint, proto: cython.uint) -> Key:
    return Key(a_hi=key.b_hi, a_lo=key.b_lo, b_hi=key.a_hi, b_lo=key.a_lo, ports=port, proto=proto, segment=key.segment)


@cython.cfunc
@cython.exceptval(check=False)
def sees_receiver(links: cython.pointer[Links], context: Context) -> cython.bint:
    """Whether the sensor has seen both directions of any flow of the receiver's."""
    if cython.cast(cython.pointer[Destination], links.destination.slot).two_way:
        return True
    host: Key = reversed_key(cython.address(links.key), 0, 0)
    host.b_hi = host.b_lo = 0
    source = cython.cast(cython.pointer[Source], context.sources.find(cython.address(host)))
    return source != cython.NULL and source.two_way


def is_unasked(
    links: cython.pointer[Links], context: Context, packet: cython.pointer[Packet], now: int64_t
) -> cython.bint:
    """For TCP and echo replies. It also keeps the pair's vote on whether only one direction is in view."""
    if packet.proto != TCP and packet.icmp_type != (
        0 if packet.proto == ICMP else 129 if packet.proto == ICMP6 else -1
    ):
        return False
    key: Key = reversed_key(cython.address(links.key), 0, 0)
    asking = cython.cast(cython.pointer[Pair], context.pairs.find(cython.address(key)))
    if asking and now - asking.busy_at < RETRANSMISSION_TIME:
        return False
    pair = cython.cast(cython.pointer[Pair], links.pair.slot)
    if sees_receiver(links, context):
        pair.one_way_votes = 0
    elif packet.proto == TCP:
        if packet.dst_port >= FIRST_CLIENT_PORT or packet.dst_port > packet.src_port:  # as a real answer's ports are
            pair.one_way_votes += pair.one_way_votes < MOST_VOTES
        else:
            pair.one_way_votes -= pair.one_way_votes > 0
    return True


def is_disguised_probe(links: cython.pointer[Links], context: Context, packet: cython.pointer[Packet]) -> cython.bint:
    """For a datagram from a well-known port."""
    key: Key = reversed_key(cython.address(links.key), packet.src_port, packet.proto)
    if context.channels.find(cython.address(key)):  # the receiver does use that service
        return False
    if packet.length < SHORTEST_ANSWER and packet.dst_port >= 1024:  # DHCP has two well-known ports
        return True
    if packet.src_port >= 1024 or packet.src_port in (67, 137, 427, 547):  # these are asked by broadcast
        return False
    return sees_receiver(links, context) or packet.src_port not in (53, 88, 111, 123, 161, 389, 443, 500, 623, 853)
