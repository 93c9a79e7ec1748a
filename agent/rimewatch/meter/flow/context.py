# cython: language_level=3, cdivision=True
# mypy: disable-error-code="has-type"
"""Sliding-window counts of what each source, destination and pairing of the two has been doing.

A new connection counts as dead at once, and is taken back when it turns into a real exchange.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint16_t, uint32_t, uint64_t
from cython.cimports.rimewatch.meter.app.names.resolved_addresses import Named
from cython.cimports.rimewatch.meter.core.bits import fetch
from cython.cimports.rimewatch.meter.core.protocol import ACK, SECOND, SYN, TCP, UDP
from cython.cimports.rimewatch.meter.core.table import CROWD, ESTABLISHED, PROBATION, Key, Link, Slot, Table
from cython.cimports.rimewatch.meter.core.window import add, renew, retract, total
from cython.cimports.rimewatch.meter.flow.context import Keys
from cython.cimports.rimewatch.meter.flow.entries import (
    BRIEF,
    HOUR,
    MINUTE,
    Asker,
    Budget,
    Channel,
    Destination,
    Links,
    Pair,
    Source,
    Sweep,
    Visitor,
    entry,
)
from cython.cimports.rimewatch.meter.flow.targets import count_dead_target, count_target, is_padded
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.layout import Answered

ANSWER_TIME = cython.declare(int64_t, 10 * SECOND)
PATIENCE = cython.declare(int64_t, SECOND // 2)  # a try after this long is a retry, and no part of a burst
RETENTION = cython.declare(int64_t, 600 * SECOND)
PROBE_TRIES = cython.declare(cython.int, 4)  # of one target in five seconds
SCAN_TARGETS = cython.declare(cython.int, 512)  # dead ones, in an hour or two
CROWD_SOURCES = cython.declare(cython.int, 256)  # in five seconds, towards one destination
BUSY_FLOWS = cython.declare(cython.int, 16)  # of one pair, that come to nothing
FAILURES = cython.declare(cython.int, 3)  # in a row, from which a client is retrying a dead service
BARE_HEADER = cython.declare(cython.int, 20)  # every operating system puts options in its SYN
# A refusal costs a server nothing, so it is no sign of a flood. These bound that excuse.
RETRY_RATE = cython.declare(cython.int, 1500)  # a second, of one client that waits for each refusal
RETRY_CROWD = cython.declare(cython.int, 2500)  # new clients of one server in a minute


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
@cython.inline
@cython.exceptval(check=False)
def keys_of(key: cython.pointer[Key]) -> Keys:
    keys: Keys = Keys(host_key(key, False), host_key(key, True), key[0], key[0], key[0])
    keys.sweep.b_hi = keys.sweep.b_lo = 0
    keys.pair.ports, keys.pair.proto = 0, key.proto == UDP
    return keys


@cython.cfunc
@cython.exceptval(check=False)
def link_to(table: Table, key: Key, tier: cython.int, scanning: cython.bint) -> Link:
    """A busy scanner's entries push out only each other, however often it uses them."""
    slot: cython.pointer[Slot] = table.find(cython.address(key))
    if not slot:
        slot = table.insert(cython.address(key), CROWD if scanning else tier)
    elif scanning and slot.tier == CROWD:
        table.dequeue(slot)
        table.enqueue(slot, CROWD)
    else:
        table.establish(slot)
    return Link(slot=slot, serial=slot.serial)


@cython.cfunc
@cython.exceptval(check=False)
def link_lightly(table: Table, key: Key, tier: cython.int, scanning: cython.bint) -> Link:
    """For tables in which only failures are worth a long memory: use alone establishes nothing."""
    slot: cython.pointer[Slot] = table.find(cython.address(key))
    if not slot:
        slot = table.insert(cython.address(key), CROWD if scanning else tier)
    else:
        table.dequeue(slot)
        table.enqueue(slot, PROBATION if slot.tier == CROWD and not scanning else slot.tier)
    return Link(slot=slot, serial=slot.serial)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def keep(table: Table, link: Link) -> cython.void:
    if link.slot.serial == link.serial and link.slot.tier != ESTABLISHED:
        table.establish(link.slot)


