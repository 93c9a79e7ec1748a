"""Say what a scanner found open."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from rimewatch.incidents.finding import Reason
from rimewatch.meter.layout import SECOND, Answered, address

TCP, UDP = 6, 17
LOOK_BACK = 86400 * SECOND  # as long as the slowest scan's ports are counted
LISTED = 12  # hosts, and ports of each


def found_open(answered: Callable[..., list[Answered]], probe: Any) -> list[Reason]:
    """Of the targets that answered the scanner, those that belong to the scan of which `probe`, a sample, is one try.

    They are on its host or its port, or were connected to and never used. The rest is the scanner's ordinary traffic.
    """
    hosts: dict[tuple[int, int], list[str]] = defaultdict(list)
    for it in sorted(answered(probe.segment, probe.src_hi, probe.src_lo, probe.time - LOOK_BACK, probe.time)):
        same_host = (it.hi, it.lo) == (probe.dst_hi, probe.dst_lo)
        if same_host or (not it.named and (not it.used or (it.proto, it.port) == (probe.proto, probe.dst_port))):
            ports = hosts[it.hi, it.lo]
            if it.proto in (TCP, UDP):
                ports.append(f"{it.port}/udp" if it.proto == UDP else str(it.port))
    reasons = []
    if serving := [f"{address(*host)} ({_listed(ports)})" for host, ports in hosts.items() if ports]:
        reasons.append(Reason("found_open", sum(map(len, hosts.values())), f"found open: {_listed(serving)}"))
    if present := [address(*host) for host, ports in hosts.items() if not ports]:
        reasons.append(Reason("found_up", len(present), f"found up: {_listed(present)}"))
    return reasons


def _listed(items: list[str]) -> str:
    return ", ".join(items[:LISTED]) + (f" and {len(items) - LISTED:,} more" if len(items) > LISTED else "")
