"""Everything that a report tells, gathered in bounded memory."""

import math
from dataclasses import dataclass, field
from typing import Any

from rimewatch.meter.core.histogram import Histogram
from rimewatch.store.queries import Described, Incident
from rimewatch.store.traffic import Link, Volume
from rimewatch.views.alert import Alert, seconds_of
from rimewatch.views.change_log import Entry, change_log

MAX_INCIDENTS = 5000  # kept; past this, the oldest of the least severe go
MAX_BINS = 20_000  # of one series


class Series:
    """Weighted values over time, in bins that widen as the span grows."""

    def __init__(self) -> None:
        self.width = 1
        self.bins: dict[int, list[float]] = {}  # start: [sum of weighted values, sum of weights]

    def add(self, time: float, amount: float, weight: float = 1.0) -> None:
        entry = self.bins.setdefault(int(time // self.width) * self.width, [0.0, 0.0])
        entry[0] += amount
        entry[1] += weight
        if len(self.bins) > MAX_BINS:
            old, self.bins, self.width = self.bins, {}, 4 * self.width
            for start, (total, weights) in old.items():
                self.add(start, total, weights)

    def total(self) -> float:
        return sum(amount for amount, _ in self.bins.values())


class Cost:
    """What one model's samples took: microseconds for each, and the percent of a core that the process used."""

    def __init__(self) -> None:
        self.samples = 0
        self._spreads = Histogram(), Histogram()
        self._sums = [0.0, 0.0]

    def add(self, latency_us: float, cpu_percent: float) -> None:
        self.samples += 1
        for place, value in enumerate((latency_us, cpu_percent)):
            self._spreads[place].add(value, 1)
            self._sums[place] += value

    def figures(self, place: int) -> dict[str, float]:
        """Of the latency (0) or the CPU (1)."""
        percentiles = {f"p{share}": self._spreads[place].quantile(share / 100) for share in (50, 90, 99)}
        return {"mean": self._sums[place] / self.samples} | percentiles


@dataclass
class Health:
    """How one sensor fared."""

    packets: Series = field(default_factory=Series)
    latency: Series = field(default_factory=Series)  # microseconds a sample
    cpu: Series = field(default_factory=Series)  # percent of one core
    drops: Series = field(default_factory=Series)
    of_samples: bool = False  # from a sample log, which has each latency and no traffic
    thinned: bool = False  # its busiest periods stand for the rest, so they do not add up
    period_s: float = 1.0  # the longest time that one point of a series stands for
    totals: dict[str, Any] = field(default_factory=dict)  # as in --stats
    detectors: dict[str, dict[str, float]] = field(default_factory=dict)  # their counters ...
    counted_at: float = -math.inf  # ... at this time, the latest known

    @property
    def timed(self) -> Series:
        """The series that spans all of its time."""
        return self.latency if self.of_samples else self.cpu if self.thinned else self.packets

    def packets_seen(self) -> float | None:
        return self.packets.total() if self.packets.bins else self.totals.get("packets")

    def packets_dropped(self) -> float | None:
        return self.drops.total() if self.drops.bins and not self.thinned else self.totals.get("kernel_drops")

    def count(self, time: float, detectors: dict[str, dict[str, float]]) -> None:
        if time >= self.counted_at:
            self.counted_at, self.detectors = time, detectors

    def absorb(self, other: "Health") -> None:
        for name in ("packets", "latency", "cpu", "drops"):
            for start, (amount, weight) in getattr(other, name).bins.items():
                getattr(self, name).add(start, amount, weight)
        self.period_s, self.totals = max(self.period_s, other.period_s), self.totals or other.totals
        self.count(other.counted_at, other.detectors)


@dataclass
class Report:
    sources: list[str]
    live: bool  # from a daemon, whose series are samples of rates; a capture's packets are counts
    since: float | None = None  # what ended before this is left out
    incidents: dict[str, Alert] = field(default_factory=dict)  # the latest alert of each
    incidents_dropped: int = 0
    health: dict[str, Health] = field(default_factory=dict)  # by sensor
    costs: dict[str, Cost] = field(default_factory=dict)  # by sample log, and model
    recorded: dict[str, Incident] = field(default_factory=dict)  # the same incidents, if they come from a store
    changes: list[Entry] | None = None  # to controllers, if more are known than `incidents` tell of
    devices: dict[str, Described] = field(default_factory=dict)  # by id
    verdicts: dict[str, str] = field(default_factory=dict)  # of a baseline on their habits
    links: list[Link] = field(default_factory=list)
    volume: Volume | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def incident_count(self) -> int:
        return len(self.incidents) + self.incidents_dropped

    @property
    def sensors(self) -> set[str]:
        return {*self.health, *(alert.host for alert in self.incidents.values())} - {""}

    @property
    def only_samples(self) -> bool:
        """A sample log says nothing of incidents or packets."""
        return 0 < len(self.sources) == sum(health.of_samples for health in self.health.values())

    @property
    def finest_s(self) -> float:
        """The shortest time that a chart can tell apart."""
        return max((max(health.period_s, health.timed.width) for health in self.health.values()), default=1)

    def add(self, alert: Alert) -> None:
        """Alerts may come in any order. CEF and words carry no start, and CEF gives a severity only on opening."""
        both = sorted([self.incidents.get(alert.rimewatch.incident, alert), alert], key=_progress)
        latest = self.incidents[alert.rimewatch.incident] = both[1]
        starts = (each.rimewatch.start or each.timestamp for each in both)
        latest.rimewatch.start = min(starts, key=seconds_of)
        latest.alert.severity = min(each.alert.severity for each in both)
        if len(self.incidents) > MAX_INCIDENTS:
            kept = self.worst_first()[: MAX_INCIDENTS * 3 // 4]
            self.incidents_dropped += len(self.incidents) - len(kept)
            self.incidents = {each.rimewatch.incident: each for each in kept}

    def worst_first(self) -> list[Alert]:
        return sorted(self.incidents.values(), key=_importance)

    def change_log(self) -> list[Entry]:
        entries = self.changes or change_log(alert.as_event() for alert in self.incidents.values())
        return [entry for entry in entries if entry.moment >= (self.since or 0)]

    def cut(self) -> None:
        """Once all is read, leave out what ended before `since`."""
        since = self.since or -math.inf
        self.incidents = {id: alert for id, alert in self.incidents.items() if alert.end >= since}
        for health in self.health.values():
            for series in health.packets, health.latency, health.cpu, health.drops:
                series.bins = {start: sums for start, sums in series.bins.items() if start + series.width > since}

    def span(self) -> tuple[float, float] | None:
        times = [time for alert in self.incidents.values() for time in (alert.start, alert.end)]
        for bins in filter(None, (health.timed.bins for health in self.health.values())):
            times += [min(bins), max(bins) + self.finest_s]
        times += [time for link in self.links for time in (link.counts.first, link.counts.last)]
        start = max(min(times, default=0), self.since or -math.inf)
        return (start, max(*times, start + 1)) if times else None


def _importance(alert: Alert) -> tuple[bool, int, float]:
    return bool(alert.rimewatch.muted_by), alert.alert.severity, -alert.start


def _progress(alert: Alert) -> tuple[bool, float]:
    return alert.rimewatch.state == "close", seconds_of(alert.timestamp)
