# cython: language_level=3, cdivision=True
"""Read a connection's conduct and context out as features."""

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.rimewatch.meter.core.protocol import ICMP, ICMP6, UDP
from cython.cimports.rimewatch.meter.core.window import total
from cython.cimports.rimewatch.meter.flow.connection import Connection
from cython.cimports.rimewatch.meter.flow.context import (
    BRIEF,
    HOUR,
    MINUTE,
    Channel,
    Destination,
    Pair,
    Source,
    Sweep,
    entry,
)
from cython.cimports.rimewatch.meter.flow.progress import REPLY, SOLICITED, is_held, is_stalled
from cython.cimports.rimewatch.meter.flow.values import Values


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def share(part: cython.double, whole: cython.double) -> cython.double:
    return min(1, part / whole) if whole > 0 else 0


def write_context(
    connection: cython.pointer[Connection], now: int64_t, probe: cython.bint, out: cython.pointer[Values]
) -> cython.void:
    """Write the catalogue's CONTEXT over zeros."""
    links = cython.address(connection.links)
    progress = cython.address(connection.progress)
    udp: cython.int = links.key.proto == UDP
    out.flow_is_reply = progress.opening in (REPLY, SOLICITED)
    out.flow_is_useful = progress.talked and links.key.proto not in (ICMP, ICMP6)
    out.flow_is_probe = probe
    out.flow_held = is_held(progress)
    out.flow_stalled = is_stalled(progress)
    out.flow_is_udp = udp

    source = cython.cast(cython.pointer[Source], entry(links.source))
    destination = cython.cast(cython.pointer[Destination], entry(links.destination))
    pair = cython.cast(cython.pointer[Pair], entry(links.pair))
    sweep = cython.cast(cython.pointer[Sweep], entry(links.sweep))
    channel = cython.cast(cython.pointer[Channel], entry(links.channel))
    out.src_flows_1m = total(cython.address(source.flows_1m), MINUTE, now)
    out.dst_sources_5s = total(cython.address(destination.sources_5s), BRIEF, now)
    out.crowd_dead_flows_5s = 0 if out.flow_is_useful else total(destination.dead_flows_5s + udp, BRIEF, now)
    out.dst_requests_5s = total(cython.address(destination.requests_5s), BRIEF, now)
    out.pair_junk_5s = total(cython.address(pair.junk_5s), BRIEF, now)
    out.crowd_junk_5s = 0 if out.flow_is_useful else total(destination.junk_5s + udp, BRIEF, now)
    out.pair_unanswered_5s = total(cython.address(pair.unanswered_5s), BRIEF, now)
    out.login_tries_1m = total(cython.address(sweep.tries_1m), MINUTE, now)
    out.login_tries_1h = total(cython.address(sweep.tries_1h), HOUR, now)
    out.login_failed_1h = total(cython.address(sweep.failed_1h), HOUR, now)
    out.login_failed_share_1h = share(
        out.login_failed_1h, out.login_failed_1h + total(cython.address(sweep.accepted_1h), HOUR, now)
    )
    out.service_flows_5s = total(cython.address(channel.flows_5s), BRIEF, now)
    out.service_requests_5s = total(cython.address(channel.requests_5s), BRIEF, now)
    out.service_held_1m = total(cython.address(channel.held_1m), MINUTE, now)
    out.service_stalled_1m = total(cython.address(channel.stalled_1m), MINUTE, now)
    out.pair_flows_5s = total(cython.address(pair.flows_5s), BRIEF, now)
    if not probe:
        return
    out.src_dead_targets_1h = total(cython.address(source.dead_1h), HOUR, now)
    out.src_dead_near_1h = total(cython.address(source.dead_near_1h), HOUR, now)
    out.src_dead_swept_1h = total(cython.address(source.dead_swept_1h), HOUR, now)
    out.pair_dead_ports_1m = total(cython.address(pair.dead_1m), MINUTE, now)
    out.pair_dead_ports_1h = total(cython.address(pair.dead_1h), HOUR, now)
    out.pair_dead_low_ports_1h = total(cython.address(pair.dead_low_1h), HOUR, now)
    out.sweep_dead_hosts_1m = total(cython.address(sweep.dead_1m), MINUTE, now)
    out.sweep_dead_hosts_1h = total(cython.address(sweep.dead_1h), HOUR, now)
    out.src_swept_share_1h = share(out.src_dead_swept_1h, out.src_dead_targets_1h)
    out.sweep_dead_share_1h = share(out.sweep_dead_hosts_1h, total(cython.address(sweep.hosts_1h), HOUR, now))
