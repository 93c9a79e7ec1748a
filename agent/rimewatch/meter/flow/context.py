# cython: language_level=3, cdivision=True
"""Sliding-window counts of what each source, destination and pairing of the two has been doing.

A new connection counts as dead at once, and is taken back when it turns into a real exchange.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.meter.core.protocol import SECOND, UDP
from cython.cimports.rimewatch.meter.core.table import CROWD, PROBATION, Key, Link, Slot, Table
from cython.cimports.rimewatch.meter.core.window import add, renew, retract, total
from cython.cimports.rimewatch.meter.flow.context import Asker, Budget, Channel, Destination, Links, Pair, Source, Sweep
from cython.cimports.rimewatch.meter.layout import Packet

BRIEF = 5 * SECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
ANSWER_TIME = cython.declare(int64_t, 10 * SECOND)
PROBE_BYTES = cython.declare(cython.uint, 96)
PROBE_TRIES = cython.declare(cython.int, 4)  # of one target in five seconds
SWEPT_HOSTS = cython.declare(cython.int, 4)
SCAN_TARGETS = cython.declare(cython.int, 512)  # dead ones, in an hour or two
CROWD_SOURCES = cython.declare(cython.int, 256)  # in five seconds, towards one destination

BLANK = cython.declare(Sweep)  # the largest entry; stands in for any that has been evicted


def entry(link: Link) -> cython.p_void:
    if link.slot.serial == link.serial:
        return link.slot
    return memset(cython.address(BLANK), 0, cython.sizeof(Sweep))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_udp(links: cython.pointer[Links]) -> cython.int:
    """Streams of unanswered UDP are ordinary, so they are counted apart, where they cannot mask anything else."""
    return links.key.proto == UDP


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def host_key(key: cython.pointer[Key], target: cython.bint) -> Key:
    if target:
        return Key(a_hi=key.b_hi, a_lo=key.b_lo, b_hi=0, b_lo=0, ports=0, proto=0, segment=key.segment)
    return Key(a_hi=key.a_hi, a_lo=key.a_lo, b_hi=0, b_lo=0, ports=0, proto=0, segment=key.segment)


@cython.cfunc
@cython.exceptval(check=False)
def link_to(table: Table, key: Key, tier: cython.int) -> Link:
    slot: cython.pointer[Slot] = table.find(cython.address(key))
    if slot:
        table.establish(slot)
    else:
        slot = table.insert(cython.address(key), tier)
    return Link(slot=slot, serial=slot.serial)


@cython.cfunc
@cython.exceptval(check=False)
def count_dead_target(links: cython.pointer[Links], now: int64_t) -> cython.void:
    """Move the target's mark in every count of dead targets to `now`, or with 0 take it out."""
    source = cython.cast(cython.pointer[Source], entry(links.source))
    pair = cython.cast(cython.pointer[Pair], entry(links.pair))
    sweep = cython.cast(cython.pointer[Sweep], entry(links.sweep))
    channel = cython.cast(cython.pointer[Channel], entry(links.channel))
    then: int64_t = channel.dead_since
    channel.dead_since = now
    renew(cython.address(source.dead_1h), HOUR, then, now)
    renew(cython.address(sweep.dead_1m), MINUTE, then, now)
    renew(cython.address(sweep.dead_1h), HOUR, then, now)
    if not channel.filled:
        renew(cython.address(pair.dead_1m), MINUTE, then, now)
        renew(cython.address(pair.dead_1h), HOUR, then, now)
        if links.key.ports < 1024:
            renew(cython.address(pair.dead_low_1h), HOUR, then, now)
    if channel.swept:
        renew(cython.address(source.dead_swept_1h), HOUR, then, now)
    if channel.near:
        renew(cython.address(source.dead_near_1h), HOUR, then, now)


