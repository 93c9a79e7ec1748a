"""Grows, for each actor that has incidents while learning, the narrowest rule that would silence them."""

import sys
from collections.abc import Iterable, Sequence
from itertools import islice
from operator import itemgetter

from msgspec.structs import replace

from rimewatch.detect.baseline.baseline import Baseline, Proposal
from rimewatch.detect.baseline.habits import TCP, UDP
from rimewatch.detect.baseline.incident_overlap import Mask
from rimewatch.detect.baseline.networks import narrowest, number
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.rules import Rule, port_of
from rimewatch.meter.layout import ARP, SECOND, Rows, address, halves
from rimewatch.site.directory import Directory

MAX_PROPOSALS = 64
MAX_PORTS = 32  # before the rule names none
MAX_FLOWS = 2048  # remembered for one proposal
MAX_WATCHED = 64  # targets of one proposal, for a return
SWEPT = 3  # hosts tried on one port
SYN, SYN_ACK = 0x02, 0x12
PAUSE = 3 * SECOND  # between two bursts


class Draft:
    """What a proposal's incidents have touched in this run, on top of its rule as it was stored."""

    def __init__(self, proposal: Proposal, stored: bool) -> None:
        self.proposal, self.stored = proposal, proposal.rule.conditions() if stored else None
        self.sources: set[str] = set()
        self.tried: set[tuple[str, int]] = set()
        self.hosts: set[str] = set()  # of `tried`
        self.ports: set[int] = set()
        self.talked: set[tuple[str, int]] = set()  # where a scanner sent data, which is its other business
        self.visits: dict[tuple[str, int], tuple[int, int]] = {}  # how many to a target, and the time of the last
        self.most_visits = self.size = 0

    def note_try(self, host: str, port: int) -> None:
        """Once the ports are too many to be named, only new hosts can change the rule."""
        if len(self.tried) < MAX_FLOWS and (len(self.ports) < 2 * MAX_PORTS or host not in self.hosts):
            self.tried.add((host := sys.intern(host), port))
            self.hosts.add(host)
            self.ports.add(port)

    def visit(self, target: tuple[str, int], time: int) -> None:
        """Count bursts by returns to any one target, since the findings of each burst are another sample of it."""
        self.note_try(*target)
        if target in self.visits or len(self.visits) < MAX_WATCHED:
            count, last = self.visits.get(target, (0, time - PAUSE))
            count += time - last >= PAUSE
            self.visits[target] = count, time
            if count > self.most_visits:
                self.most_visits = count
                self.proposal.bursts += 1

    def targets(self) -> set[tuple[str, int]]:
        """Those tried in vain, and those that answered in the midst of a sweep."""
        clients = {host for host, _ in self.talked}
        vain = {(host, port) for host, port in self.tried - self.talked if port or host not in clients}
        answered = self.tried & self.talked
        swept: dict[int, list[int]] = {port: [] for _, port in answered}
        for host, port in vain:
            if port in swept:
                swept[port].append(number(host))
        spans = {port: (min(hosts), max(hosts)) for port, hosts in swept.items() if len(hosts) >= SWEPT}
        vain.update(
            (host, port) for host, port in answered if port in spans and spans[port][0] < number(host) < spans[port][1]
        )
        return vain or self.tried


