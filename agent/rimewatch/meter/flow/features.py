# cython: language_level=3, cdivision=True
"""Read a connection's conduct and context out as features."""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.rimewatch.meter.app.logins.accounts import Account, Accounts
from cython.cimports.rimewatch.meter.core.protocol import ICMP, ICMP6, SECOND, TCP, UDP
from cython.cimports.rimewatch.meter.core.sketch import most
from cython.cimports.rimewatch.meter.core.table import Key
from cython.cimports.rimewatch.meter.core.window import Window, total
from cython.cimports.rimewatch.meter.flow.connection import Connection
from cython.cimports.rimewatch.meter.flow.context import is_answer, is_beside_crowd
from cython.cimports.rimewatch.meter.flow.entries import (
    BRIEF,
    DAY,
    HOUR,
    MINUTE,
    Channel,
    Destination,
    Links,
    Pair,
    Source,
    Sweep,
    Visitor,
    entry,
)
from cython.cimports.rimewatch.meter.flow.progress import REPLY, REQUEST, SOLICITED, is_held, is_stalled
from cython.cimports.rimewatch.meter.flow.values import Values

SERVED_WEIGHT = cython.declare(cython.int, 2)  # misses that a served page excuses: a map may lack half of its tiles
SPRAY_RATE = cython.declare(cython.int, 200)  # padded datagrams a second, from which they are a flood's and no scan's


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def share(part: cython.double, whole: cython.double) -> cython.double:
    return min(1, part / whole) if whole > 0 else 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def at_most(window: cython.pointer[Window], span: int64_t, now: int64_t, bound: cython.double) -> cython.double:
    return min(total(window, span, now), bound)


def write_context(
    connection: cython.pointer[Connection], now: int64_t, probe: cython.bint, out: cython.pointer[Values]
) -> cython.void:
    """Write the catalogue's CONTEXT over zeros."""
    links = cython.address(connection.links)
    progress = cython.address(connection.progress)
    udp: cython.int = links.key.proto == UDP
    out.flow_is_reply = is_answer(links) if links.unasked else progress.opening in (REPLY, SOLICITED)
    out.flow_is_useful = progress.talked and links.key.proto not in (ICMP, ICMP6)
    out.flow_is_probe = probe
    out.flow_held = is_held(progress)
    out.flow_stalled = is_stalled(progress, connection.session.turn)
    out.flow_is_udp = udp

    source = cython.cast(cython.pointer[Source], entry(links.source))
    destination = cython.cast(cython.pointer[Destination], entry(links.destination))
    pair = cython.cast(cython.pointer[Pair], entry(links.pair))
    sweep = cython.cast(cython.pointer[Sweep], entry(links.sweep))
    channel = cython.cast(cython.pointer[Channel], entry(links.channel))
    out.src_flows_1m = total(cython.address(source.flows_1m), MINUTE, now)
    out.dst_sources_5s = total(cython.address(destination.sources_5s), BRIEF, now)
    is_apart: cython.bint = out.flow_is_useful or (probe and is_beside_crowd(destination, links.key.ports))
    out.crowd_dead_flows_5s = 0 if is_apart else total(destination.dead_flows_5s + udp, BRIEF, now)
    out.dst_requests_5s = total(cython.address(destination.requests_5s), BRIEF, now)
    out.pair_junk_5s = total(cython.address(pair.junk_5s), BRIEF, now)
    out.crowd_junk_5s = 0 if is_apart else total(destination.junk_5s + udp, BRIEF, now)
    out.pair_unanswered_5s = total(cython.address(pair.unanswered_5s), BRIEF, now)
    out.service_flows_5s = total(cython.address(channel.flows_5s), BRIEF, now)
    out.service_requests_5s = total(cython.address(channel.requests_5s), BRIEF, now)
    out.service_held_1m = total(cython.address(channel.held_1m), MINUTE, now)
    out.service_stalled_1m = total(cython.address(channel.stalled_1m), MINUTE, now)
    out.pair_flows_5s = total(cython.address(pair.flows_5s), BRIEF, now)
    out.crowd_half_open_1m = 0 if is_apart else total(cython.address(destination.half_open_1m), MINUTE, now)
    if links.key.proto == TCP and progress.opening == REQUEST and not (progress.accepted or progress.talked):
        out.pair_retries_1m = total(cython.address(pair.retries_1m), MINUTE, now)
        out.crowd_retrying_1m = total(cython.address(destination.retrying_1m), MINUTE, now) if channel.retrying else 0
    if channel.visitor.slot:
        visitor = cython.cast(cython.pointer[Visitor], entry(channel.visitor))
        missed: cython.double = most(cython.address(visitor.missed))
        missed = at_most(cython.address(visitor.misses_1h), HOUR, now, missed)
        out.web_misses_1h = max(0, missed - SERVED_WEIGHT * total(cython.address(visitor.served_1h), HOUR, now))
    if links.probes and not (progress.talked and links.key.proto in (TCP, UDP)):
        out.sweep_block_hosts = sweep.block.hosts
    if probe:
        write_probing(links, now, out)


