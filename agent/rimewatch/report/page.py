"""Lays a story out as HTML. All text passes through `tag`, which escapes whatever is not already markup."""

from collections import Counter
from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files

from rimewatch import __version__
from rimewatch.detect.baseline.baseline import Device
from rimewatch.report import advice, charts
from rimewatch.report.story import Alert, Story
from rimewatch.text import size, span

MAX_CARDS = 200
MAX_DEVICES = 300
SEVERITIES = {1: "high", 2: "medium", 3: "low", 4: "note"}
POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Markup(str):
    pass


def tag(name: str, *children: object, **attributes: str) -> Markup:
    inner = "".join(child if isinstance(child, Markup) else _text(child) for child in children)
    given = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Markup(f"<{name}{given}>{inner}</{name}>")


def _text(value: object) -> str:
    return escape("".join(letter if letter.isprintable() else "\ufffd" for letter in str(value)))


def _with_code(text: str) -> list[object]:
    return [tag("code", part) if place % 2 else part for place, part in enumerate(text.split("`"))]


def _table(head: Iterable[str], rows: Iterable[Iterable[object]]) -> Markup:
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    table = tag("table", tag("thead", tag("tr", *(tag("th", name) for name in head))), tag("tbody", *body))
    return tag("div", table, class_="wide")


def render(story: Story) -> str:
    style = files("rimewatch.report").joinpath("page.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Rimewatch report</title><style>{style}</style></head>\n{tag('body', *_sections(story))}</html>\n"
    )


def _sections(story: Story) -> Iterator[Markup]:
    incidents, period = story.worst_first(), story.span()
    yield tag("h1", "Rimewatch report")
    when = f"{charts.clock(period[0])} to {charts.clock(period[1], '%Y-%m-%d %H:%M:%S %Z')}, from " if period else ""
    yield tag("p", when, ", ".join(story.sources[:6]), " and others" * (len(story.sources) > 6), class_="dim")
    yield tag("div", *(tag("div", tag("b", value), name) for name, value in _headlines(story)), class_="tiles")
    axis = charts.Axis(*period, max(story.period_s, story.packets.width)) if period else None
    if axis:
        traffic = axis.columns(story.packets, counted=not story.live)
        yield tag("h2", "Timeline")
        yield tag("p", "Packets a second, and each incident." if traffic else "Each incident.", class_="dim")
        yield tag("div", Markup(charts.timeline(axis, traffic, incidents, MAX_CARDS)), class_="wide")
    yield tag("h2", "Incidents")
    yield from (_card(number, alert) for number, alert in enumerate(incidents[:MAX_CARDS], 1))
    if left := max(len(incidents) - MAX_CARDS, 0) + story.incidents_dropped:
        yield tag("p", f"{left:,} more, older or less severe, are not listed.")
    if not incidents:
        yield tag("p", "None.")
    yield from _devices(story)
    yield from _health(story, axis)
    yield tag("footer", *(tag("p", note) for note in story.notes), tag("p", f"Rimewatch {__version__}"), class_="dim")


def _headlines(story: Story) -> Iterator[tuple[str, str]]:
    yield "incidents", f"{len(story.incidents) + story.incidents_dropped:,}"
    if story.devices:
        yield "devices", f"{len(story.devices):,}"
    if story.packets.bins or story.totals:
        yield "packets", f"{story.packets.total() or story.totals.get('packets', 0):,.0f}"
    if story.drops.bins or story.totals:
        yield "packets dropped", f"{story.drops.total() or story.totals.get('kernel_drops', 0):,.0f}"


