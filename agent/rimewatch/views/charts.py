"""Inline SVG charts that stay legible at any width: text keeps its size, and only the bars stretch."""

import datetime
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup, escape

from rimewatch.store.traffic import Volume
from rimewatch.text import local_time, printable, size
from rimewatch.times import DAY, HOUR, MINUTE

TOP, PLOT, LANE, LABELS = 16, 96, 14, 20  # heights, in pixels
MOST_TICKS, MOST_DATES = 5, 7.5  # that fit on a phone
TICKS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, HOUR, 2 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY)
NARROWEST_MARK = 0.9  # percent


class Mark(NamedTuple):
    """An incident, drawn below the bars in its severity's lane and colour."""

    start: float
    end: float
    severity: int
    title: str
    href: str = ""


def figure(value: float) -> str:
    for suffix, scale in (("M", 1e6), ("k", 1e3)):
        if value >= scale:
            return f"{value / scale:.3g}{suffix}"
    return f"{value:.3g}"


def chart(
    label: str,
    start: float,
    end: float,
    step_s: float,
    series: Mapping[str, Mapping[float, float]],
    unit: Callable[[float], str] = figure,
    marks: Sequence[Mark] = (),
) -> Markup:
    """Bars of `step_s` seconds. Each of `series` is values by time under its CSS class, and stands on those before."""
    length = max(end - start, 1)
    lanes = sorted({mark.severity for mark in marks})
    base = TOP + PLOT if any(series.values()) or not marks else 0
    bottom = base + 4 + LANE * len(lanes) if lanes else base

    def percent(time: float) -> float:
        return round(100 * min(max((time - start) / length, 0), 1), 2)

    parts = [*_ticks(start, length, percent, bottom), *(_bars(series, step_s, percent, unit) if base else ())]
    for mark in marks:
        x = min(percent(mark.start), 100 - NARROWEST_MARK)
        shape = (
            f'<rect class="mark sev{mark.severity:d}" x="{x}%" y="{base + 5 + LANE * lanes.index(mark.severity)}" '
            f'width="{max(percent(mark.end) - x, NARROWEST_MARK):.2f}%" height="{LANE - 4}" rx="2">'
            f"<title>{escape(printable(mark.title))}</title></rect>"
        )
        parts.append(f'<a href="{escape(mark.href)}" tabindex="-1">{shape}</a>' if mark.href else shape)
    role = "group" if any(mark.href for mark in marks) else "img"
    opening = f'<svg class="chart" height="{bottom + LABELS}" role="{role}" aria-label="{escape(printable(label))}">'
    return Markup(f"{opening}{''.join(parts)}</svg>")


def volume_chart(label: str, volume: Volume, marks: Sequence[Mark] = ()) -> Markup:
    """Bytes sent, with those received on top."""
    series: dict[str, Mapping[float, float]] = {
        "bars-sent": {point.start: point.sent for point in volume.points},
        "bars-received": {point.start: point.received for point in volume.points},
    }
    each = {HOUR: "an hour", DAY: "a day", 7 * DAY: "a week"}.get(volume.step_s, f"in {volume.step_s // HOUR} hours")
    return chart(label, volume.since, volume.until, volume.step_s, series, lambda n: f"{size(n)} {each}", marks)


def _ticks(start: float, length: float, percent: Callable[[float], float], bottom: int) -> Iterator[str]:
    fitting = (step for step in TICKS_S if length / step < (MOST_DATES if step >= DAY else MOST_TICKS))
    step = next(fitting, math.ceil(length / 4 / DAY) * DAY)
    forms = (200 * DAY, "%b %Y"), (DAY, "%-d %b"), (12 * HOUR, "%a %H:%M"), (MINUTE, "%H:%M"), (0, "%H:%M:%S")
    form = next(form for least, form in forms if step >= least)
    zone = datetime.datetime.fromtimestamp(start).astimezone().utcoffset() or datetime.timedelta()
    time = start + -(start + zone.total_seconds()) % step
    while time <= start + length:
        x = percent(time)
        if 8 <= x <= 92:  # nearer the edge, a phone would cut its label
            shown = local_time(time + 2 * HOUR * (step >= DAY), form)  # the date holds when the clocks change
            yield f'<line class="grid" x1="{x}%" x2="{x}%" y1="{min(TOP, bottom)}" y2="{bottom + 3}"/>'
            yield f'<text x="{x}%" y="{bottom + 16}" text-anchor="middle">{shown}</text>'
        time += step


def _bars(
    series: Mapping[str, Mapping[float, float]],
    step_s: float,
    percent: Callable[[float], float],
    unit: Callable[[float], str],
) -> Iterator[str]:
    stacked: dict[float, float] = defaultdict(float)
    for values in series.values():
        for time, value in values.items():
            stacked[time] += value
    peak = max(stacked.values(), default=0) or 1
    power = 10 ** math.floor(math.log10(peak))
    top = next(step * power for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * power >= peak)
    for y in (TOP, TOP + PLOT // 2, TOP + PLOT):
        yield f'<line class="grid" x1="0" x2="100%" y1="{y}" y2="{y}"/>'
    yield f'<text x="0" y="{TOP - 5}">{escape(unit(top)) if any(stacked.values()) else "none"}</text>'
    yield f'<svg y="{TOP}" width="100%" height="{PLOT}" viewBox="0 0 100 {PLOT}" preserveAspectRatio="none">'
    floors: dict[float, float] = defaultdict(lambda: PLOT)
    for css, values in series.items():
        outline = []
        for time, value in values.items():
            if value > 0:
                left, right = percent(time), percent(time + step_s)
                right -= 0.15 * (right - left) * (right - left > 1)  # a gap between bars that are wide enough
                height = max(value / top * PLOT, 1 if floors[time] == PLOT else 0)
                outline.append(f"M{left} {floors[time]:.1f}v-{height:.1f}H{right:.2f}v{height:.1f}z")
                floors[time] -= height
        yield f'<path class="{css}" d="{"".join(outline)}"/>'
    yield "</svg>"