@cython.cfunc
@cython.exceptval(check=False)
def count_target(links: cython.pointer[Links], now: int64_t, length: uint32_t) -> cython.void:
    source = cython.cast(cython.pointer[Source], links.source.slot)
    sweep = cython.cast(cython.pointer[Sweep], links.sweep.slot)
    channel = cython.cast(cython.pointer[Channel], links.channel.slot)
    if not channel.seen:
        channel.near = source.last_hi == links.key.b_hi and not (source.last_lo ^ links.key.b_lo) >> 12
        channel.filled = length > PROBE_BYTES
        channel.near &= not (channel.filled and source.last_lo == links.key.b_lo)
        channel.swept = total(cython.address(sweep.dead_1h), HOUR, now) >= SWEPT_HOSTS
        source.last_hi, source.last_lo = links.key.b_hi, links.key.b_lo
    renew(cython.address(sweep.hosts_1h), HOUR, channel.seen, now)
    channel.seen = now
    if not channel.alive:
        count_dead_target(links, now)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def changes_source(destination: cython.pointer[Destination], links: cython.pointer[Links]) -> cython.bint:
    """Whether this comes from another source than the last. One sender, however loud, is no crowd."""
    source: uint64_t = links.key.a_hi ^ links.key.a_lo
    changed: cython.bint = source != destination.last_source
    destination.last_source = source
    return changed