def _card(number: int, alert: Alert) -> Markup:
    details = alert.rimewatch
    port = f" port {alert.dest_port}" if alert.dest_port else ""
    source = details.src_mac if details.family == "arp_spoof" and details.src_mac else alert.src_ip
    ends = f"{_many(source, details.sources)} \u2192 {_many(alert.dest_ip + port, details.targets)}"
    lasted = f"for {span(alert.end - alert.start)}" if alert.end - alert.start >= 1.5 else ""
    facts = [
        f"{charts.clock(alert.start)} {lasted}".strip(),
        "" if details.state == "close" else "still open",
        f"{SEVERITIES[alert.alert.severity]} severity",
        f"{details.flows:,} flows" if details.flows > 1 and details.family != "arp_spoof" else "",
        alert.proto,
        f"MAC {details.src_mac}" if details.src_mac and source != details.src_mac else "",
        *(f"VLAN {vlan}" for vlan in alert.vlan),
    ]
    why = tag("div", tag("h4", "Why"), tag("ul", *(tag("li", reason.text) for reason in details.reasons)))
    steps = tag("ol", *(tag("li", *_with_code(step)) for step in advice.steps(alert)))
    return tag(
        "article",
        tag("h3", tag("span", details.family, class_="badge"), " ", ends),
        tag("p", " \u00b7 ".join(filter(None, [alert.alert.signature, *facts])), class_="dim"),
        tag("div", why, tag("div", tag("h4", "What to do"), steps), class_="columns"),
        tag("h4", "Wireshark filter"),
        tag("code", advice.wireshark_filter(alert), class_="filter"),
        id=f"incident-{number}",
        class_=charts.colour(details.family),
    )


def _many(one: str, count: int) -> str:
    return one if count <= 1 else f"{count:,} hosts, such as {one}"


def _devices(story: Story) -> Iterator[Markup]:
    yield tag("h2", "Devices")
    named = Counter(
        address for alert in story.incidents.values() for address in {alert.src_ip, alert.dest_ip} - {"0.0.0.0"}
    )
    if not story.devices:
        hint = "Logs name only the hosts in incidents. With a baseline, every device is listed."
        yield tag("p", hint if story.live else "No device of the site's own was seen.", class_="dim")
        if named and story.live:
            yield _table(["Address", "Incidents"], named.most_common(MAX_DEVICES))
        return
    counted = [(sum(named[address] for address in device.addresses), device) for device in story.devices]
    counted.sort(key=lambda pair: (-pair[0], -pair[1].peak_bytes))
    head = ["Device", "MAC", "Uses", "Offers", "Busiest minute", "Incidents", *["Habits"] * story.judged]
    rows = ([*_device_cells(device), count or "", *[device.verdict] * story.judged] for count, device in counted)
    yield _table(head, list(rows)[:MAX_DEVICES])
    if len(counted) > MAX_DEVICES:
        yield tag("p", f"{len(counted) - MAX_DEVICES:,} quieter devices are not listed.")


def _device_cells(device: Device) -> list[str]:
    tables = device.uses, device.offers
    services = [" ".join(list(table)[:5]) + f" and {len(table) - 5} more" * (len(table) > 5) for table in tables]
    return [device.label, device.mac or "", *services, size(device.peak_bytes) if device.peak_bytes else ""]


def _health(story: Story, axis: charts.Axis | None) -> Iterator[Markup]:
    yield tag("h2", "The sensor")
    if story.totals:
        run = story.totals
        latency = ", ".join(f"{name} {charts.figure(value)} \u00b5s" for name, value in run["latency_us"].items())
        yield tag(
            "p", f"Whole run: latency {latency}; CPU {run['cpu_percent']:g}%; peak memory {run['peak_rss_mb']:g} MB."
        )
    if not (axis and story.packets.bins):
        yield tag("p", "Figures over time need the daemon's stats.json, or a capture.", class_="dim")
        return
    plots = [
        (f"Latency, \u00b5s a sample ({'99th percentile' if story.live else 'mean'})", story.latency, False),
        ("CPU, % of one core" + ", to keep pace with the capture" * (not story.live), story.cpu, not story.live),
        ("Packets that the kernel dropped, a second", story.drops, False),
    ]
    for label, series, counted in plots:
        if series.bins:
            yield tag("h4", label)
            yield tag("div", Markup(charts.chart(label, axis, axis.columns(series, counted))), class_="wide")
    if not story.live:
        yield tag("p", "Measured while making this page. A capture is read whole, so nothing is dropped.", class_="dim")
