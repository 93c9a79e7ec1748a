"""The ARP watch: finds hosts that claim other hosts' addresses.

An address changing hands proves nothing, since DHCP, failover and proxies do that all day. They announce it to
everyone or answer when asked. A spoofer tells chosen hosts unasked, or keeps at it while the owner is still there.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from typing import Any, NamedTuple, TypeVar

from rimewatch.detect.seam import Family, Finding, Reason, Step
from rimewatch.meter.events import Claims, How
from rimewatch.meter.layout import ARP, SECOND, mac

FAMILY = Family(
    name="arp_spoof",
    signature="Rimewatch ARP spoofing",
    signature_id=1000101,
    category="Potentially Bad Traffic",
    severity=1,
    quiet_s=180.0,
)

MAX_ADDRESSES = 2048  # and as many senders
MAX_CLAIMANTS = 4  # of one address
MAX_PER_SENDER = 16  # addresses, and hosts told

ROUND = SECOND * 2 // 5  # claims closer than this are one burst
LAPSE = 12 * SECOND  # common tools repeat within 10 s, and no kernel refreshes a neighbour as often
PUSH_LAPSE = 65 * SECOND  # the slowest tools push every 30 s
WARM_UP = 5 * SECOND  # the first replies may answer questions from before the capture
RECENT = 600 * SECOND
TENURE = 4 * 3600 * SECOND  # how long a silent owner still counts, as in a router's ARP cache

LEASE, ASK, ANSWER, ANNOUNCE, SHOUT, POLL, PUSH, SEEK = map(int, How)
LINK_LOCAL = 0xA9FE  # 169.254, which hosts leave as soon as they can
NEVER = -(1 << 62)
T = TypeVar("T")


class Claim(NamedTuple):
    """A `CLAIM` row."""

    time: int
    stamp: int
    sender: int
    mac: int
    user: int
    segment: int
    address: int
    target: int
    kind: int
    sought: bool
    heard: bool


@dataclass(slots=True)
class Streak:
    """The same claim, repeated without a lapse."""

    target: int
    began: int
    last: int
    rounds: int = 1

    def faster_than(self, seconds: float) -> bool:
        return self.last - self.began <= (self.rounds - 1) * seconds * SECOND


@dataclass(slots=True)
class Claimant:
    """One MAC's history with one address."""

    mac: int
    since: int
    seen: int
    settled: bool = False  # it came by the address in the ordinary way
    leased: bool = False
    used: int = NEVER  # when it last asked or answered with it
    answered: int = NEVER
    pushed: int = NEVER
    convicted: int = NEVER
    streaks: dict[int, Streak] = field(default_factory=dict)  # by kind

    def repeat(self, claim: Claim) -> Streak:
        streak = self.streaks.get(claim.kind)
        if streak is None or claim.time - streak.last > (PUSH_LAPSE if claim.kind == PUSH else LAPSE):
            streak = self.streaks[claim.kind] = Streak(claim.target, claim.time, claim.time)
        elif claim.target == streak.target and claim.time - streak.last >= ROUND:
            streak.last = claim.time
            streak.rounds += 1
        return streak

    def rounds(self) -> int:
        return max((streak.rounds for streak in self.streaks.values()), default=0)


@dataclass(slots=True)
class Sender:
    homes: dict[int, int] = field(default_factory=dict)  # address: when it was last used in the ordinary way
    answers: dict[int, int] = field(default_factory=dict)  # address: when it was last answered for
    told: dict[tuple[int, int], int] = field(default_factory=dict)  # (address claimed, host told): when

    def home(self, claim: Claim) -> int | None:
        """An address of its own, other than the one claimed."""
        recent = (home for home, time in reversed(self.homes.items()) if claim.time - time < TENURE)
        others = (claim.address,) if claim.kind == SEEK else (claim.address, claim.target)
        return next((home for home in recent if home not in others and home >> 16 != LINK_LOCAL), None)


