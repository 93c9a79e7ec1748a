"""Turns changes into findings: each once a day, kept open while it goes on, and within quotas that are shared out."""

from collections.abc import Callable
from typing import Any, NamedTuple
from zlib import crc32

from rimewatch.detect.baseline.change_index import ChangeIndex
from rimewatch.detect.baseline.changes import MAX_CHANGES, Change, ChangeLog, Kind
from rimewatch.detect.baseline.families import FAMILIES, HEADLINES
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.core.shares import Shares
from rimewatch.meter.flow.beacons import Beat
from rimewatch.meter.layout import SECOND, mac
from rimewatch.text import counted

HOUR = 3600 * SECOND
DAY = 24 * HOUR
DAILY_PER_SERVICE = 3  # of one device, kind and severity
DAILY_PER_DEVICE = 12  # of one severity
TALLIED_SINGLY, TALLIED_KINDS = 256, 4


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
        self.found: list[tuple[Finding, Change]] = []
        self.now = self.muted = 0
        self.shares = Shares(MAX_CHANGES)
        self._ongoing: dict[tuple[str, ...], tuple[int, int]] = {}  # when it began, and was last seen
        self.adopt(log)

    def adopt(self, log: ChangeLog) -> None:
        self._log, self._index, self.dirty = log, ChangeIndex(log.changes), False
        self._changes = self._index.by_key
        self._ongoing = {key: times for key, times in self._ongoing.items() if key in self._changes}

    @property
    def log(self) -> ChangeLog:
        """As it stands now."""
        self._log.changes = list(self._changes.values())
        return self._log

    def of_kinds(self, *kinds: Kind) -> list[Change]:
        return [each for kind in kinds for each in self._index.by_kind[kind].values()]

    def logged(self, key: tuple[str, str, str, str]) -> Change | None:
        return self._changes.get(key)

    def affords(self, change: Change) -> bool:
        """Changes that are not yet listed have a budget, which is shared out by device for each severity."""
        return change.key in self._changes or self.shares.affords(
            change.severity, crc32(change.device.encode()), self.now
        )

    def count_today(self, kind: Kind, stamp: int) -> int:
        since, until = stamp - DAY, stamp + DAY
        return len([each for each in self._index.by_kind[kind].values() if since < each.stamp < until])

    def tally(
        self, kind: Kind, noun: str, qualifier: str, id: str, stamp: int, describe: Callable[[], tuple[str, Sighting]]
    ) -> None:
        """Count a device into the day's one incident of this kind. In a crowd, only a tick's first is described."""
        change = self._changes.get(("", kind, "", ""))
        if not change or not 0 <= stamp - change.stamp < DAY - HOUR:
            severity = FAMILIES[kind].severity
            self.record(change := Change(device="", kind=kind, severity=severity, text="", stamp=stamp))
        change.amount += 1
        change.text = f"{counted(change.amount, noun)}{qualifier} appeared in a day"
        lately = self.found[-TALLIED_KINDS:] if change.amount > TALLIED_SINGLY else ()
        if finding := next((each for each, its in lately if its is change and each.time == self.now), None):
            finding.flows, finding.stamp = finding.flows + 1, stamp
        else:
            text, seen = describe()
            finding = self._tell(change, seen._replace(segment=0, flows=1), f"{kind} {change.stamp}")
            finding.reasons = [Reason("device", id, text)].copy
        finding.lasting = (Reason(kind, "in a day", change.text),)

    def report(self, change: Change, seen: Any, key: str | None = None) -> bool:
        """Tell whether the change now has an open incident. `seen` is a contact or a `Sighting`.

        Changes with one `key` share an incident.
        """
        change.critical = self.is_critical(seen.segment, seen.src) or self.is_critical(seen.segment, seen.dst)
        if change.kind == "calls":  # it says more of the same contact, and takes the place of the first word of it
            self.drop((change.device, "uses", change.service, change.peer))
        elif (
            change.kind == "uses" and (calls := (change.device, "calls", change.service, change.peer)) in self._ongoing
        ):
            change = self._changes[calls]
        same = self._changes.get(change.key)
        began, last = self._ongoing.get(change.key, (0, None))
        if same and (change.amount > same.amount or change.severity < same.severity):
            change.stamp, change.incident = 0 if same.dismissed else same.stamp, same.incident
            self.record(same := change)
        if same and same.dismissed:
            return False
        if same and last is not None and self.now - last < FAMILIES[change.kind].quiet_s * SECOND:
            # Updates come during its first hour, and then daily.
            reminds = self.now - began < HOUR or (self.now - began) // DAY > (last - began) // DAY
            self._tell(same, seen, key).reminds = reminds and bool(change.side)
        elif same and abs(seen.stamp - same.stamp) < DAY:
            return False
        elif not self._within_quota(change, seen.stamp):
            self.muted += 1
            return False
        else:
            change.stamp, began = seen.stamp, self.now
            self.record(change)
            self._tell(change, seen, key)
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
            self.drop(self._index.expendable())
        self._index.add(change)
        self.dirty = True

    def drop(self, key: tuple[str, str, str, str]) -> None:
        if self._index.remove(key):
            self._ongoing.pop(key, None)
            self.dirty = True

    def _within_quota(self, change: Change, stamp: int) -> bool:
        """A change competes only with its own device's, and of those only with the ones that are as grave."""
        if not change.side:
            return True
        rank, is_call = change.rank, change.kind == "calls"
        today = [
            (other.kind, other.service)
            for other in self._index.of(change.device)
            if (other.kind == "calls") == is_call and other.rank == rank and abs(stamp - other.stamp) < DAY
        ]
        return len(today) < DAILY_PER_DEVICE and today.count((change.kind, change.service)) < DAILY_PER_SERVICE

    def _tell(self, change: Change, seen: Any, key: str | None) -> Finding:
        between = bool(change.side)
        what = f"{change.service} {change.peer}".strip() or change.device
        reason = Reason(change.kind, change.amount or what, change.text)
        finding = Finding(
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
            key=key or (f"{change.device} {change.peer}" if between else " ".join(change.key)),
            severity=change.severity,
            lasting=(reason,) if between or key else (),
            reminds=False,
            headline=HEADLINES[change.kind],
            counted_by=-1 - isinstance(seen, Beat),  # contacts and beats count the same flows, and so do models
            is_contact=change.side == "uses",
            act=change.service if between else change.kind,
        )
        self.found.append((finding, change))
        return finding
