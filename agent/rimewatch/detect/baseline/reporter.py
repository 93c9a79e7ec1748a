"""Turns changes into findings: each once a day, kept open while it goes on, and within quotas that are shared out."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from rimewatch.detect.baseline.baseline import Profile
from rimewatch.detect.baseline.changes import MAX_CHANGES, MAX_NEWCOMERS, Change, ChangeLog
from rimewatch.detect.baseline.families import FAMILIES
from rimewatch.detect.baseline.habits import has_random_mac
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.layout import SECOND, mac

HOUR = 3600 * SECOND
DAY = 24 * HOUR
DAILY_PER_SERVICE = 3  # of one device, kind and severity
DAILY_PER_DEVICE = 12  # of one severity
DAILY_NEWCOMERS = {"direct": 50, "routed": 50, "visitor": 200, "glimpsed": 100}  # only the first two are alerts


class Sighting(NamedTuple):
    """The parts of a contact that an alert quotes, for news that comes from none."""

    stamp: int
    segment: int
    src: str
    src_mac: int
    dst: str = "0.0.0.0"
    proto: int = 0
    src_port: int = 0
    dst_port: int = 0
    flows: int = 0


class Reporter:
    def __init__(self, log: ChangeLog, is_critical: Callable[[int, str], bool]) -> None:
        self.is_critical = is_critical
        self.found: list[Finding] = []
        self.now = self.muted = 0
        self.turned_away_at: int | None = None  # when a new device last had to wait for the next day
        self._ongoing: dict[tuple[str, ...], tuple[int, int]] = {}  # when it began, and was last seen
        self._welcomed: Counter[tuple[int, str]] = Counter()  # by day and sort
        self.adopt(log)

    def adopt(self, log: ChangeLog) -> None:
        self.log, self.dirty = log, False
        self._changes = {change.key: change for change in log.changes}
        self._ongoing = {key: times for key, times in self._ongoing.items() if key in self._changes}

    def logged(self, key: tuple[str, str, str, str]) -> Change | None:
        return self._changes.get(key)

    def has_welcomed_enough(self, stamp: int) -> bool:
        return any(self._welcomed[stamp // DAY, sort] >= most for sort, most in DAILY_NEWCOMERS.items())

    def has_room(self, stamp: int, sort: str) -> bool:
        """Whether another new device may be reported today. The rest wait for tomorrow."""
        if self._welcomed[stamp // DAY, sort] >= DAILY_NEWCOMERS[sort]:
            self.turned_away_at = self.now if sort in ("direct", "routed") else self.turned_away_at
            return False
        return True

    def welcome(self, stamp: int, sort: str) -> bool:
        if not self.has_room(stamp, sort):
            return False
        today = stamp // DAY, sort
        self._welcomed = Counter({key: count for key, count in self._welcomed.items() if key[0] == today[0]})
        self._welcomed[today] += 1
        return True

    def remember(self, profile: Profile) -> Profile | None:
        """Keep a new device, and return the one of its sort that made room for it, if any."""
        newcomers, random, self.dirty = self.log.newcomers, has_random_mac(profile.id), True
        newcomers.append(profile)
        if len(newcomers) > MAX_NEWCOMERS:
            alike = [place for place, other in enumerate(newcomers) if has_random_mac(other.id) == random]
            if len(alike) > MAX_NEWCOMERS:
                return newcomers.pop(alike[0])
        return None

    def visitor(self, id: str, label: str, seen: Any) -> None:
        """Count a new device with a random MAC into the day's one incident."""
        change = self._changes.get(("", "visitors", "", ""))
        if not change or not 0 <= seen.stamp - change.stamp < DAY - HOUR:
            self.record(change := Change(device="", kind="visitors", severity=4, text="", stamp=seen.stamp))
        change.amount += 1
        several = f"{change.amount} new devices with random MACs, as phones use, have" if change.amount > 1 else ""
        change.text = f"{several or 'a new device with a random MAC, as phones use, has'} appeared in a day"
        finding = self._finding(change, Sighting(seen.stamp, 0, seen.src, seen.src_mac), reminds=False)
        one = Reason("visitor", id, f"{label}, with random MAC {id}, is new")
        finding.key, finding.flows = f"visitors {change.stamp}", 1
        finding.reasons, finding.lasting = [one].copy, (Reason("visitors", "in a day", change.text),)
        self.found.append(finding)

    def report(self, change: Change, seen: Any) -> bool:
        """Tell whether the change now has an open incident. `seen` is a contact or a `Sighting`."""
        change.critical = self.is_critical(seen.segment, seen.src) or self.is_critical(seen.segment, seen.dst)
        same = self._changes.get(change.key)
        began, last = self._ongoing.get(change.key, (0, None))
        if same and (change.amount > same.amount or change.severity < same.severity):
            change.stamp = same.stamp
            self.record(same := change)
        if same and last is not None and self.now - last < FAMILIES[change.kind].quiet_s * SECOND:
            # Updates come during its first hour, and then daily.
            reminds = self.now - began < HOUR or (self.now - began) // DAY > (last - began) // DAY
            self.found.append(self._finding(same, seen, reminds and bool(change.side)))
        elif same and abs(seen.stamp - same.stamp) < DAY:
            return False
        elif not self._within_quota(change, seen.stamp):
            self.muted += 1
            return False
        else:
            change.stamp, began = seen.stamp, self.now
            self.record(change)
            self.found.append(self._finding(change, seen, reminds=False))
        self._ongoing[change.key] = began, self.now
        return True

    def note(self, change: Change, seen: Any) -> None:
        """List a change without an alert, as another incident tells of its flow."""
        change.critical = self.is_critical(seen.segment, seen.src) or self.is_critical(seen.segment, seen.dst)
        if change.key not in self._changes:
            change.stamp = seen.stamp
            self.record(change)

    def record(self, change: Change) -> None:
        ongoing = self._ongoing.get(change.key)
        self.drop(change.key)
        if ongoing:
            self._ongoing[change.key] = ongoing
        if len(self._changes) >= MAX_CHANGES:
            shares = Counter(other.device for other in self.log.changes)
            self.drop(max(self.log.changes, key=lambda other: (shares[other.device], other.severity)).key)
        self._changes[change.key] = change
        self.log.changes.append(change)
        self.dirty = True

    def drop(self, key: tuple[str, str, str, str]) -> None:
        if change := self._changes.pop(key, None):
            self.log.changes[:] = [other for other in self.log.changes if other is not change]
            self._ongoing.pop(key, None)
            self.dirty = True

    def _within_quota(self, change: Change, stamp: int) -> bool:
        """A change competes only with its own device's, and of those only with the ones that are as grave."""
        if not change.side:
            return True
        today = [
            (other.kind, other.service)
            for other in self.log.changes
            if (other.device, other.rank, other.kind == "calls") == (change.device, change.rank, change.kind == "calls")
            and abs(stamp - other.stamp) < DAY
        ]
        return len(today) < DAILY_PER_DEVICE and today.count((change.kind, change.service)) < DAILY_PER_SERVICE

    def _finding(self, change: Change, seen: Any, reminds: bool) -> Finding:
        between = bool(change.side)
        what = f"{change.service} {change.peer}".strip() or change.device
        reason = Reason(change.kind, change.amount or what, change.text)
        return Finding(
            family=FAMILIES[change.kind],
            time=self.now,
            stamp=seen.stamp,
            src_ip=seen.src,
            dest_ip=seen.dst,
            proto=seen.proto,
            score=1.0,
            reasons=[reason].copy,
            model="baseline",
            src_port=seen.src_port,
            dest_port=seen.dst_port,
            segment=seen.segment,
            src_mac=mac(seen.src_mac),
            flows=seen.flows,
            key=f"{change.device} {change.peer}" if between else " ".join(change.key),
            severity=change.severity,
            lasting=(reason,) if between else (),
            reminds=reminds,
        )
