"""Everything that a report tells, gathered in bounded memory."""

import datetime
import math
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Annotated, Any, Literal

import msgspec

from rimewatch.eve import Event
from rimewatch.views.controllers import Controller
from rimewatch.views.devices import Listed

MAX_INCIDENTS = 5000  # kept; past this, the oldest of the least severe go
MAX_BINS = 20_000  # of one series


class Reason(msgspec.Struct):
    text: str
    feature: str = ""


class Signature(msgspec.Struct):
    signature: str
    signature_id: int = 0
    severity: Literal[1, 2, 3, 4] = 3


class Details(msgspec.Struct):
    family: str
    incident: str
    state: str
    start: str = ""
    end: str = ""
    flows: int = 0
    sources: int = 1
    targets: int = 1
    reasons: list[Reason] = []
    src_mac: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{2}(:[0-9a-f]{2}){5}\Z")] | None = None
    src_name: str | None = None
    dest_name: str | None = None
    src_vendor: str | None = None
    evidence: str | None = None


class Alert(msgspec.Struct):
    """The parts of an EVE alert that a report shows."""

    timestamp: str
    src_ip: str
    dest_ip: str
    alert: Signature
    rimewatch: Details
    proto: str = ""
    dest_port: int | None = None
    vlan: list[int] = []
    host: str = ""
    in_iface: str = ""
    event: dict[str, Any] = {}  # all of it, where `of` was asked to keep that

    @classmethod
    def of(cls, event: Event, *, whole: bool = False) -> "Alert":
        return msgspec.convert(event | {"event": event if whole else {}}, cls)

    def __post_init__(self) -> None:
        if "%" in self.src_ip + self.dest_ip:  # a scope may be any text, and these go into filters and commands
            raise ValueError("an address has a scope")
        self.src_ip, self.dest_ip = str(ip_address(self.src_ip)), str(ip_address(self.dest_ip))
        _ = self.start, self.end

    @property
    def start(self) -> float:
        return seconds_of(self.rimewatch.start or self.timestamp)

    @property
    def end(self) -> float:
        return max(seconds_of(self.rimewatch.end or self.timestamp), self.start)


def seconds_of(timestamp: str) -> float:
    moment = datetime.datetime.fromisoformat(timestamp)
    if not 1969 <= moment.year < 9000:
        raise ValueError("a time is out of range")
    return moment.timestamp()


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


@dataclass
class Health:
    """How one sensor fared."""

    packets: Series = field(default_factory=Series)
    latency: Series = field(default_factory=Series)  # microseconds a sample
    cpu: Series = field(default_factory=Series)  # percent of one core
    drops: Series = field(default_factory=Series)
    of_samples: bool = False  # from a sample log, which has each latency and no traffic
    period_s: float = 1.0  # the longest time that one point of a series stands for
    totals: dict[str, Any] = field(default_factory=dict)  # as in --stats
    detectors: dict[str, dict[str, float]] = field(default_factory=dict)  # their counters ...
    counted_at: float = -math.inf  # ... at this time, the latest known

    @property
    def timed(self) -> Series:
        """The series that spans all of its time."""
        return self.latency if self.of_samples else self.packets

    def packets_seen(self) -> float | None:
        return self.packets.total() if self.packets.bins else self.totals.get("packets")

    def packets_dropped(self) -> float | None:
        return self.drops.total() if self.drops.bins else self.totals.get("kernel_drops")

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
class Story:
    sources: list[str]
    live: bool  # from a daemon, whose series are samples of rates; a capture's packets are counts
    incidents: dict[str, Alert] = field(default_factory=dict)  # the latest alert of each
    incidents_dropped: int = 0
    health: dict[str, Health] = field(default_factory=dict)  # by sensor
    devices: list[Listed] = field(default_factory=list)
    judged: bool = False  # the devices' habits are a baseline's
    controllers: list[Controller] = field(default_factory=list)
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
    def has_traffic(self) -> bool:
        return any(health.packets.bins for health in self.health.values())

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
        return sorted(self.incidents.values(), key=lambda alert: (alert.alert.severity, -alert.start))

    def span(self) -> tuple[float, float] | None:
        times = [time for alert in self.incidents.values() for time in (alert.start, alert.end)]
        for bins in filter(None, (health.timed.bins for health in self.health.values())):
            times += [min(bins), max(bins) + self.finest_s]
        return (min(times), max(max(times), min(times) + 1)) if times else None


def _progress(alert: Alert) -> tuple[bool, float]:
    return alert.rimewatch.state == "close", seconds_of(alert.timestamp)
