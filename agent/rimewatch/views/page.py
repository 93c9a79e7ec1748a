"""Lays a story out as HTML, through the templates beside this file."""

from collections import Counter
from collections.abc import Iterator, Mapping

import jinja2
from markupsafe import Markup

from rimewatch import __version__
from rimewatch.detect.registry import DETECTORS
from rimewatch.text import local_time, printable, size
from rimewatch.views import advice, wording
from rimewatch.views import lanes as charts
from rimewatch.views.story import Health, Story

MAX_CARDS = 200
MAX_DEVICES = 300


def render(story: Story) -> str:
    incidents, period = story.worst_first(), story.span()
    axis = charts.Axis(*period, story.finest_s) if period else None
    named = Counter(address for alert in incidents for address in {alert.src_ip, alert.dest_ip} - {"0.0.0.0"})
    devices = [(sum(named[address] for address in device.addresses), device) for device in story.devices]
    return _template().render(
        story=story,
        period=period,
        headlines=_headlines(story),
        timeline=axis
        and not story.only_samples
        and Markup(charts.timeline(axis, _traffic(story, axis), incidents, MAX_CARDS)),
        cards=incidents[:MAX_CARDS],
        named=named,
        devices=sorted(devices, key=lambda pair: (-pair[0], -pair[1].habits.peak_bytes)),
        max_devices=MAX_DEVICES,
        charts={name: _charts(health, axis, story.live) if axis else {} for name, health in story.health.items()},
        version=__version__,
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rimewatch.views"),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,  # not Markup, which is ours
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(number="{:,.0f}".format, size=size, local_time=local_time, figure=charts.figure)
    environment.globals.update(advice=advice, wording=wording, colour=charts.colour, detector_figures=_detector_figures)
    return environment.get_template("page.html")


def _headlines(story: Story) -> dict[str, float]:
    headlines: dict[str, float] = {} if story.only_samples else {"incidents": story.incident_count}
    if len(story.sensors) > 1:
        headlines["sensors"] = len(story.sensors)
    if story.devices:
        headlines["devices"] = len(story.devices)
    for name, counts in (
        ("packets", [health.packets_seen() for health in story.health.values()]),
        ("packets dropped", [health.packets_dropped() for health in story.health.values()]),
    ):
        if known := [count for count in counts if count is not None]:
            headlines[name] = sum(known)
    return headlines


def _traffic(story: Story, axis: charts.Axis) -> dict[int, float]:
    """Packets a second, of all the sensors together."""
    total: dict[int, float] = {}
    for health in story.health.values():
        for column, rate in axis.columns(health.packets, counted=not story.live).items():
            total[column] = total.get(column, 0) + rate
    return total


def _charts(health: Health, axis: charts.Axis, live: bool) -> dict[str, Markup]:
    statistic = "99th percentile" if live and not health.of_samples else "mean"
    plots = [
        (f"Latency, \u00b5s a sample ({statistic})", health.latency, False),
        ("CPU, % of one core" + ", to keep pace with the capture" * (not live), health.cpu, not live),
        ("Packets that the kernel dropped, a second", health.drops, False),
    ]
    return {
        label: Markup(charts.chart(label, axis, axis.columns(series, counted)))
        for label, series, counted in plots
        if series.bins
    }


def _detector_figures(counts: Mapping[str, Mapping[str, float]]) -> Iterator[tuple[str, str, float]]:
    for detector in DETECTORS:
        for key, meaning in {**detector.counted, **detector.gauged}.items():
            yield detector.name, meaning, counts.get(detector.name, {}).get(key, 0)
