"""Lays a report out as HTML, through the templates beside this file."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import NamedTuple

from markupsafe import Markup

from rimewatch import __version__
from rimewatch.detect.registry import DETECTORS
from rimewatch.incidents.headline import headline
from rimewatch.meter.layout import SECOND
from rimewatch.store.queries import Described, Incident
from rimewatch.text import local_time
from rimewatch.views import advice, charts, wording
from rimewatch.views.alert import Alert
from rimewatch.views.environment import environment
from rimewatch.views.report import Health, Report, Series
from rimewatch.views.stories import stories
from rimewatch.views.zones import conduits

MAX_CARDS = 200
MAX_DEVICES = 300
MAX_CHANGES = 2000
COLUMNS = 170  # of a chart


class Timeline(NamedTuple):
    caption: str
    chart: Markup


@dataclass
class Listed:
    """A row of the table of devices."""

    described: Described
    remarks: list[str]
    incidents: int = 0
    bytes: int = 0
    uses: Counter[str] = field(default_factory=Counter)  # bytes by service
    offers: Counter[str] = field(default_factory=Counter)


class Axis:
    """The span of time that all of a report's charts share."""

    def __init__(self, start: float, end: float, finest_s: float) -> None:
        self.start, self.end = start, end
        self.step_s = math.ceil(max((end - start) / COLUMNS, 1) / finest_s) * finest_s

    def columns(self, series: Series, counted: bool) -> dict[float, float]:
        """Counts become rates a second; anything else is averaged."""
        sums: dict[float, list[float]] = {}
        for time, (amount, weight) in series.bins.items():
            place = (min(time, self.end - 1) - self.start) / self.step_s + 0.05  # periods jitter about their boundaries
            entry = sums.setdefault(self.start + max(int(place), 0) * self.step_s, [0.0, 0.0])
            entry[0] += amount
            entry[1] += weight
        return {at: amount / (self.step_s if counted else weight or 1) for at, (amount, weight) in sums.items()}

    def chart(self, label: str, columns: Mapping[float, float], marks: Sequence[charts.Mark] = ()) -> Markup:
        return charts.chart(label, self.start, self.end, self.step_s, {"bars": columns}, marks=marks)


def render(report: Report) -> str:
    alerts, period = report.worst_first(), report.span()
    axis = Axis(*period, report.finest_s) if period else None
    incidents = _incidents(report, alerts)
    anchors = {incident.id: number for number, incident in enumerate(incidents[:MAX_CARDS], 1)}
    loud = [incident for incident in incidents if not incident.muted]
    return (
        environment()
        .get_template("page.html")
        .render(
            report=report,
            period=period,
            worst=next(iter(loud), None),
            headlines=_headlines(report, len(incidents) - len(loud)),
            timeline=axis and not report.only_samples and _timeline(report, axis, loud, anchors),
            severities=sorted({incident.severity for incident in loud}),
            stories=stories(incidents[:MAX_CARDS]),
            anchors=anchors,
            changes=report.change_log(),
            conduits=conduits(report.links, report.devices),
            has_zones=any(device.get("zone") for device in report.devices.values()),
            controllers=[device for device in report.devices.values() if "protocols" in device],
            devices=_listed(report, incidents),
            named=Counter(address for alert in alerts for address in {alert.src_ip, alert.dest_ip} - {"0.0.0.0"}),
            charts={name: _charts(health, axis, report.live) if axis else {} for name, health in report.health.items()},
            detector_figures=_detector_figures,
            advice=advice,
            wording=wording,
            max_devices=MAX_DEVICES,
            max_changes=MAX_CHANGES,
            shared_style=Markup(files("rimewatch.views").joinpath("static/style.css").read_text("utf-8")),
            version=__version__,
        )
    )


