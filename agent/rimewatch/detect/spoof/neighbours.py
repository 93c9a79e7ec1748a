"""IPv6 neighbour spoofing. A failover or a sleep proxy takes an address once and tells everyone; a spoofer insists."""

from dataclasses import dataclass, field

from rimewatch.detect.spoof.families import NEIGHBOUR, finding
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.app.link.ndp import NeighbourClaim
from rimewatch.meter.layout import SECOND, mac
from rimewatch.recent import Recent, note
from rimewatch.site.directory import Directory
from rimewatch.site.makers import are_siblings, is_virtual_router

WINDOW = 120 * SECOND
MEMORY = 600 * SECOND
ROUND = 2 * SECOND  # claims closer together are one burst
PUSHES = 3  # bursts aimed at hosts that did not ask
SEIZURES = 3  # times that it took the address back from its owner
PORTS_APART = 4  # the MACs of a bond's ports, which share its address
ADVERTISEMENT = 136


@dataclass(slots=True)
class Dispute:
    owner: int
    since: int
    latest: int
    pushes: dict[int, int] = field(default_factory=dict)
    seizures: dict[int, int] = field(default_factory=dict)


class Neighbours:
    def __init__(self, devices: Directory) -> None:
        self._devices = devices
        self._disputes: Recent[tuple[int, str], Dispute] = Recent(1024)

    def take(self, claim: NeighbourClaim) -> Finding | None:
        key = claim.segment, claim.address
        dispute = self._disputes.get(key)
        if dispute is None or claim.time - dispute.latest > MEMORY:
            holder = self._devices.at(*key, claim.time - 1)
            owner = claim.before or (holder.mac if holder else 0)
            if owner in (0, claim.mac):
                return None
            dispute = Dispute(owner, claim.time, claim.time)
        self._disputes.put(key, dispute).latest = claim.time
        if claim.mac == dispute.owner or are_siblings(claim.mac, dispute.owner, PORTS_APART):
            return None
        subject = f"that {claim.address} is at {mac(claim.mac)}, and not at {mac(dispute.owner)}"
        if claim.pushed and (count := _count(dispute.pushes, claim.time)) >= PUSHES:
            reason = Reason("unasked_claims", count, f"told hosts that had not asked, {count} times, {subject}")
        elif self._seizes(claim, dispute) and (count := _count(dispute.seizures, claim.time)) >= SEIZURES:
            reason = Reason("contested_claims", count, f"claimed {count} times against its owner {subject}")
        else:
            return None
        sender = claim.src_mac or claim.mac
        held = self._devices.held_by(self._devices.by_mac(sender), claim.segment, claim.time)
        own = [each for each in held if ":" in each and (claim.segment, each) not in self._disputes]
        source = own[0] if own else "::" if claim.src_ip == claim.address else claim.src_ip  # never its victim's
        victim = claim.address if claim.dest_ip.startswith("ff") else claim.dest_ip
        return finding(
            NEIGHBOUR, claim, [reason], sender, src_ip=source, dest_ip=victim, src_port=ADVERTISEMENT, dest_port=0
        )

    def _seizes(self, claim: NeighbourClaim, dispute: Dispute) -> bool:
        """Routers take turns innocently: with their virtual MAC, or as fe80::1 of VLANs whose tags the mirror drops."""
        macs = claim.mac, dispute.owner
        routers = all((device := self._devices.by_mac(each)) and device.is_shared_at(dispute.since) for each in macs)
        return claim.before == dispute.owner and not routers and not any(map(is_virtual_router, macs))


def _count(bursts: dict[int, int], time: int) -> int:
    last = next(reversed(bursts), None)
    return note(bursts, time, time, WINDOW) if last is None or time - last >= ROUND else len(bursts)
