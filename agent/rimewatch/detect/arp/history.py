"""What the ARP watch remembers of each address and each sender."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

from rimewatch.detect.arp.thresholds import Bound
from rimewatch.meter.app.link.arp import Claim, How
from rimewatch.meter.layout import SECOND

MAX_CLAIMANTS = 4  # of one address
MAX_PER_SENDER = 16  # addresses, and hosts told

ROUND = SECOND * 2 // 5  # claims closer than this are one burst
LAPSE = 12 * SECOND  # common tools repeat within 10 s, and no kernel refreshes a neighbour as often
PUSH_LAPSE = 65 * SECOND  # the slowest tools push every 30 s
RECENT = 600 * SECOND
TENURE = 4 * 3600 * SECOND  # how long a silent owner still counts, as in a router's ARP cache

LEASE, ASK, ANSWER, ANNOUNCE, SHOUT, POLL, PUSH, SEEK = map(int, How)
LINK_LOCAL = 0xA9FE  # 169.254, which hosts leave as soon as they can
NEVER = -(1 << 62)
T = TypeVar("T")


@dataclass(slots=True)
class Streak:
    """The same claim, repeated without a lapse."""

    target: int
    began: int
    last: int
    rounds: int = 1

    def outlasts(self, bound: Bound) -> bool:
        return self.rounds >= bound.rounds and self.last - self.began <= (self.rounds - 1) * bound.mean_gap_s * SECOND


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
    announced: int = NEVER
    pushed: int = NEVER
    convicted: int = NEVER
    culprit: int = 0  # the MAC that sent the frames for which it was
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
    polled_from: dict[int, int] = field(default_factory=dict)  # the same, but only in requests to one host
    answers: dict[int, int] = field(default_factory=dict)  # address: when it was last answered for
    told: dict[tuple[int, int], int] = field(default_factory=dict)  # (address claimed, host told): when

    def home(self, claim: Claim) -> int | None:
        """An address of its own, other than the one claimed."""
        # Requests to one host are also a way to poison it, so their sender's address counts only if it is the one.
        homes = self.polled_from | self.homes if len(self.polled_from) == 1 else self.homes
        recent = (home for home, time in reversed(homes.items()) if claim.time - time < TENURE)
        others = (claim.address,) if claim.kind == SEEK else (claim.address, claim.target)
        return next((home for home in recent if home not in others and home >> 16 != LINK_LOCAL), None)


def note(table: dict[Any, T], key: Any, value: T, limit: int = MAX_PER_SENDER) -> T:
    if table.pop(key, None) is None and len(table) >= limit:
        del table[next(iter(table))]
    table[key] = value
    return value


def record(claim: Claim, claimants: dict[int, Claimant], sender: Sender) -> Claimant:
    now, kind = claim.time, claim.kind
    if not claimants and kind >= ANNOUNCE and claim.user not in (0, claim.mac, claim.sender):
        claimants[claim.user] = Claimant(claim.user, now - 1, now - 1, settled=True)  # known from IP packets only
    claimant = claimants.get(claim.mac)
    if claimant is None or now - claimant.seen > TENURE:
        ordinary = kind <= ANNOUNCE or claim.user == claim.mac
        claimant = Claimant(claim.mac, now, now, settled=ordinary, leased=kind == LEASE)
    note(claimants, claim.mac, claimant, MAX_CLAIMANTS).seen = now
    if kind == PUSH:
        claimant.pushed = now
    elif kind == ANNOUNCE:
        claimant.announced = now
    elif kind <= ANSWER or kind == POLL:
        claimant.used = now
        claimant.settled |= kind == ASK and len(claimants) == 1
        if claimant.settled or (len(claimants) == 1 and claimant.pushed == NEVER):
            note(sender.polled_from if kind == POLL and not claimant.settled else sender.homes, claim.address, now)
    if kind == ANSWER:
        claimant.answered = now
        note(sender.answers, claim.address, now)
    elif kind in (POLL, PUSH):
        note(sender.told, (claim.address, claim.target), now)
    return claimant
