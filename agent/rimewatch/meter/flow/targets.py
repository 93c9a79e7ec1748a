# cython: language_level=3, cdivision=True
"""Count the targets that a source tries, and those of them that are dead: the signs of a scan."""

import cython
from cython.cimports.libc.stdint import int64_t, uint16_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.meter.core.cache import mix
from cython.cimports.rimewatch.meter.core.protocol import ARP, SECOND, TCP, UDP
from cython.cimports.rimewatch.meter.core.sketch import Sketch, clear, mark
from cython.cimports.rimewatch.meter.core.window import is_empty, renew, total
from cython.cimports.rimewatch.meter.flow.entries import (
    DAY,
    HOUR,
    MINUTE,
    Block,
    Channel,
    Links,
    Pair,
    Source,
    Sweep,
    entry,
)
from cython.cimports.rimewatch.meter.layout import Packet

PROBE_BYTES = cython.declare(cython.uint, 96)  # a longer datagram may as well be part of a stream
SWEPT_HOSTS = cython.declare(cython.int, 4)
TRACE_PORTS = cython.declare(cython.int, 256)  # a path trace takes the next port for each probe: 3 for each of 64 hops
TRACE_TIME = cython.declare(int64_t, 10 * MINUTE)  # ... and may wait five seconds for each
BLOCK_STRAYS = cython.declare(cython.int, 4)  # tries in a row elsewhere, after which another /24 is followed
ASKS_AGAIN_FROM = cython.declare(int64_t, 9 * SECOND // 100)  # a sooner ARP request is a copy of the first ...
ASKS_AGAIN_BY = cython.declare(int64_t, 5 * SECOND)  # ... and a later one refreshes an answer


def is_padded(packet: cython.pointer[Packet]) -> cython.bint:
    """Padding does not make a TCP probe look like anything else, since no honest first packet carries data."""
    return packet.length > PROBE_BYTES and packet.proto != TCP


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_near(hi: uint64_t, lo: uint64_t, links: cython.pointer[Links]) -> cython.bint:
    """Whether the target is within the same 4,096 addresses."""
    return hi == links.key.b_hi and not (lo ^ links.key.b_lo) >> 12


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def sketch_in(sketch: cython.pointer[Sketch], thing: uint64_t, owned: cython.uchar, dead: cython.bint) -> cython.bint:
    """Returns whether the target now owns its bit. One that it shares with an earlier target is never taken out."""
    if dead:
        return mark(sketch, thing, True) or owned
    if owned:
        mark(sketch, thing, False)
    return False


def count_dead_target(links: cython.pointer[Links], now: int64_t) -> cython.void:
    """Move the target's mark in every count of dead targets to `now`, or with 0 take it out."""
    source = cython.cast(cython.pointer[Source], entry(links.source))
    pair = cython.cast(cython.pointer[Pair], entry(links.pair))
    sweep = cython.cast(cython.pointer[Sweep], entry(links.sweep))
    channel = cython.cast(cython.pointer[Channel], entry(links.channel))
    host: uint64_t = links.key.b_hi ^ links.key.b_lo
    port: uint64_t = links.key.ports + (links.key.proto << 16)
    then: int64_t = channel.dead_since
    channel.dead_since = now

    channel.in_pair = sketch_in(cython.address(pair.dead), port, channel.in_pair, now != 0)
    if channel.padded:
        renew(cython.address(pair.dead_padded_1h), HOUR, then, now)
    else:
        renew(cython.address(pair.dead_1m), MINUTE, then, now)
        renew(cython.address(pair.dead_1h), HOUR, then, now)
        if links.key.ports < 1024:
            renew(cython.address(pair.dead_low_1h), HOUR, then, now)
        if links.key.ports < 1024 or links.key.proto == TCP:  # calls and games leave many high UDP ports in a day
            renew(cython.address(pair.dead_1d), DAY, then, now)

    if channel.near or not channel.named:
        target: uint64_t = mix(mix(1, host), port)  # a plain product would put a sweep's hosts on few of the bits
        channel.in_source = sketch_in(cython.address(source.dead), target, channel.in_source, now != 0)
        renew(cython.address(source.dead_1h), HOUR, then, now)
    if channel.near:
        renew(cython.address(source.dead_near_1h), HOUR, then, now)
    if channel.named:  # the source was sent there, and is not searching
        return
    channel.in_sweep = sketch_in(cython.address(sweep.dead), host, channel.in_sweep, now != 0)
    renew(cython.address(sweep.dead_1m), MINUTE, then, now)
    renew(cython.address(sweep.dead_1h), HOUR, then, now)
    if channel.swept:
        renew(cython.address(source.dead_swept_1h), HOUR, then, now)
    if channel.neighbour:
        renew(cython.address(sweep.dead_near_1h), HOUR, then, now)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def cover(block: cython.pointer[Block], links: cython.pointer[Links], now: int64_t) -> cython.void:
    prefix: cython.uint = links.key.b_hi ^ links.key.b_hi >> 32 ^ links.key.b_lo >> 8
    if prefix != block.prefix or now - block.since > 4 * HOUR:
        block.strays += 1
        if block.hosts > 1 and block.strays < BLOCK_STRAYS:
            return
        memset(block, 0, cython.sizeof(Block))
        block.prefix, block.since = prefix, now
    block.strays = 0
    place: cython.uint = links.key.b_lo & 255
    bit: uint64_t = cython.cast(uint64_t, 1) << (place & 63)
    block.hosts += not block.tried[place >> 6] & bit
    block.tried[place >> 6] |= bit


def count_target(links: cython.pointer[Links], packet: cython.pointer[Packet], now: int64_t) -> cython.void:
    """Count a try, in entries that have just been attached."""
    source = cython.cast(cython.pointer[Source], links.source.slot)
    pair = cython.cast(cython.pointer[Pair], links.pair.slot)
    sweep = cython.cast(cython.pointer[Sweep], links.sweep.slot)
    channel = cython.cast(cython.pointer[Channel], links.channel.slot)
    if now - pair.traced_at < TRACE_TIME and cython.cast(uint16_t, links.key.ports - pair.traced_port) <= TRACE_PORTS:
        return
    # A switch shows everyone an ARP request, and only the asker its answer. Silence proves nothing unless the sensor
    # is known to hear those, or the asker walks through the addresses in order.
    in_order: cython.bint = cython.cast(uint64_t, links.key.b_lo - sweep.last_lo + 2) <= 4
    is_sure: cython.bint = not links.seeks_neighbour or source.hears_neighbours or in_order or channel.dead_since
    if not channel.seen:
        same_host: cython.bint = source.last_hi == links.key.b_hi and source.last_lo == links.key.b_lo
        channel.named, channel.padded = links.named, is_padded(packet)
        channel.near = not channel.padded if same_host else is_near(source.last_hi, source.last_lo, links)
        channel.near &= same_host or not channel.named
        channel.neighbour = is_near(sweep.last_hi, sweep.last_lo, links)
        channel.swept = total(cython.address(sweep.dead_1h), HOUR, now) >= SWEPT_HOSTS
        source.last_hi = sweep.last_hi = links.key.b_hi
        source.last_lo = sweep.last_lo = links.key.b_lo
    if packet.proto != ARP or not packet.dst_mac or packet.dst_mac >> 40 & 1:  # not a check on a known neighbour
        cover(cython.address(sweep.block), links, now)
    renew(cython.address(source.targets_1h), HOUR, channel.seen, now)
    renew(cython.address(sweep.hosts_1h), HOUR, channel.seen, now)
    channel.seen = now
    if channel.answered_at:
        return
    if is_empty(cython.address(source.dead_1h), HOUR, now):
        clear(cython.address(source.dead))
    if is_empty(cython.address(sweep.dead_1h), HOUR, now):
        clear(cython.address(sweep.dead))
    if (
        is_empty(cython.address(pair.dead_1d), DAY, now)
        and is_empty(cython.address(pair.dead_1h), HOUR, now)
        and is_empty(cython.address(pair.dead_padded_1h), HOUR, now)
    ):
        clear(cython.address(pair.dead))
    links.in_doubt = not is_sure
    if is_sure:
        count_dead_target(links, now)


def count_second_call(links: cython.pointer[Links], now: int64_t) -> cython.void:
    """A host asks again for a neighbour that was `in_doubt`, so it has had no answer."""
    if links.dead_at and ASKS_AGAIN_FROM <= now - links.dead_at <= ASKS_AGAIN_BY:
        links.in_doubt = False
        count_dead_target(links, now)


def count_neighbour(links: cython.pointer[Links]) -> cython.void:
    """An answer to an ARP request was seen. One proves little, as it may be that of the sensor's own machine."""
    source = cython.cast(cython.pointer[Source], entry(links.source))
    source.first_neighbour = source.first_neighbour or cython.cast(uint16_t, links.key.b_lo)
    source.hears_neighbours |= source.first_neighbour != cython.cast(uint16_t, links.key.b_lo)


def count_expiry(links: cython.pointer[Links], now: int64_t) -> cython.void:
    """A router says that a datagram ran out of hops. So it never met its port, and nor may the next few."""
    if links.key.proto != UDP or links.key.ports < 1024:
        return
    pair = cython.cast(cython.pointer[Pair], entry(links.pair))
    pair.traced_at, pair.traced_port = now, links.key.ports
    count_dead_target(links, 0)
