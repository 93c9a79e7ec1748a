"""The ARP watch: finds hosts that claim other hosts' addresses."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from rimewatch.detect.arp.case import FAMILY, Case
from rimewatch.detect.arp.history import (
    ANNOUNCE,
    ANSWER,
    ASK,
    LAPSE,
    LEASE,
    POLL,
    SEEK,
    Claim,
    Claimant,
    Sender,
    note,
    record,
)
from rimewatch.detect.detector import Advice, Detector, Site
from rimewatch.incidents.finding import Finding
from rimewatch.meter.events import Claims
from rimewatch.meter.layout import SECOND, Step

MAX_ADDRESSES = 2048  # and as many senders
WARM_UP = 5 * SECOND  # the first replies may answer questions from before the capture
ORDINARY = {ASK, ANSWER, ANNOUNCE, POLL}
Row = tuple[int, ...]
T = TypeVar("T")


ADVICE = Advice(
    (
        "Look up {mac} in the switch's or access point's table, and disconnect that device.",
        "Assume that it read or changed the traffic of {target}. Change passwords that were sent unencrypted.",
        "Some parental-control and security boxes work this way. If it is one of yours, add a rule for its MAC.",
    ),
    packets="mac",
    protocols="arp",
)


class ArpWatch(Detector):
    name = "arp"
    families = {FAMILY: ADVICE}
    counted = {"claims_shed": "ARP claims that came too fast to be weighed"}
    gauged = {"addresses": "addresses whose claims are remembered"}

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._reader = Claims()
        self._addresses: OrderedDict[tuple[int, int], dict[int, Claimant]] = OrderedDict()
        self._senders: OrderedDict[tuple[int, int], Sender] = OrderedDict()
        self._parked: dict[tuple[int, int], Row] = {}  # by (segment, address)
        self._parked_senders: dict[tuple[int, int], int] = {}  # the address of each (segment, MAC) there
        self._started: int | None = None

    def observe(self, step: Step) -> Iterator[Finding]:
        if not len(step.packets):
            return
        if self._started is None:
            self._started = int(step.packets["time"][0])
        for row in self._reader.read(step.data, step.packets).tolist():
            if self._park(row):
                continue
            claim = Claim._make(row)
            if finding := self._consider(claim, warm=claim.time - self._started > WARM_UP):
                yield finding

    def counters(self) -> dict[str, int]:
        return {"addresses": len(self._addresses) + len(self._parked), "claims_shed": self._reader.shed}

    def _park(self, row: Row) -> bool:
        """Most hosts only ever use one address that nobody else wants. Their last claim is all that needs keeping."""
        _, _, sender, holder, user, segment, address, _, kind, _, _ = row
        place, who = (segment, address), (segment, sender)
        if kind not in ORDINARY or (user and user != holder) or place in self._addresses or who in self._senders:
            return False
        if self._parked_senders.get(who, address) != address or self._parked.get(place, row)[2:4] != (sender, holder):
            return False
        if self._parked.pop(place, None) is None and len(self._parked) >= 2 * MAX_ADDRESSES:
            self._parked = dict(list(self._parked.items())[MAX_ADDRESSES:])
            self._parked_senders = {(key[0], kept[2]): key[1] for key, kept in self._parked.items()}
        self._parked[place], self._parked_senders[who] = row, address
        return True

    def _unpark(self, segment: int, address: int, now: int) -> None:
        if row := self._parked.pop((segment, address), None):
            claim = Claim._make(row)
            self._parked_senders.pop((segment, claim.sender), None)
            if claim.kind == ANNOUNCE or (claim.kind == POLL and now - claim.time > LAPSE):  # nobody objected
                claim = claim._replace(kind=ASK)
            record(claim, *self._files_on(claim))

    def _files_on(self, claim: Claim) -> tuple[dict[int, Claimant], Sender]:
        claimants = _fetch(self._addresses, (claim.segment, claim.address), dict)
        return claimants, _fetch(self._senders, (claim.segment, claim.sender), Sender)

    def _consider(self, claim: Claim, warm: bool) -> Finding | None:
        self._unpark(claim.segment, self._parked_senders.get((claim.segment, claim.sender), 0), claim.time)
        self._unpark(claim.segment, claim.address, claim.time)
        claimants, sender = self._files_on(claim)
        if claim.kind == LEASE:
            claimants.clear()
            sender.homes.clear()
        if claim.kind == SEEK:
            note(sender.homes, claim.target, claim.time)
            if claim.mac not in claimants:
                return None
        claimant = record(claim, claimants, sender)
        if claim.kind in (LEASE, ANSWER) or (claim.kind in (ASK, ANNOUNCE) and len(claimants) == 1):
            return None
        if claim.kind == POLL and len(claimants) == 1 and (claim.target, claim.address) not in sender.told:
            return None
        case = Case(claim, claimant, claimants, sender, warm)
        if not case.is_spoofing():
            return None
        claimant.convicted = claim.time
        sender.homes.pop(claim.address, None)
        return case.finding()


def _fetch(table: OrderedDict[Any, T], key: Any, make: Callable[[], T]) -> T:
    if key in table:
        table.move_to_end(key)
        return table[key]
    if len(table) >= MAX_ADDRESSES:
        table.popitem(last=False)
    return table.setdefault(key, make())