class ArpWatch:
    wants_finished = False

    def __init__(self) -> None:
        self._reader = Claims()
        self._addresses: OrderedDict[tuple[int, int], dict[int, Claimant]] = OrderedDict()
        self._senders: OrderedDict[tuple[int, int], Sender] = OrderedDict()
        self._started: int | None = None

    def observe(self, step: Step) -> Iterator[Finding]:
        if not len(step.packets):
            return
        if self._started is None:
            self._started = int(step.packets["time"][0])
        for claim in map(Claim._make, self._reader.read(step.data, step.packets).tolist()):
            if finding := self._consider(claim, warm=claim.time - self._started > WARM_UP):
                yield finding

    def counters(self) -> dict[str, int]:
        return {"addresses": len(self._addresses), "claims_shed": self._reader.shed}

    def _consider(self, claim: Claim, warm: bool) -> Finding | None:
        claimants = _fetch(self._addresses, (claim.segment, claim.address), dict)
        sender = _fetch(self._senders, (claim.segment, claim.sender), Sender)
        if claim.kind == LEASE:
            claimants.clear()
            sender.homes.clear()
        if claim.kind == SEEK:
            _note(sender.homes, claim.target, claim.time)
            if claim.mac not in claimants:
                return None
        claimant = _record(claim, claimants, sender)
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


def _note(table: dict[Any, T], key: Any, value: T, limit: int = MAX_PER_SENDER) -> T:
    if table.pop(key, None) is None and len(table) >= limit:
        del table[next(iter(table))]
    table[key] = value
    return value


def _record(claim: Claim, claimants: dict[int, Claimant], sender: Sender) -> Claimant:
    now, kind = claim.time, claim.kind
    if not claimants and kind >= ANNOUNCE and claim.user not in (0, claim.mac, claim.sender):
        claimants[claim.user] = Claimant(claim.user, now - 1, now - 1, settled=True)  # known from IP packets only
    claimant = claimants.get(claim.mac)
    if claimant is None or now - claimant.seen > TENURE:
        ordinary = kind <= ANNOUNCE or claim.user == claim.mac
        claimant = Claimant(claim.mac, now, now, settled=ordinary, leased=kind == LEASE)
    _note(claimants, claim.mac, claimant, MAX_CLAIMANTS).seen = now
    if kind == PUSH:
        claimant.pushed = now
    elif kind <= ANSWER or kind == POLL:
        claimant.used = now
        claimant.settled |= kind == ASK and len(claimants) == 1
        if claimant.settled or (len(claimants) == 1 and claimant.pushed == NEVER):
            _note(sender.homes, claim.address, now)
    if kind == ANSWER:
        claimant.answered = now
        _note(sender.answers, claim.address, now)
    elif kind in (POLL, PUSH):
        _note(sender.told, (claim.address, claim.target), now)
    return claimant


