"""The ARP watch: finds hosts that claim other hosts' addresses."""

from collections.abc import Iterator

from msgspec import structs

from rimewatch.detect.arp.case import FAMILY, Case
from rimewatch.detect.arp.history import (
    ANNOUNCE,
    ANSWER,
    ASK,
    LAPSE,
    LEASE,
    POLL,
    RECENT,
    SEEK,
    Claimant,
    Sender,
    note,
    record,
)
from rimewatch.detect.detector import Advice, Detector, Site
from rimewatch.incidents.finding import Finding
from rimewatch.meter.app.link.arp import Claim
from rimewatch.meter.app.link.dhcp import Lease
from rimewatch.meter.layout import NEVER, SECOND, AppEvent, Step
from rimewatch.recent import Recent

MAX_ADDRESSES = 2048  # and as many senders
WARM_UP = 5 * SECOND  # the first replies may answer questions from before the capture
ORDINARY = {ASK, ANSWER, ANNOUNCE, POLL}


ADVICE = Advice(
    (
        "Look up {mac} in the switch's or access point's table, and disconnect that device.",
        "Assume that it read or changed the traffic of {target}. Change passwords that were sent unencrypted.",
        "Some parental-control and security boxes work this way. If it is one of yours, {allow} silences it.",
    ),
    packets="mac",
    protocols="arp",
)


class ArpWatch(Detector):
    name = "arp"
    families = {FAMILY: ADVICE}
    events = (Claim, Lease)
    counted = {"forgotten": "addresses and senders whose history was dropped for want of room"}
    gauged = {"addresses": "addresses whose claims are remembered"}

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._forgotten = 0
        self._addresses: Recent[tuple[int, int], dict[int, Claimant]] = Recent(MAX_ADDRESSES)
        self._senders: Recent[tuple[int, int], Sender] = Recent(MAX_ADDRESSES)
        self._parked: dict[tuple[int, int], Claim] = {}  # by (segment, address)
        self._parked_senders: dict[tuple[int, int], int] = {}  # the address of each (segment, MAC) there
        self._spoofers: Recent[int, tuple[Finding, int]] = Recent(64)  # by MAC: the first finding, the latest's time
        self._spoken_for: Recent[tuple[int, int], None] = Recent(256)
        self._started: int | None = None

    def observe(self, step: Step) -> Iterator[Finding]:
        if self._started is None:
            if not len(step.packets):
                return
            self._started, self.wakes_at = int(step.packets["time"][0]), NEVER
        for event in step.of(*self.events):
            claim = _granted(event) if isinstance(event, Lease) else event
            if not isinstance(claim, Claim) or self._may_be_damaged(claim) or self._park(claim):
                continue
            if finding := self._consider(claim, warm=claim.time - self._started > WARM_UP):
                yield finding

    def spoofer(self, mac: int, time: int) -> Finding | None:
        """What first showed that this MAC poisons ARP, if it had lately done so at that time."""
        first, latest = self._spoofers.get(mac, (None, 0))
        return first if first and first.time <= time <= latest + RECENT else None

    def counters(self) -> dict[str, int]:
        forgotten = self._forgotten + self._addresses.evicted + self._senders.evicted
        return {"addresses": len(self._addresses) + len(self._parked), "forgotten": forgotten}

    def _may_be_damaged(self, claim: Claim) -> bool:
        """A frame from one MAC that speaks for another is believed once that has happened before."""
        if claim.sender == claim.mac:
            return False
        is_first = (claim.sender, claim.mac) not in self._spoken_for
        self._spoken_for.put((claim.sender, claim.mac), None)
        return is_first

    def _park(self, claim: Claim) -> bool:
        """Most hosts only ever use one address that nobody else wants. Their last claim is all that needs keeping."""
        address = claim.address
        place, who = (claim.segment, address), (claim.segment, claim.sender)
        if claim.kind not in ORDINARY or claim.user not in (0, claim.mac):
            return False
        if place in self._addresses or who in self._senders:
            return False
        last = self._parked.get(place, claim)
        if self._parked_senders.get(who, address) != address or (last.sender, last.mac) != (claim.sender, claim.mac):
            return False
        if self._parked.pop(place, None) is None and len(self._parked) >= 2 * MAX_ADDRESSES:
            self._forgotten += MAX_ADDRESSES
            self._parked = dict(list(self._parked.items())[MAX_ADDRESSES:])
            self._parked_senders = {(key[0], kept.sender): key[1] for key, kept in self._parked.items()}
        self._parked[place], self._parked_senders[who] = claim, address
        return True

    def _unpark(self, segment: int, address: int, now: int) -> None:
        if claim := self._parked.pop((segment, address), None):
            self._parked_senders.pop((segment, claim.sender), None)
            record(claim, *self._files_on(claim))
            if claim.kind == ANNOUNCE or (claim.kind == POLL and now - claim.time > LAPSE):  # nobody objected
                record(structs.replace(claim, kind=ASK), *self._files_on(claim))

    def _files_on(self, claim: Claim) -> tuple[dict[int, Claimant], Sender]:
        claimants = self._addresses.fetch((claim.segment, claim.address), dict)
        return claimants, self._senders.fetch((claim.segment, claim.sender), Sender)

    def _consider(self, claim: Claim, warm: bool) -> Finding | None:
        self._unpark(claim.segment, self._parked_senders.get((claim.segment, claim.sender), 0), claim.time)
        self._unpark(claim.segment, claim.address, claim.time)
        claimants, sender = self._files_on(claim)
        if claim.kind == LEASE:
            claimants.clear()
            sender.homes.clear()
            sender.polled_from.clear()
        if claim.kind == SEEK:
            note(sender.homes, claim.target, claim.time)
            if claim.mac not in claimants:
                return None
        claimant = record(claim, claimants, sender)
        if claim.kind in (LEASE, ANSWER) or (claim.kind in (ASK, ANNOUNCE) and len(claimants) == 1):
            return None
        if claim.kind == POLL and len(claimants) == 1 and (claim.target, claim.address) not in sender.told:
            return None
        case = Case(claim, claimant, claimants, sender, warm, self._senders, self.site.devices)
        if not case.is_spoofing():
            return None
        claimant.convicted, claimant.culprit = claim.time, claim.sender
        sender.homes.pop(claim.address, None)
        sender.polled_from.pop(claim.address, None)
        finding, earlier = case.finding(), self.spoofer(claim.sender, claim.time)
        self._spoofers.put(claim.sender, (earlier or finding, claim.time))
        return finding


def _granted(lease: Lease) -> Claim:
    """A lease is the strongest claim that its client can have."""
    packet = {name: getattr(lease, name) for name in AppEvent.__struct_fields__}
    holder = {"sender": lease.mac, "mac": lease.mac, "address": lease.address}
    return Claim(**packet, **holder, user=0, target=0, kind=LEASE, sought=False, own=0, heard=False)