@cython.cfunc
@cython.exceptval(check=False)
def leave_crowd(links: cython.pointer[Links]) -> cython.void:
    destination = cython.cast(cython.pointer[Destination], entry(links.destination))
    retract(destination.junk_5s + is_udp(links), BRIEF, links.dead_at, links.in_far_crowd)
    retract(destination.dead_flows_5s + is_udp(links), BRIEF, links.dead_at, links.in_crowd)
    retract(cython.address(destination.half_open_1m), MINUTE, links.dead_at, links.is_half_open)
    links.in_crowd = links.in_far_crowd = links.is_half_open = False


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
    def __init__(self, budget_bytes: float, named: Named) -> None:
        self.named = named
        self.sources = Table(cython.sizeof(Source), 0.1 * budget_bytes)
        self.destinations = Table(cython.sizeof(Destination), 0.14 * budget_bytes)
        self.pairs = Table(cython.sizeof(Pair), 0.25 * budget_bytes)
        self.sweeps = Table(cython.sizeof(Sweep), 0.2 * budget_bytes)
        self.channels = Table(cython.sizeof(Channel), 0.285 * budget_bytes)
        self.askers = Table(cython.sizeof(Asker), 0.015 * budget_bytes)
        self.visitors = Table(cython.sizeof(Visitor), 0.01 * budget_bytes)

    def approach(self, packet: cython.pointer[Packet]) -> cython.void:
        """Start to fetch the buckets of the connection that a packet will probably begin."""
        key: Key = Key(
            packet.src_hi, packet.src_lo, packet.dst_hi, packet.dst_lo, packet.dst_port, packet.proto, packet.segment
        )
        keys: Keys = keys_of(cython.address(key))
        self.sources.approach(cython.address(keys.source))
        self.destinations.approach(cython.address(keys.destination))
        self.channels.approach(cython.address(keys.channel))
        self.sweeps.approach(cython.address(keys.sweep))
        self.pairs.approach(cython.address(keys.pair))

    def tier_for(self, key: cython.pointer[Key]) -> cython.int:
        """CROWD for what looks like one more source of a flood that is under way."""
        host: Key = host_key(key, True)
        destination = cython.cast(cython.pointer[Destination], self.destinations.find(cython.address(host)))
        if not destination or destination.sources_5s.current + destination.sources_5s.previous < CROWD_SOURCES:
            return PROBATION
        return PROBATION if is_beside_crowd(destination, key.ports) else CROWD

    def attach(self, links: cython.pointer[Links], now: int64_t, tier: cython.int) -> cython.void:
        self.sources.tick = self.destinations.tick = self.pairs.tick = now // (HOUR // 4)
        self.sweeps.tick = self.channels.tick = self.askers.tick = self.visitors.tick = self.sources.tick
        keys: Keys = keys_of(cython.address(links.key))
        self.channels.expect(self.channels.approach(cython.address(keys.channel)))
        self.sweeps.expect(self.sweeps.approach(cython.address(keys.sweep)))
        self.pairs.expect(self.pairs.approach(cython.address(keys.pair)))
        links.source = link_to(self.sources, keys.source, tier, False)
        source = cython.cast(cython.pointer[Source], links.source.slot)
        scanning: cython.bint = source.dead_1h.current + source.dead_1h.previous > SCAN_TARGETS
        links.destination = link_to(self.destinations, keys.destination, PROBATION, scanning)
        links.channel = link_to(self.channels, keys.channel, tier, scanning)
        links.sweep = link_lightly(self.sweeps, keys.sweep, tier, scanning)
        links.pair = link_lightly(self.pairs, keys.pair, tier, scanning)

    def open(
        self, links: cython.pointer[Links], packet: cython.pointer[Packet], now: int64_t, probing: cython.bint
    ) -> cython.void:
        """Count a connection that has just been attached. Only one that may be a probe adds to fan-out."""
        source = cython.cast(cython.pointer[Source], links.source.slot)
        destination = cython.cast(cython.pointer[Destination], links.destination.slot)
        pair = cython.cast(cython.pointer[Pair], links.pair.slot)
        channel = cython.cast(cython.pointer[Channel], links.channel.slot)
        links.named = probing and not channel.alive and self.named.has(links.key.b_hi, links.key.b_lo, now)
        add(cython.address(source.flows_1m), MINUTE, now, 1)
        renew(cython.address(destination.sources_5s), BRIEF, pair.seen, now)
        add(cython.address(channel.flows_5s), BRIEF, now, 1)
        # A try counts towards a scan or towards a flood, never both, so that neither can pass for the other.
        links.probes = (
            probing and not channel.alive and total(cython.address(channel.flows_5s), BRIEF, now) <= PROBE_TRIES
        )
        links.is_junk = not is_answer(links) and (not links.probes or is_padded(packet))
        add(cython.address(pair.flows_5s), BRIEF, now, links.is_junk)
        add(cython.address(pair.junk_5s), BRIEF, now, links.is_junk)
        if pair.junk_5s.current + pair.dead_1m.current >= BUSY_FLOWS:
            pair.busy_at = now
        # Clients that come back after an outage are known, patient or local. Forged sources arrive by one hop.
        retries: cython.bint = channel.alive or (channel.seen and now - channel.seen > PATIENCE)
        links.in_crowd = changes_source(destination, links) and not retries
        links.in_far_crowd = links.in_crowd and packet.src_mac == destination.last_mac
        if links.to_group:  # every host of a LAN talks to mDNS and SSDP, and expects no answer
            links.in_crowd = links.in_far_crowd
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
        if packet.proto == TCP and packet.flags & (SYN | ACK) == SYN:
            links.may_retry = not packet.length and (packet.header > BARE_HEADER or links.named or channel.alive)
            links.is_half_open = links.in_crowd
            add(cython.address(destination.half_open_1m), MINUTE, now, links.is_half_open)
            if channel.failures < FAILURES:
                channel.failures += 1
            else:
                renew(cython.address(destination.retrying_1m), MINUTE, pair.retried_at, now)
                channel.retrying, pair.retried_at = True, now
        if probing:
            count_target(links, packet, now)

    def accept(self, links: cython.pointer[Links], now: int64_t) -> cython.void:
        """The target is there, whether or not anything comes of it."""
        destination = cython.cast(cython.pointer[Destination], entry(links.destination))
        destination.alive = True
        if links.channel.slot.serial != links.channel.serial:
            return
        channel = cython.cast(cython.pointer[Channel], links.channel.slot)
        pair = cython.cast(cython.pointer[Pair], entry(links.pair))
        if channel.retrying:
            retract(cython.address(destination.retrying_1m), MINUTE, pair.retried_at, 1)
            pair.retried_at = 0
        channel.failures = channel.retrying = 0
        if channel.answered_at:
            return
        channel.answered_at = now
        self.channels.establish(links.channel.slot)
        add(cython.address(pair.unused_1h), HOUR, now, 1)
        if channel.dead_since:
            count_dead_target(links, 0)

    def answer(self, links: cython.pointer[Links], now: int64_t) -> cython.void:
        """The connection has turned into a real exchange."""
        self.accept(links, now)
        leave_crowd(links)
        pair = cython.cast(cython.pointer[Pair], entry(links.pair))
        retract(cython.address(pair.junk_5s), BRIEF, links.dead_at, links.is_junk)
        channel = cython.cast(cython.pointer[Channel], entry(links.channel))
        retract(cython.address(pair.unused_1h), HOUR, channel.answered_at, not channel.alive)
        channel.alive = True
        keep(self.channels, links.channel)
        links.dead_at = 0

    def remember(self, links: cython.pointer[Links], now: int64_t) -> cython.void:
        """A try has come to nothing. Keep its counts until the next, which a slow scan is in no hurry to send.

        First failures are rationed, so that those which are kept last for about RETENTION however many there are.
        """
        pair = cython.cast(cython.pointer[Pair], entry(links.pair))
        sweep = cython.cast(cython.pointer[Sweep], entry(links.sweep))
        if not (pair.slot.serial and sweep.slot.serial):
            return
        keeps_pair: cython.bint = pair.slot.tier == PROBATION
        keeps_sweep: cython.bint = sweep.slot.tier == PROBATION
        if self.remembered_until > now + SECOND:
            keeps_pair &= pair.dead_1h.current + pair.dead_padded_1h.current > 1
            keeps_sweep &= sweep.dead_1h.current > 1
        elif keeps_pair or keeps_sweep:
            self.remembered_until = max(self.remembered_until, now) + RETENTION // self.pairs.capacity
        if keeps_pair:
            self.pairs.establish(links.pair.slot)
        if keeps_sweep:
            self.sweeps.establish(links.sweep.slot)

    def answered(self, segment: int, hi: int, lo: int, since: int, until: int) -> list[Answered]:
        """The targets that answered a source by `until`, of those that it has tried from `since` on."""
        source: Key = Key(a_hi=hi, a_lo=lo, b_hi=0, b_lo=0, ports=0, proto=0, segment=segment)
        found = []
        i: cython.Py_ssize_t
        for i in range(self.channels.touched):
            channel = cython.cast(cython.pointer[Channel], self.channels.entries) + i
            key: Key = channel.slot.key
            if not channel.slot.serial or key.a_lo != source.a_lo or key.a_hi != source.a_hi:
                continue
            if key.segment == source.segment and 0 < channel.answered_at <= until and channel.seen >= since:
                found.append(Answered(key.b_hi, key.b_lo, key.proto, key.ports, channel.alive, channel.named))
        return found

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
        cython.cast(cython.pointer[Asker], link_to(self.askers, port, tier, False).slot).asked = now
        return False