class Context:
    def __init__(self, budget_bytes: float) -> None:
        self.sources = Table(cython.sizeof(Source), 0.11 * budget_bytes)
        self.destinations = Table(cython.sizeof(Destination), 0.15 * budget_bytes)
        self.pairs = Table(cython.sizeof(Pair), 0.21 * budget_bytes)
        self.sweeps = Table(cython.sizeof(Sweep), 0.2 * budget_bytes)
        self.channels = Table(cython.sizeof(Channel), 0.31 * budget_bytes)
        self.askers = Table(cython.sizeof(Asker), 0.02 * budget_bytes)

    def tier_for(self, key: cython.pointer[Key]) -> cython.int:
        """CROWD for what looks like one more source of a flood that is under way."""
        host: Key = host_key(key, True)
        destination = cython.cast(cython.pointer[Destination], self.destinations.find(cython.address(host)))
        if not destination or destination.sources_5s.current + destination.sources_5s.previous < CROWD_SOURCES:
            return PROBATION
        return CROWD if destination.votes < 16 or destination.popular_port == key.ports else PROBATION

    def attach(self, links: cython.pointer[Links], now: int64_t, tier: cython.int) -> cython.void:
        self.sources.tick = self.destinations.tick = self.pairs.tick = now // (HOUR // 4)
        self.sweeps.tick = self.channels.tick = self.askers.tick = self.sources.tick
        key: Key = links.key
        links.source = link_to(self.sources, host_key(cython.address(key), False), tier)
        links.destination = link_to(self.destinations, host_key(cython.address(key), True), PROBATION)
        source = cython.cast(cython.pointer[Source], links.source.slot)
        # A scanner's targets push out only each other, or a neighbour's retries would each count as a new target.
        own_tier: cython.int = CROWD if source.dead_1h.current + source.dead_1h.previous > SCAN_TARGETS else tier
        links.channel = link_to(self.channels, key, own_tier)
        key.b_hi = key.b_lo = 0
        links.sweep = link_to(self.sweeps, key, tier)
        key = links.key
        key.ports, key.proto = 0, is_udp(links)
        links.pair = link_to(self.pairs, key, tier)

    def open(
        self, links: cython.pointer[Links], packet: cython.pointer[Packet], now: int64_t, probing: cython.bint
    ) -> cython.void:
        """Count a connection that has just been attached. Only one that may be a probe adds to fan-out."""
        source = cython.cast(cython.pointer[Source], links.source.slot)
        destination = cython.cast(cython.pointer[Destination], links.destination.slot)
        pair = cython.cast(cython.pointer[Pair], links.pair.slot)
        channel = cython.cast(cython.pointer[Channel], links.channel.slot)
        add(cython.address(source.flows_1m), MINUTE, now, 1)
        renew(cython.address(destination.sources_5s), BRIEF, pair.seen, now)
        add(cython.address(channel.flows_5s), BRIEF, now, 1)
        # A try counts towards a scan or towards a flood, never both, so that neither can pass for the other.
        links.probes = (
            probing and not channel.alive and total(cython.address(channel.flows_5s), BRIEF, now) <= PROBE_TRIES
        )
        links.is_junk = not links.echoes and (not links.probes or packet.length > PROBE_BYTES)
        add(cython.address(pair.flows_5s), BRIEF, now, links.is_junk)
        add(cython.address(pair.junk_5s), BRIEF, now, links.is_junk)
        # Clients that come back after an outage are known, patient or local. Forged sources arrive by one hop.
        retries: cython.bint = channel.alive or (channel.seen and now - channel.seen > SECOND // 2)
        links.in_crowd = changes_source(destination, links) and not retries
        links.in_far_crowd = links.in_crowd and packet.src_mac == destination.last_mac
        destination.last_mac = packet.src_mac
        add(destination.dead_flows_5s + is_udp(links), BRIEF, now, links.in_crowd)
        add(destination.junk_5s + is_udp(links), BRIEF, now, links.in_far_crowd)
        pair.seen = links.dead_at = now
        if not destination.votes:
            destination.popular_port = links.key.ports
        if destination.popular_port == links.key.ports:
            destination.votes += destination.votes < 64
        else:
            destination.votes -= 1
        if probing:
            count_target(links, now, packet.length)

    def answer(self, links: cython.pointer[Links]) -> cython.void:
        """The connection has turned into a real exchange."""
        destination = cython.cast(cython.pointer[Destination], entry(links.destination))
        retract(destination.junk_5s + is_udp(links), BRIEF, links.dead_at, links.in_far_crowd)
        retract(destination.dead_flows_5s + is_udp(links), BRIEF, links.dead_at, links.in_crowd)
        destination.alive = True
        pair = cython.cast(cython.pointer[Pair], entry(links.pair))
        retract(cython.address(pair.junk_5s), BRIEF, links.dead_at, links.is_junk)
        if links.channel.slot.serial == links.channel.serial:
            channel = cython.cast(cython.pointer[Channel], links.channel.slot)
            channel.alive = True
            self.channels.establish(links.channel.slot)
            if channel.dead_since:
                count_dead_target(links, 0)
        links.dead_at = 0

    def knows(self, key: cython.pointer[Key]) -> cython.bint:
        """Whether the target host has been heard. A switch hides ARP replies, but not that."""
        host: Key = host_key(key, True)
        destination = cython.cast(cython.pointer[Destination], self.destinations.find(cython.address(host)))
        return (destination and destination.alive) or self.sources.find(cython.address(host)) != cython.NULL

    def solicited(self, key: cython.pointer[Key], src_port: uint16_t, now: int64_t, tier: cython.int) -> cython.bint:
        """Whether a new UDP flow goes to a port that has just asked something. If not, it is itself a question."""
        port: Key = host_key(key, True)
        port.ports = key.ports
        asker = cython.cast(cython.pointer[Asker], self.askers.find(cython.address(port)))
        if asker and now - asker.asked <= ANSWER_TIME and key.ports != src_port:
            return True
        port = host_key(key, False)
        port.ports = src_port
        cython.cast(cython.pointer[Asker], link_to(self.askers, port, tier).slot).asked = now
        return False


def is_linked(links: cython.pointer[Links]) -> cython.bint:
    return (
        links.channel.slot.serial == links.channel.serial and links.destination.slot.serial == links.destination.serial
    )


def count_packet(
    links: cython.pointer[Links], now: int64_t, unanswered: cython.bint, junk: cython.bint, requests: uint32_t
) -> cython.void:
    destination = cython.cast(cython.pointer[Destination], entry(links.destination))
    pair = cython.cast(cython.pointer[Pair], entry(links.pair))
    if unanswered and not links.echoes:
        add(cython.address(pair.unanswered_5s), BRIEF, now, 1)
    if junk:
        add(destination.junk_5s + is_udp(links), BRIEF, now, changes_source(destination, links))
        add(cython.address(pair.junk_5s), BRIEF, now, not links.echoes)
    if requests:
        add(cython.address(destination.requests_5s), BRIEF, now, requests)
        add(
            cython.address(cython.cast(cython.pointer[Channel], entry(links.channel)).requests_5s), BRIEF, now, requests
        )


def count_try(links: cython.pointer[Links], now: int64_t, credentials: uint32_t) -> cython.void:
    """Count a login attempt, unless it repeats one of the last two: a stale password is not a guess."""
    sweep = cython.cast(cython.pointer[Sweep], entry(links.sweep))
    if credentials:
        if credentials == sweep.credentials[0] or credentials == sweep.credentials[1]:
            return
        sweep.credentials[0], sweep.credentials[1] = credentials, sweep.credentials[0]
    add(cython.address(sweep.tries_1m), MINUTE, now, 1)
    add(cython.address(sweep.tries_1h), HOUR, now, 1)
    renew(cython.address(sweep.failed_1h), HOUR, links.tried_at, now)
    links.tried_at = now
    links.tries += 1


def count_login(links: cython.pointer[Links], now: int64_t) -> cython.void:
    """A login succeeded, so the attempts that led to it on this connection were no attack."""
    sweep = cython.cast(cython.pointer[Sweep], entry(links.sweep))
    retract(cython.address(sweep.tries_1m), MINUTE, links.tried_at, links.tries)
    retract(cython.address(sweep.tries_1h), HOUR, links.tried_at, links.tries)
    retract(cython.address(sweep.failed_1h), HOUR, links.tried_at, 1)
    add(cython.address(sweep.accepted_1h), HOUR, now, 1)
    links.tried_at = links.tries = 0


def count_held(links: cython.pointer[Links], now: int64_t, held: cython.bint, stalled: cython.bint) -> cython.void:
    if not (held or links.held_at):
        return
    channel = cython.cast(cython.pointer[Channel], entry(links.channel))
    renew(cython.address(channel.held_1m), MINUTE, links.held_at, now if held else 0)
    renew(cython.address(channel.stalled_1m), MINUTE, links.stalled_at, now if stalled else 0)
    links.held_at = now if held else 0
    links.stalled_at = now if stalled else 0


def admit(links: cython.pointer[Links], now: int64_t, first: cython.bint, talked: cython.bint) -> int64_t:
    """The number of new flows that a snapshot stands for, or -1 if it is thinned away.

    Each snapshot draws on the budget of whatever makes it one of many, so that one attack cannot use up another's.
    A budget passes the first 8 in a second, every 8th up to 64, and then every 64th.
    """
    source = cython.cast(cython.pointer[Source], entry(links.source))
    destination = cython.cast(cython.pointer[Destination], entry(links.destination))
    channel = cython.cast(cython.pointer[Channel], entry(links.channel))
    budget: cython.pointer[Budget] = cython.address(channel.budget)
    if total(cython.address(channel.flows_5s), BRIEF, now) < 8:
        if total(cython.address(source.flows_1m), MINUTE, now) >= 8:
            if not talked:
                budget = cython.address(source.budget)
        elif not talked and total(cython.address(destination.sources_5s), BRIEF, now) >= 8:
            budget = cython.address(destination.budget)
    if now - budget.since >= SECOND:
        budget.since, budget.asked = now, 0
    budget.asked += 1
    budget.owed += first
    if budget.asked > 8 and budget.asked % (8 if budget.asked <= 64 else 64):
        return -1
    flows: int64_t = budget.owed
    budget.owed = 0
    return flows