class Case:
    """One unasked claim, with all that is known for and against it."""

    def __init__(
        self, claim: Claim, claimant: Claimant, claimants: dict[int, Claimant], sender: Sender, warm: bool
    ) -> None:
        self.claim, self.claimant, self.sender, self.warm = claim, claimant, sender, warm
        self.streak = claimant.streaks.get(PUSH) if claim.kind == SEEK else None
        self.streak = self.streak or claimant.repeat(claim)
        self.others = [
            other for other in claimants.values() if other is not claimant and claim.time - other.seen < TENURE
        ]
        self.owner = next((other for other in reversed(self.others) if other.settled or other.used > NEVER), None)
        self.home = sender.home(claim)

    def is_spoofing(self) -> bool:
        kind, now = self.claim.kind, self.claim.time
        if self.claimant.leased or self._restores():
            return False
        if now - self.claimant.convicted < PUSH_LAPSE:
            return True
        if self._crosses():
            return kind == PUSH or self.streak.rounds >= 2
        if kind in (PUSH, SEEK):
            return self._pushes_too_hard()
        return self._insists()

    def _restores(self) -> bool:
        """Tools put the true binding back as they exit, often in the owner's name. That is not the owner's doing."""
        for other in self.others:
            if self.claim.time - other.convicted < RECENT:
                return other.since > self.claimant.since or self.claimant.convicted == NEVER
            if not other.settled and self.claim.time - other.pushed < PUSH_LAPSE:
                return self.claimant.convicted == NEVER and self.claimant.rounds() <= other.rounds() + 5
        return False

    def _crosses(self) -> bool:
        """It tells A that it is B, and B that it is A."""
        claim = self.claim
        if claim.kind not in (POLL, PUSH):
            return False
        crossed = self.sender.told.get((claim.target, claim.address), NEVER)
        return claim.target != claim.address and claim.time - crossed < LAPSE and len(self.sender.answers) < 3

    def _contested(self) -> bool:
        """The earlier owner went on using the address after this streak began."""
        owner = self.owner
        return owner is not None and owner.since < self.claimant.since and owner.used > self.streak.began + SECOND

    def _pushes_too_hard(self) -> bool:
        claim, claimant, rounds = self.claim, self.claimant, self.streak.rounds
        if claimant.settled:  # a failover or a keep-alive, unless it fights with the owner or never ends
            ousts = self.owner is not None and self.owner.since < claimant.since and self.home is not None
            return ousts and ((rounds >= 3 and self._contested()) or (rounds >= 12 and self.streak.faster_than(5)))
        if claim.sought or (self.owner and self.home):
            # A proxy's answer looks like this if its question was lost, so a host that answers must repeat it.
            proxy = len(self.sender.answers) > 1 or claimant.answered > NEVER
            warm = self.warm or claim.sought or self.owner is not None
            return rounds >= 3 or (warm and not proxy)
        if self.owner:  # the ports of a load-balancing bond both push their one address
            return rounds >= 3 and self.owner.pushed == NEVER and not _siblings(claim.mac, self.owner.mac)
        if claimant.answered > self.streak.began and not self.home:
            return False
        poses_as_many = len({address for address, _ in self.sender.told}) > 1
        if self.home or (poses_as_many and claim.heard):
            return rounds >= 4 and self.streak.faster_than(11)
        return claim.heard and rounds >= 8 and self.streak.faster_than(3.5)

    def _insists(self) -> bool:
        """Requests and broadcasts are how addresses are normally used, so they must go on for longer."""
        claim, claimant, rounds = self.claim, self.claimant, self.streak.rounds
        ousts = self.owner is not None and self.owner.since < claimant.since
        if claim.kind == SHOUT and not claimant.settled and (ousts or self.home):
            return rounds >= (4 if self._contested() else 12)
        if not ousts or not self.home:
            return False
        if claim.kind == POLL and not claimant.settled and claimant.answered == NEVER:
            return rounds >= 5
        if self._contested() and (claim.kind == ANNOUNCE or claimant.answered == NEVER):
            return rounds >= 6
        # Asking again and again for a host that answers, from an address that it does not otherwise use.
        needless = claim.kind == ASK and claim.heard and claim.user != claim.mac and claimant.answered == NEVER
        return (needless or claim.kind in (ANNOUNCE, SHOUT)) and rounds >= 15 and self.streak.faster_than(3.5)

    def finding(self) -> Finding:
        claim, spoofer = self.claim, mac(self.claim.sender)
        target = {POLL: claim.target, PUSH: claim.target, SEEK: self.streak.target}.get(claim.kind, 0)
        return Finding(
            family=FAMILY,
            time=claim.time,
            stamp=claim.stamp,
            src_ip=_text(self.home or 0),  # never the address claimed, which is its victim's
            dest_ip=_text(target or 0xFFFFFFFF),
            proto=ARP,
            score=1.0,
            reasons=self._reasons(target).copy,
            model="arp-watch",
            segment=claim.segment,
            src_mac=spoofer,
            key=spoofer,
        )

    def _reasons(self, target: int) -> list[Reason]:
        claim, rounds, address = self.claim, self.streak.rounds, _text(self.claim.address)
        told = _text(target) if target else "everyone"
        how = "in its requests" if claim.kind in (ASK, POLL) else "unasked"
        times = f", {rounds} times in {(self.streak.last - self.streak.began) / SECOND:.0f} s" if rounds > 1 else ""
        text = f"{mac(claim.sender)} told {told}, {how}, that {address} is at {mac(claim.mac)}{times}"
        reasons = [Reason("claimed_address", address, text)]
        if self.owner:
            owner = str(mac(self.owner.mac))
            reasons.append(Reason("owner_mac", owner, f"{address} belongs to {owner}"))
        if self._crosses():
            reasons.append(
                Reason("between", told, f"it also told {address} that it is {told}, so it sits between them")
            )
        elif claim.sought:
            reasons.append(Reason("sought", address, f"it asked who has {address}, so the address is not its own"))
        if self.home:
            reasons.append(Reason("own_address", _text(self.home), f"its own address is {_text(self.home)}"))
        return reasons[:3]


def _siblings(one: int, other: int) -> bool:
    """Neighbouring MACs from one maker are the ports of one machine. Made-up MACs say nothing."""
    return one >> 8 == other >> 8 and one >> 24 != 0 and not one >> 41 & 1


def _text(address: int) -> str:
    return str(IPv4Address(address))