def is_beside_crowd(destination: cython.pointer[Destination], port: uint32_t) -> cython.bint:
    """Whether most new flows to the destination go to one port, and that is another."""
    return destination.votes >= 16 and destination.popular_port != port


def fetch_entries(links: cython.pointer[Links]) -> cython.void:
    fetch(links.source.slot, cython.sizeof(Source))
    fetch(links.destination.slot, cython.sizeof(Destination))
    fetch(links.channel.slot, cython.sizeof(Channel))
    fetch(links.sweep.slot, cython.sizeof(Sweep))
    fetch(links.pair.slot, cython.sizeof(Pair))


def is_linked(links: cython.pointer[Links]) -> cython.bint:
    return (
        links.channel.slot.serial == links.channel.serial
        and links.destination.slot.serial == links.destination.serial
        and links.pair.slot.serial == links.pair.serial
    )


def is_answer(links: cython.pointer[Links]) -> cython.bint:
    """Whether the connection is taken for an answer, which is no act of its source."""
    if links.unasked:
        return cython.cast(cython.pointer[Pair], entry(links.pair)).one_way_votes > 0
    return links.echoes


def count_two_way(links: cython.pointer[Links]) -> cython.void:
    cython.cast(cython.pointer[Source], entry(links.source)).two_way = True
    cython.cast(cython.pointer[Destination], entry(links.destination)).two_way = True


