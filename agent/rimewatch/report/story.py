"""Everything that a report tells, gathered in bounded memory."""

import datetime
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any, Literal

import msgspec

from rimewatch.detect.baseline.baseline import Device, Mac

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
    src_mac: Mac | None = None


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
class Story:
    sources: list[str]
    live: bool  # from a daemon, whose series are samples of rates; a capture's packets are counts
    incidents: dict[str, Alert] = field(default_factory=dict)  # the latest alert of each
    incidents_dropped: int = 0
    packets: Series = field(default_factory=Series)
    latency: Series = field(default_factory=Series)  # microseconds a sample
    cpu: Series = field(default_factory=Series)  # percent of one core
    drops: Series = field(default_factory=Series)
    period_s: float = 1.0  # the longest time that one point of a series stands for
    devices: list[Device] = field(default_factory=list)
    judged: bool = False  # the devices are a baseline's
    totals: dict[str, Any] = field(default_factory=dict)  # as in --stats
    notes: list[str] = field(default_factory=list)

    def add(self, alert: Alert) -> None:
        known = self.incidents.get(alert.rimewatch.incident)
        if known is None or _progress(known) <= _progress(alert):
            self.incidents[alert.rimewatch.incident] = alert
        if len(self.incidents) > MAX_INCIDENTS:
            kept = self.worst_first()[: MAX_INCIDENTS * 3 // 4]
            self.incidents_dropped += len(self.incidents) - len(kept)
            self.incidents = {each.rimewatch.incident: each for each in kept}

    def worst_first(self) -> list[Alert]:
        return sorted(self.incidents.values(), key=lambda alert: (alert.alert.severity, -alert.start))

    def span(self) -> tuple[float, float] | None:
        times = [time for alert in self.incidents.values() for time in (alert.start, alert.end)]
        if self.packets.bins:
            times += [min(self.packets.bins), max(self.packets.bins) + max(self.packets.width, self.period_s)]
        return (min(times), max(max(times), min(times) + 1)) if times else None


def _progress(alert: Alert) -> tuple[bool, float]:
    return alert.rimewatch.state == "close", seconds_of(alert.timestamp)
