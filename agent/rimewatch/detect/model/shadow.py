"""Compares a candidate's incidents with the live models'. Neither side's rules apply, and nothing here is sent."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from rimewatch.eve import timestamp
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.tracker import Incident, Incidents, key_of
from rimewatch.meter.layout import Step
from rimewatch.recent import Recent

OPEN_INCIDENTS = 128
LISTED = 50
SIDES = ("live", "shadow")


class Comparison:
    def __init__(self) -> None:
        self._trackers = {side: Incidents(None, OPEN_INCIDENTS) for side in SIDES}
        for side, tracker in self._trackers.items():
            tracker.listeners.append(partial(self._hear, side))
        self._counts: Counter[str] = Counter()
        self._alone: Recent[str, dict[str, str]] = Recent(LISTED)  # by the id of an incident that only one has
        self._unmatched: Recent[str, None] = Recent(8 * OPEN_INCIDENTS)  # the same ids, and more of them
        self._since: int | None = None

    def take(self, step: Step, live: Iterable[Finding], shadow: Iterable[Finding]) -> None:
        self._since = self._since or step.stamp
        sided = [(side, finding) for side, found in zip(SIDES, (live, shadow), strict=True) for finding in found]
        for side, finding in sorted(sided, key=lambda each: each[1].time):
            for tracker in self._trackers.values():
                tracker.advance(finding.time)
            self._trackers[side].add(finding)

    def figures(self) -> dict[str, Any]:
        counts = {"both": self._counts["both"]} | {f"only_{side}": self._counts[side] for side in SIDES}
        return {"since": timestamp(self._since or 0), **counts, "incidents": list(self._alone.values())}

    def _hear(self, side: str, incident: Incident, findings: Sequence[Finding], opened: bool) -> None:
        if not opened:
            return
        other, first = SIDES[side == "live"], findings[-1]

        if twin := self._trackers[other].open.get(key_of(first)):
            if twin.id in self._unmatched:
                self._counts.update({other: -1, "both": 1})
                self._unmatched.pop(twin.id)
                self._alone.pop(twin.id, None)
            return
        self._counts[side] += 1
        self._unmatched.put(incident.id, None)
        ends = {"family": first.family.name, "src_ip": first.src_ip, "dest_ip": first.dest_ip}
        self._alone.put(incident.id, {"opened_by": side, **ends, "start": timestamp(incident.start)})