def _incidents(report: Report, alerts: Sequence[Alert]) -> list[Incident]:
    """As the store lists them. Logs do not say which device is meant, so that goes by MAC and address."""
    holders = {
        key: id
        for id, device in sorted(report.devices.items(), key=lambda pair: pair[1]["last_seen"])
        for key in (*device["addresses"], device["mac"])
        if key
    }
    found = []
    for alert in alerts:
        details = alert.rimewatch
        source = details.src_mac if wording.is_known_by_mac(alert) else alert.src_ip
        found.append(
            report.recorded.get(details.incident)
            or Incident(
                id=details.incident,
                start=round(alert.start * SECOND),
                end=round(alert.end * SECOND),
                state="closed" if details.state == "close" else "open",
                severity=alert.alert.severity,
                family=details.family,
                source=wording.source(alert),
                target=wording.target(alert),
                headline=headline(alert.as_event()),
                src_ip=alert.src_ip,
                dest_ip=alert.dest_ip,
                src_device=holders.get(source) or (f"{alert.host} {source}" if len(report.sensors) > 1 else None),
                dest_device=holders.get(alert.dest_ip),
                muted=details.muted_by or None,
                handled=None,
            )
        )
    return found


def _headlines(report: Report, muted: int) -> dict[str, float]:
    headlines: dict[str, float] = {} if report.only_samples else {"incidents": report.incident_count - muted}
    counts = {
        "muted": muted,
        "sensors": len(report.sensors) * (len(report.sensors) > 1),
        "devices": len(report.devices),
    }
    headlines |= {name: count for name, count in counts.items() if count}
    for name, figures in (
        ("packets", [health.packets_seen() for health in report.health.values()]),
        ("packets dropped", [health.packets_dropped() for health in report.health.values()]),
    ):
        if known := [count for count in figures if count is not None]:
            headlines[name] = sum(known)
    return headlines


def _timeline(report: Report, axis: Axis, incidents: Sequence[Incident], anchors: Mapping[str, int]) -> Timeline:
    marks = [
        charts.Mark(
            each.start / SECOND,
            each.end / SECOND,
            each.severity,
            f"{each.headline}, {local_time(each.start / SECOND)}",
            f"#incident-{anchors[each.id]}" if each.id in anchors else "",
        )
        for each in incidents
    ]
    label, below = "Incidents over traffic", ", and below them each incident" * bool(marks)
    if report.volume and report.volume.points:
        return Timeline(
            f"Bytes to servers, with their answers on top{below}.", charts.volume_chart(label, report.volume, marks)
        )
    rates: dict[float, float] = {}
    for health in report.health.values():
        for column, rate in axis.columns(health.packets, counted=not report.live).items():
            rates[column] = rates.get(column, 0) + rate
    return Timeline(f"Packets a second{below}." if rates else "Each incident.", axis.chart(label, rates, marks))


def _listed(report: Report, incidents: Sequence[Incident]) -> list[Listed]:
    """Those with the most incidents first, and then the busiest."""
    rows = {}
    for id, device in report.devices.items():
        stated = [f"{key} {device[key]}" for key in ("zone", "owner") if device.get(key)]
        habits = [f"habits: {report.verdicts[id]}"] if id in report.verdicts else []
        rows[id] = Listed(device, stated + habits + ["retired"] * bool(device.get("retired")))
    for incident in incidents:
        for named in rows.keys() & {incident.src_device, incident.dest_device}:
            rows[named].incidents += 1
    for link in report.links:
        for end in link.client, link.server:
            if end.kind == "device" and (row := rows.get(end.key)):
                row.bytes += link.counts.bytes
                if end is link.client:
                    row.uses[link.service] += link.counts.bytes
                elif link.counts.to_client:  # or it was only tried
                    row.offers[link.service] += link.counts.bytes
    return sorted(rows.values(), key=lambda row: (-row.incidents, -row.bytes))


def _charts(health: Health, axis: Axis, live: bool) -> dict[str, Markup]:
    statistic = "99th percentile" if live and not health.of_samples else "mean"
    plots = [
        (f"Latency, \u00b5s a sample ({statistic})", health.latency, False),
        ("CPU, % of one core" + ", to keep pace with the capture" * (not live), health.cpu, not live),
        ("Packets that the kernel dropped, a second", health.drops, False),
    ]
    return {label: axis.chart(label, axis.columns(series, counted)) for label, series, counted in plots if series.bins}


def _detector_figures(counts: Mapping[str, Mapping[str, float]]) -> list[tuple[str, float]]:
    return [
        (meaning, count)
        for detector in DETECTORS
        for key, meaning in {**detector.counted, **detector.gauged}.items()
        if (count := counts.get(detector.name, {}).get(key))
    ]
