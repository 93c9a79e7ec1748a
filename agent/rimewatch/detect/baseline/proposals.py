"""Grows, for each actor that has incidents while learning, the narrowest rule that would silence them."""

from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network, ip_network

from msgspec.structs import replace

from rimewatch.detect.baseline.baseline import Baseline, Proposal
from rimewatch.detect.baseline.habits import TCP, UDP
from rimewatch.detect.baseline.masks import ends_of
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.rules import Rule, port_of
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.layout import SECOND, Rows, address, halves

MAX_PROPOSALS = 64
MAX_LISTED = 8  # addresses, before they give way to networks
MAX_PORTS = 32  # before the rule names none
MAX_COVERED = 4096
MAX_PROBES = 256  # read from one batch
SYN, SYN_ACK = 0x02, 0x12
PAUSE = 3 * SECOND  # between two bursts

Network = IPv4Network | IPv6Network


class Proposer:
    def __init__(self, baseline: Baseline) -> None:
        self._proposals = baseline.proposals
        self._by_key = {proposal.key: proposal for proposal in baseline.proposals}
        self._covered: set[tuple[str, str, str, int]] = set()  # saves working out the same rule again
        self._progress: dict[str, tuple[int, set[tuple[str, int]]]] = {}  # last finding, the first targets

    def opened(self, incident: Incident, evidence: Sequence[Finding]) -> None:
        key, first = _name(incident), incident.first
        if key not in self._by_key and self._make_room():
            source = first.key if first.key and first.key == first.src_mac else first.src_ip
            rule = Rule(family=first.family.name, source=source, destination=first.dest_ip, port=port_of(first))
            number = max((proposal.number for proposal in self._proposals), default=0) + 1
            reasons = incident.latest.reasons()
            self._by_key[key] = Proposal(number=number, key=key, rule=rule, example=reasons[0].text if reasons else "")
            self._proposals.append(self._by_key[key])
        if key in self._by_key:
            self._by_key[key].incidents += 1
            for finding in evidence:
                self.continued(incident, finding)

    def continued(self, incident: Incident, finding: Finding) -> None:
        proposal = self._by_key.get(_name(incident))
        if proposal is None:
            return
        target = finding.dest_ip, port_of(finding)
        last, targets = self._progress.get(proposal.key) or (finding.time - PAUSE, {target})
        if target in targets:
            proposal.bursts += finding.time - last >= PAUSE
            last = finding.time
        self._progress[proposal.key] = last, targets
        self.cover(incident, finding.src_ip, *target)

    def cover(self, incident: Incident, source: str, destination: str, port: int) -> None:
        """Widen the incident's rule to take in one more flow."""
        key = _name(incident)
        proposal = self._by_key.get(key)
        if proposal is None or (key, source, destination, port) in self._covered:
            return
        if len(self._covered) >= MAX_COVERED:
            self._covered.clear()
        self._covered.add((key, source, destination, port))
        given = proposal.rule.conditions()
        ports = sorted({*given["port"], port})
        proposal.rule = replace(
            proposal.rule,
            source=proposal.rule.source if ends_of(incident)[1] else widen(given["source"], source),
            destination=widen(given["destination"], destination),
            port=tuple(ports) if given["port"] and len(ports) <= MAX_PORTS else None,
        )

    def take_probes(self, incident: Incident, packets: Rows) -> None:
        """Findings are only a sample of a fast scan, so its other ports and targets are read from its packets."""
        family, (segment, source, _) = incident.first.family.name, ends_of(incident)
        proposal = self._by_key.get(_name(incident))
        if family != "scan" or not source or proposal is None:
            return
        hi, lo = halves(source)
        own = packets[packets["src_lo"] == lo]
        probing = (own["proto"] == TCP) & (own["flags"] & SYN_ACK == SYN)
        if incident.latest.proto == UDP:
            probing |= own["proto"] == UDP
        during = (incident.opened_at <= own["time"]) & (own["time"] <= incident.ends)
        own = own[probing & during & (own["src_hi"] == hi) & (own["segment"] == segment)]
        subnets = {_subnet(ip_network(text)) for text in proposal.rule.conditions()["destination"]}
        for *ends, port in list(dict.fromkeys(own[["dst_hi", "dst_lo", "dst_port"]].tolist()))[:MAX_PROBES]:
            destination = address(*ends)
            if _subnet(ip_network(destination)) in subnets:  # and not the source's ordinary business elsewhere
                self.cover(incident, source, destination, port)

    def _make_room(self) -> bool:
        if len(self._proposals) < MAX_PROPOSALS:
            return True
        idle = next((proposal for proposal in self._proposals if not proposal.recurs), None)
        if idle:
            self._proposals.remove(idle)
            del self._by_key[idle.key]
            self._progress.pop(idle.key, None)
            self._covered.clear()
        return idle is not None


def _name(incident: Incident) -> str:
    return " ".join(str(part) for part in (incident.first.family.name, *ends_of(incident)) if part)


def widen(listed: tuple[str, ...], added: str) -> tuple[str, ...]:
    """Add an address. A long list becomes one network for each subnet, and failing that one for each IP version."""
    networks, new = [ip_network(text) for text in listed], ip_network(added)
    if any(new.network_address in network for network in networks):
        return listed
    joins_network = any(network.num_addresses > 1 and _subnet(network) == _subnet(new) for network in networks)
    networks.append(new)
    if joins_network or len(networks) > MAX_LISTED:
        networks = _merged(networks, [_subnet(network) for network in networks])
    if len(networks) > MAX_LISTED:
        networks = _merged(networks, [network.version for network in networks])
    networks.sort(key=lambda network: (network.version, network))
    return tuple(str(network if network.num_addresses > 1 else network.network_address) for network in networks)


def _subnet(network: Network) -> int:
    return int(network.network_address) >> (8 if network.version == 4 else 64) << 3 | network.version


def _merged(networks: list[Network], groups: list[int]) -> list[Network]:
    merged: dict[int, Network] = {}
    for network, group in zip(networks, groups, strict=True):
        whole = merged.get(group, network)
        while network.network_address not in whole or network.broadcast_address not in whole:
            whole = whole.supernet()
        merged[group] = whole
    return list(merged.values())