def count_refusal(links: cython.pointer[Links], now: int64_t) -> cython.void:
    """A SYN was refused. Up to a point that is a client whose server is down, and is taken out of a flood's counts."""
    destination = cython.cast(cython.pointer[Destination], entry(links.destination))
    if links.in_crowd and total(cython.address(destination.excused_1m), MINUTE, now) < RETRY_CROWD:
        add(cython.address(destination.excused_1m), MINUTE, now, 1)
        leave_crowd(links)
    if not (links.may_retry and links.is_junk):
        return
    pair = cython.cast(cython.pointer[Pair], entry(links.pair))
    add(cython.address(pair.retries_1m), MINUTE, now, 0)
    if pair.retries_1m.current <= RETRY_RATE * (now - pair.retries_1m.start + SECOND // 10) // SECOND:
        pair.retries_1m.current += 1
        retract(cython.address(pair.flows_5s), BRIEF, links.dead_at, 1)
        retract(cython.address(pair.junk_5s), BRIEF, links.dead_at, 1)
        links.is_junk = False


def count_resend(links: cython.pointer[Links], now: int64_t) -> cython.void:
    """A SYN was sent again. A real host waits for its answer and does that; a forged source does not."""
    if links.in_crowd and now - links.dead_at > PATIENCE:
        leave_crowd(links)


def count_packet(
    links: cython.pointer[Links], now: int64_t, unanswered: cython.bint, junk: cython.bint, requests: uint32_t
) -> cython.void:
    destination = cython.cast(cython.pointer[Destination], entry(links.destination))
    pair = cython.cast(cython.pointer[Pair], entry(links.pair))
    acts: cython.bint = not is_answer(links)
    if unanswered and acts:
        add(cython.address(pair.unanswered_5s), BRIEF, now, 1)
    if junk:
        add(destination.junk_5s + is_udp(links), BRIEF, now, changes_source(destination, links) and not links.to_group)
        add(cython.address(pair.junk_5s), BRIEF, now, acts)
    if requests:
        add(cython.address(destination.requests_5s), BRIEF, now, requests)
        add(
            cython.address(cython.cast(cython.pointer[Channel], entry(links.channel)).requests_5s), BRIEF, now, requests
        )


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
