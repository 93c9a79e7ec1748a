"""Say whose sweep it is when a gateway asks for many absent addresses.

Mostly it is nobody's: a gateway asks on behalf of every packet that it is handed, and many poll their pool. If the
hosts that are present get probed through it meanwhile, the sweep is the prober's, who may be the gateway itself.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from msgspec import structs

from rimewatch.detect.arp.watch import ArpWatch
from rimewatch.detect.detector import Site
from rimewatch.detect.model.detector import ICMP_PROTOCOLS, TCP, Row
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.layout import ARP, SECOND, Rows, address
from rimewatch.recent import Recent, note, trim
from rimewatch.site.networks import subnet

FEATURE = "sweep_block_hosts"  # above 0 for a first try of a host, unless that is real use
NEIGHBOUR_SOLICITATION = 58, 135
BURST = 120 * SECOND
ABSENT = 40  # addresses that the gateway comes to miss ...
PROBED = 4  # ... while this many that are present are probed through it
WHOLE_RANGE = 200  # absent addresses
ACQUAINTANCE = 6 * 3600 * SECOND  # a gateway that polls its whole range has done so by then
HABIT = 30 * 86400 * SECOND  # for which that is remembered
MAX_GATEWAYS = 16


@dataclass(slots=True)
class Prober:
    since: int
    absent_before: int
    present_before: int


@dataclass(slots=True)
class Burst:
    """A gateway's questions, for as long as the model takes them for a sweep."""

    first: Finding
    latest: Finding
    subnets: dict[str, int] = field(default_factory=dict)
    probers: Recent[tuple[str, int, int], Prober] = field(default_factory=lambda: Recent(32))
    explained: bool = False
    is_its_own: bool | None = None  # None until it covers a whole range


class GatewaySweeps:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.bursts: Recent[int, Burst] = Recent(MAX_GATEWAYS)  # by the gateway's MAC

    def attribute(self, findings: Iterable[Finding], rows: Rows, tried: Rows) -> Iterator[Finding]:
        """Pass on a step's findings, but for the gateways' questions. `tried` is FEATURE for each of its snapshots."""
        asked = []
        for finding in findings:
            if self._is_gateways(finding):
                asked.append(finding)
            else:
                yield finding
        if not (asked or self.bursts):
            return
        gateways = np.array([*self.bursts, *map(_mac, asked)], np.uint64)
        through = (tried > 0) & (rows["proto"] != ARP) & np.isin(rows["src_mac"], gateways)
        probes = zip(map(Row._make, rows[through].tolist()), map(int, tried[through]), strict=True)
        both: list[tuple[Any, int]] = [*((finding, 0) for finding in asked), *probes]
        for each, hosts in sorted(both, key=lambda pair: pair[0].time):
            if found := self._take_probe(each, hosts) if hosts else self._take_question(each):
                yield found
        for mac in [mac for mac, burst in self.bursts.items() if rows["time"][-1] - burst.latest.time > BURST]:
            del self.bursts[mac]

    def _is_gateways(self, finding: Finding) -> bool:
        seeks = finding.proto == ARP or (finding.proto, finding.src_port) == NEIGHBOUR_SOLICITATION
        if not seeks or finding.family.name != "scan":
            return False
        if self._site.detector(ArpWatch).spoofer(_mac(finding), finding.time):  # it forwards too
            return False
        standing = self._site.devices.gateways.standing(finding.segment, finding.src_ip, _mac(finding), finding.time)
        return standing == "sure" or (standing == "likely" and finding.targets < WHOLE_RANGE)

    def _take_question(self, finding: Finding) -> Finding | None:
        burst = self.bursts.get(_mac(finding))
        if burst is None or finding.time - burst.latest.time > BURST:
            burst = Burst(finding, finding)
        self.bursts.put(_mac(finding), burst).latest = finding
        note(burst.subnets, subnet(finding.dest_ip), finding.time, BURST)
        if burst.is_its_own is None and finding.targets >= WHOLE_RANGE:
            burst.is_its_own = self._breaks_habit(finding) and finding.time - burst.first.time <= BURST
        return finding if burst.is_its_own and not burst.explained else None

    def _breaks_habit(self, finding: Finding) -> bool:
        """Whether a gateway that has long been known goes through a whole range for the first time."""
        polled = self._site.memory["polling_gateways"]
        is_first = finding.stamp - polled.pop(finding.src_ip, -HABIT) > HABIT
        polled[finding.src_ip] = finding.stamp
        trim(polled, MAX_GATEWAYS)
        device = self._site.devices.by_mac(_mac(finding))
        return is_first and device is not None and finding.stamp - device.first_seen > ACQUAINTANCE

    def _take_probe(self, row: Any, present: int) -> Finding | None:
        """`present` is how many hosts of the range the source has been seen to try in this way."""
        burst = self.bursts.get(row.src_mac)
        source, target = address(row.src_hi, row.src_lo), address(row.dst_hi, row.dst_lo)
        if burst is None or row.time - burst.latest.time > BURST or subnet(target) not in burst.subnets:
            return None
        asked, is_icmp = burst.latest, row.proto in ICMP_PROTOCOLS
        if source == asked.src_ip:  # polling a pool takes pings and name queries too
            is_sweep = row.proto == TCP and present >= PROBED
        else:
            is_sweep = (row.proto, row.icmp_type) != NEIGHBOUR_SOLICITATION and _causes(burst, row, source, present)
        if not is_sweep:
            return None
        burst.explained = True
        who = "it" if source == asked.src_ip else f"the gateway {asked.src_ip}"
        text = f"probed at least {present} hosts, while {who} asked for {asked.targets} addresses that are not in use"
        ports = (row.icmp_type, row.icmp_code) if is_icmp else (row.src_port, row.dst_port)
        return replace(
            asked,
            family=structs.replace(asked.family, evidence=1),
            time=row.time,
            stamp=row.stamp,
            src_ip=source,
            dest_ip=target,
            proto=row.proto,
            src_port=ports[0],
            dest_port=ports[1],
            reasons=[Reason("probed_through_gateway", present, text)].copy,
            flows=row.weight,
        )


def _causes(burst: Burst, row: Any, source: str, present: int) -> bool:
    """Whether the gateway has come to miss many new addresses just while this source went from host to host."""
    key, absent = (source, row.proto, row.dst_port), burst.latest.targets
    prober = burst.probers.get(key)
    if prober is None or row.time - prober.since > BURST:
        prober = burst.probers.put(key, Prober(row.time, absent, present - 1))
    return present - prober.present_before >= PROBED and absent - prober.absent_before >= ABSENT


def _mac(finding: Finding) -> int:
    return int((finding.src_mac or "0").replace(":", ""), 16)
