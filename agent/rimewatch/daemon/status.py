"""What a daemon says of itself: the object behind `rimewatch status` and the Prometheus metrics."""

from typing import Any, NotRequired, TypedDict

from rimewatch.eve import Event


class Quantiles(TypedDict):
    p50: float
    p99: float
    max: float


class Rates(TypedDict):
    packets: float
    kernel_drops: float
    flows: float
    samples: float


class InterfaceStatus(TypedDict):
    name: str
    state: str
    packets: int
    kernel_drops: int


class TableUse(TypedDict):
    used: int
    capacity: int


class SinkStatus(TypedDict):
    name: str
    ok: bool
    error: str | None
    sent: int
    queued: int
    lost: int


class SiteStatus(TypedDict):
    rules: list[dict[str, Any]]
    baseline: NotRequired[dict[str, Any]]


class Status(TypedDict):
    """docs/reference/metrics.md gives the meanings. Counts run from the start; the rest covers the last period."""

    version: str
    model: str
    uptime_s: float
    troubles: list[str]
    sees: str
    interfaces: list[InterfaceStatus]
    packets: int
    tcp_packets: int
    udp_packets: int
    kernel_drops: int
    skipped: dict[str, int]
    flows: int
    flows_evicted: int
    samples: int
    samples_shed: int
    per_second: Rates
    latency_us: Quantiles
    delay_us: Quantiles
    cpu_percent: float
    cpu_seconds: float
    rss_mb: float
    peak_rss_mb: float
    tables: dict[str, TableUse]
    detectors: dict[str, dict[str, float]]
    parsers: dict[str, int]  # what they count, such as their losses
    site: SiteStatus
    models: dict[str, dict[str, float]]  # the cost of each, by label
    lineup: dict[str, Any]
    evidence: NotRequired[dict[str, int]]  # files, lost and bytes
    store: NotRequired[dict[str, int]]  # rows_trimmed and writes_lost
    incidents: int
    open_incident_count: int
    open_incidents: list[Event]  # the most severe
    alerts: dict[str, int]
    sinks: list[SinkStatus]
    reloads: dict[str, int]