class Proposer:
    def __init__(self, baseline: Baseline, directory: Directory) -> None:
        self._baseline, self._directory = baseline, directory
        self._drafts = {proposal.key: Draft(proposal, stored=True) for proposal in baseline.proposals}

    def follow(self, mask: Mask, findings: Sequence[Finding], opened: bool) -> bool:
        """Take in an incident's findings, and tell whether it recurs."""
        begins = opened and not mask.incident.is_folded  # a crowd's drafts would only push out each other
        draft = self._drafts.get(mask.name) or (self._begin(mask, findings[-1]) if begins else None)
        if draft is None:
            return False
        # What a mute or a maintenance window covers has had its answer, and a break-in is no habit.
        findings = [each for each in findings if not (each.muted_by or _is_break_in(each))]
        draft.proposal.incidents += opened and bool(findings)
        for finding in findings:
            draft.visit((finding.dest_ip, port_of(finding)), finding.time)
            if not mask.source and len(draft.sources) < MAX_FLOWS:
                draft.sources.add(finding.src_ip)
        return draft.proposal.recurs

    def take_probes(self, masks: Iterable[Mask], packets: Rows) -> None:
        """Findings are only a sample of a fast scan, so its other ports and targets are read from its packets."""
        senders = None
        for mask in masks:
            if mask.family == "scan" and mask.source and (draft := self._drafts.get(mask.name)):
                senders = packets["src_lo"].copy() if senders is None else senders  # contiguous, so quick to search
                hi, lo = halves(mask.source)
                if len(sent := (senders == lo).nonzero()[0]):
                    self._take_probes(mask, draft, packets.take(sent), hi)

    def _take_probes(self, mask: Mask, draft: Draft, own: Rows, hi: int) -> None:
        own = own[(own["src_hi"] == hi) & (own["time"] <= mask.incident.ends)]
        tcp, scanned_by = own["proto"] == TCP, mask.incident.latest.proto
        probing = tcp & (own["flags"] & SYN_ACK == SYN)
        if scanned_by in (UDP, ARP):
            probing |= own["proto"] == scanned_by
        for flow in _flows(own[probing]):
            if mask.probes(*flow):
                draft.note_try(*flow)
        draft.talked.update(islice(_flows(own[tcp & (own["length"] > 0)]), MAX_FLOWS - len(draft.talked)))

    def update_rules(self) -> None:
        devices: dict[str, int] | None = None
        for draft in self._drafts.values():
            if (size := len(draft.tried) + len(draft.talked) + len(draft.sources)) != draft.size:
                devices = self._addresses() if devices is None else devices
                draft.size, draft.proposal.rule = size, self._rule(draft, devices)

    def _addresses(self) -> dict[str, int]:
        """Those of the devices, in order, each with its number."""
        learned = filter(None, (self._directory.by_id(profile.id) for profile in self._baseline.devices))
        numbers = {each: number(each) for device in learned for each in device.addresses}
        return dict(sorted(numbers.items(), key=itemgetter(1)))

    def _rule(self, draft: Draft, addresses: dict[str, int]) -> Rule:
        rule, targets = draft.proposal.rule, draft.targets()
        stored = draft.stored or {"source": (), "destination": (), "port": ()}
        ports = sorted({*stored["port"], *(port for _, port in targets)})
        any_port = len(ports) > MAX_PORTS or (draft.stored and not stored["port"])
        devices = [place for each, place in addresses.items() if each != rule.source]
        return replace(
            rule,
            source=narrowest([*stored["source"], *draft.sources], devices) if draft.sources else rule.source,
            destination=narrowest([*stored["destination"], *{host for host, _ in targets}], devices),
            port=None if any_port else tuple(ports),
        )

    def _begin(self, mask: Mask, finding: Finding) -> Draft | None:
        proposals, first = self._baseline.proposals, mask.incident.first
        if len(proposals) >= MAX_PROPOSALS:
            if not (idle := next((proposal for proposal in proposals if not proposal.recurs), None)):
                return None
            proposals.remove(idle)
            del self._drafts[idle.key]
        source = first.key if first.key and first.key == first.src_mac else first.src_ip
        rule = Rule(mask.family, source, first.dest_ip, port_of(first), kind=first.kind or None)
        serial = max((proposal.number for proposal in proposals), default=0) + 1
        example = next((reason.text for reason in finding.reasons()), "")
        proposals.append(Proposal(number=serial, key=mask.name, rule=rule, example=example))
        return self._drafts.setdefault(mask.name, Draft(proposals[-1], stored=False))


def _is_break_in(finding: Finding) -> bool:
    is_shell = finding.family.name == "c2" and finding.family.severity == 1
    return is_shell or (bool(finding.succeeded) and finding.family.name != "ics_command")


def _flows(packets: Rows) -> Iterable[tuple[str, int]]:
    distinct = list(dict.fromkeys(packets[["dst_hi", "dst_lo", "dst_port"]].tolist()))[:MAX_FLOWS]
    return ((address(hi, lo), port) for hi, lo, port in distinct)
