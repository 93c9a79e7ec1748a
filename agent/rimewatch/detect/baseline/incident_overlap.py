"""Which flows another incident already covers, silenced or not. A baseline neither learns nor judges those."""

from collections.abc import Callable, Iterator, Sequence

from rimewatch.detect.baseline.contacts import Contact
from rimewatch.detect.baseline.habits import TCP
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.rules import PORTED, port_of
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.flow.beacons import Beat
from rimewatch.meter.layout import SECOND
from rimewatch.recent import Recent

MAX_MASKS = 512  # about as many incidents as the daemon tracks, silenced ones included
MAX_SUSPECTS = 1024
MAX_FLOWS = 256  # of each kind, for one incident
LEAD = 60 * SECOND  # an attack is under way a little before its first finding
NOT_HOSTILE = ("malfunction", "ics_command")  # these cast no doubt on what else their source does


class Mask:
    def __init__(self, incident: Incident, is_outside: Callable[[str], bool]) -> None:
        first = incident.first
        self.incident, self.family, self.segment = incident, first.family.name, first.segment
        self.source = "" if first.family.key == "destination" else first.src_ip  # "" where it is not keyed on one
        self.target = "" if first.family.key == "source" else first.dest_ip
        self.name = " ".join(str(part) for part in (self.family, self.segment, self.source, self.target) if part)
        self.taints = self.family not in NOT_HOSTILE  # nothing that its source does meanwhile is learned
        self._is_outside = is_outside
        self._flows: set[tuple[str, str, int]] = set()
        self._hosts: set[str] = set()
        self._ports: set[tuple[int, bool]] = set()  # each with whether it was tried outside

    def add(self, finding: Finding) -> None:
        flow = finding.src_ip, finding.dest_ip, port_of(finding)
        if len(self._hosts) < MAX_FLOWS:
            self._hosts.add(flow[1])
        if self.family != "scan":
            if len(self._flows) < MAX_FLOWS:
                self._flows.add(flow)
        elif len(self._ports) < MAX_FLOWS:
            self._ports.add((flow[2], self._is_outside(flow[1])))

    def covers(self, source: str, target: str, port: int, talked: bool) -> bool:
        """Findings are a sample of a scan or flood, so flows like theirs count too. A real exchange is no probe."""
        if self.family == "scan":
            return not talked and self.probes(target, port)
        if self.family == "flood" and not talked:
            return True
        return self.incident.severity <= 2 and (source, target, port) in self._flows

    def probes(self, target: str, port: int) -> bool:
        if target in self._hosts:
            return True
        outside = self._is_outside(target)
        # A sweep that only ARP gave away shows its ports at the few hosts that exist.
        return len(self._hosts) > 1 and ((port, outside) in self._ports or (not outside and (0, False) in self._ports))


class Masks:
    """An index of the tracker's incidents, which keeps one until its last traffic has been looked at."""

    def __init__(self, is_outside: Callable[[str], bool]) -> None:
        self._is_outside = is_outside
        self._masks: Recent[Incident, Mask] = Recent(MAX_MASKS)
        self.any = self._masks.keys()  # true while there is one
        self.suspects: set[str] = set()  # the MACs of the first incidents' sources
        self.spoofers: set[str | None] = set()  # those of the present ones that pose as another
        self.involved: dict[str, list[Mask]] = {}  # by the address that each is keyed on

    def __iter__(self) -> Iterator[Mask]:
        return iter(self._masks.values())

    def add(self, incident: Incident, findings: Sequence[Finding]) -> Mask:
        if (mask := self._masks.get(incident)) is None:
            mask = self._masks.put(incident, Mask(incident, self._is_outside))
            if mask.taints and incident.first.src_mac and len(self.suspects) < MAX_SUSPECTS:
                self.suspects.add(incident.first.src_mac)
        for finding in findings:
            mask.add(finding)
        return mask

    def settle(self, oldest: int) -> None:
        """Index the incidents that can still cover traffic from `oldest` on."""
        if self._masks:
            for incident in [each for each in self._masks if each.ends < oldest]:
                del self._masks[incident]
            spoofs = (mask for mask in self._masks.values() if mask.family in ("arp_spoof", "spoof"))
            self.involved, self.spoofers = {}, {mask.incident.first.src_mac for mask in spoofs}
            for mask in self._masks.values():
                self.involved.setdefault(mask.source or mask.target, []).append(mask)

    def between(self, source: str, target: str, time: int) -> list[Mask]:
        found = []
        for mask in (*self.involved.get(source, ()), *self.involved.get(target, ())):
            is_theirs = mask.source in ("", source) and mask.target in ("", target)
            if is_theirs and mask.incident.first.time - LEAD <= time <= mask.incident.ends:
                found.append(mask)
        return found

    def covers(self, contact: Contact | Beat, hostile: bool = False) -> bool:
        port = contact.dst_port if contact.proto in PORTED else 0
        masks = self.between(contact.src, contact.dst, contact.time)
        masks = [mask for mask in masks if mask.family not in NOT_HOSTILE] if hostile else masks
        return any(mask.covers(contact.src, contact.dst, port, contact.talked) for mask in masks)

    def taints(self, contact: Contact | Beat) -> bool:
        return self.taints_between(contact.src, contact.dst, contact.time)

    def taints_between(self, source: str, target: str, time: int) -> bool:
        return any(mask.taints and mask.source for mask in self.between(source, target, time))

    def accuses(self, source: str) -> bool:
        return any(mask.source and mask.taints for mask in self.involved.get(source, ()))

    def explains_volume(self, total: Contact) -> bool:
        """Most of a minute's bytes were part of an incident, or answers to one."""
        answers = self.between(total.dst, total.src, total.time)
        return any(mask.family not in NOT_HOSTILE for mask in answers) or any(
            mask.family == "flood" or mask.covers(total.src, total.dst, total.dst_port, total.proto == TCP)
            for mask in self.between(total.src, total.dst, total.time)
        )

    def explains_peers(self, total: Contact) -> bool:
        return any(mask.family in ("scan", "brute_force") for mask in self.between(total.src, total.dst, total.time))