@cython.cfunc
@cython.exceptval(check=False)
def write_probing(links: cython.pointer[Links], now: int64_t, out: cython.pointer[Values]) -> cython.void:
    source = cython.cast(cython.pointer[Source], entry(links.source))
    pair = cython.cast(cython.pointer[Pair], entry(links.pair))
    sweep = cython.cast(cython.pointer[Sweep], entry(links.sweep))

    targets: cython.double = most(cython.address(source.dead))
    out.src_dead_targets_1h = at_most(cython.address(source.dead_1h), HOUR, now, targets)
    out.src_dead_near_1h = at_most(cython.address(source.dead_near_1h), HOUR, now, targets)
    out.src_dead_swept_1h = at_most(cython.address(source.dead_swept_1h), HOUR, now, targets)
    out.src_swept_share_1h = share(out.src_dead_swept_1h, out.src_dead_targets_1h)
    out.src_dead_share_1h = share(out.src_dead_targets_1h, total(cython.address(source.targets_1h), HOUR, now))

    ports: cython.double = most(cython.address(pair.dead))
    out.pair_dead_ports_1m = at_most(cython.address(pair.dead_1m), MINUTE, now, ports)
    out.pair_dead_ports_1h = at_most(cython.address(pair.dead_1h), HOUR, now, ports)
    out.pair_dead_low_ports_1h = at_most(cython.address(pair.dead_low_1h), HOUR, now, ports)
    unused: cython.double = total(cython.address(pair.dead_1d), DAY, now)
    lately: int64_t = min(now - pair.flows_5s.start, BRIEF) + BRIEF * (pair.flows_5s.previous > 0)
    if (pair.flows_5s.current + pair.flows_5s.previous) * cython.cast(int64_t, SECOND) < SPRAY_RATE * lately:
        unused += total(cython.address(pair.dead_padded_1h), HOUR, now)
    out.pair_unused_ports_1d = min(unused, ports) + total(cython.address(pair.unused_1h), HOUR, now)

    hosts: cython.double = most(cython.address(sweep.dead))
    out.sweep_dead_hosts_1m = at_most(cython.address(sweep.dead_1m), MINUTE, now, hosts)
    out.sweep_dead_hosts_1h = at_most(cython.address(sweep.dead_1h), HOUR, now, hosts)
    out.sweep_dead_neighbours_1h = at_most(cython.address(sweep.dead_near_1h), HOUR, now, hosts)
    out.sweep_dead_share_1h = share(out.sweep_dead_hosts_1h, total(cython.address(sweep.hosts_1h), HOUR, now))


def write_logins(accounts: Accounts, key: Key, now: int64_t, out: cython.pointer[Values]) -> cython.void:
    """For a flow that has tried to log in, and has not succeeded. `key` is its client and service."""
    key.proto = 0
    account = cython.cast(cython.pointer[Account], accounts.accounts.find(cython.address(key)))
    if not account:
        return
    out.login_tries_1m = total(cython.address(account.tries_1m), MINUTE, now)
    out.login_tries_1h = total(cython.address(account.tries_1h), HOUR, now)
    out.login_failed_1h = total(cython.address(account.failed_1h), HOUR, now)
    accepted: cython.double = total(cython.address(account.accepted_1h), HOUR, now)
    out.login_failed_share_1h = share(out.login_failed_1h, out.login_failed_1h + accepted)
    sprayer = accounts.sprayer_of(key, False)
    if sprayer and account.listed_at:
        out.login_hosts_1h = total(cython.address(sprayer.hosts_1h), HOUR, now)
        out.login_guessed_hosts_1h = total(cython.address(sprayer.guessed_hosts_1h), HOUR, now)
        out.login_paced_hosts_1d = total(cython.address(sprayer.paced_hosts_1d), DAY, now)
