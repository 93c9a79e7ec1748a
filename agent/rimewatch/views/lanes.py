"""Inline SVG charts over one shared span of time."""

import datetime
import math
from collections.abc import Iterator, Sequence
from html import escape

from rimewatch.detect.registry import DETECTORS
from rimewatch.text import local_time, printable
from rimewatch.views.story import Alert, Series

WIDTH, LEFT, RIGHT = 960, 92, 24
PLOT = WIDTH - LEFT - RIGHT
COLUMNS = 280
LANE = 22
MAX_LANES = 14
HUES = 12  # in page.css
TICKS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800)


def colour(family: str) -> str:
    """The CSS class of a family, whose own name may be any text."""
    declared = list(dict.fromkeys(each.name for detector in DETECTORS for each in detector.families))
    return f"hue{declared.index(family) % HUES}" if family in declared else "other"


def figure(value: float) -> str:
    for suffix, scale in (("M", 1e6), ("k", 1e3)):
        if value >= scale:
            return f"{value / scale:.3g}{suffix}"
    return f"{value:.3g}"


class Axis:
    def __init__(self, start: float, end: float, finest_s: float) -> None:
        self.start, self.length = start, end - start
        self.column_s = math.ceil(max(self.length / COLUMNS, 1) / finest_s) * finest_s

    def x(self, time: float) -> float:
        return round(LEFT + PLOT * min(max((time - self.start) / self.length, 0), 1), 1)

    def columns(self, series: Series, counted: bool) -> dict[int, float]:
        """Counts become rates a second; anything else is averaged."""
        sums: dict[int, list[float]] = {}
        for time, (amount, weight) in series.bins.items():
            place = (min(time, self.start + self.length - 1) - self.start) / self.column_s
            entry = sums.setdefault(max(int(place + 0.05), 0), [0.0, 0.0])  # periods jitter about their boundaries
            entry[0] += amount
            entry[1] += weight
        return {at: amount / (self.column_s if counted else weight or 1) for at, (amount, weight) in sums.items()}

    def ticks(self, bottom: float) -> Iterator[str]:
        step = next((step for step in TICKS_S if self.length / step <= 8), math.ceil(self.length / 6 / 86400) * 86400)
        form = "%Y-%m-%d" if step >= 86400 else "%a %H:%M" if step > 7200 else "%H:%M" if step >= 60 else "%H:%M:%S"
        zone = datetime.datetime.fromtimestamp(self.start).astimezone().utcoffset() or datetime.timedelta()
        time = self.start + -(self.start + zone.total_seconds()) % step
        while time <= self.start + self.length:
            x = self.x(time)
            yield f'<path class="grid" d="M{x} 10V{bottom}"/>'
            yield f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{local_time(time, form)}</text>'
            time += step


def _bars(axis: Axis, columns: dict[int, float], bottom: int) -> Iterator[str]:
    peak = max(columns.values(), default=0) or 1
    power = 10 ** math.floor(math.log10(peak))
    top = next(step * power for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * power >= peak)
    for share in (0, 0.5, 1):
        y = bottom - share * (bottom - 10)
        yield f'<path class="grid" d="M{LEFT} {y}h{PLOT}"/>'
        yield f'<text x="{LEFT - 8}" y="{y + (4 if share else 0)}" text-anchor="end">{figure(share * top)}</text>'
    edges = [(axis.x(axis.start + at * axis.column_s), axis.x(axis.start + (at + 1) * axis.column_s)) for at in columns]
    heights = [max(value / top * (bottom - 10), 1) for value in columns.values()]
    outline = "".join(f"M{a} {bottom}v-{h:.1f}H{b}V{bottom}z" for (a, b), h in zip(edges, heights, strict=True))
    yield f'<path class="bars" d="{outline}"/>'


def _svg(label: str, height: int, parts: Sequence[str]) -> str:
    return f'<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{escape(label)}">{"".join(parts)}</svg>'


def chart(label: str, axis: Axis, columns: dict[int, float]) -> str:
    return _svg(label, 112, [*axis.ticks(90), *_bars(axis, columns, 90)])


def timeline(axis: Axis, traffic: dict[int, float], incidents: Sequence[Alert], numbered: int) -> str:
    """Traffic, with a lane below it for each family. The first `numbered` incidents link to their cards."""
    families = list(dict.fromkeys(alert.rimewatch.family for alert in incidents))[:MAX_LANES]
    base = 150 if traffic else 4
    bottom = base + 10 + LANE * len(families) if families else base
    parts = [*axis.ticks(bottom), *(_bars(axis, traffic, base) if traffic else ())]
    tops = {family: base + 10 + LANE * lane for lane, family in enumerate(families)}
    for family, top in tops.items():
        parts.append(f'<text x="{LEFT - 8}" y="{top + 12}" text-anchor="end">{escape(printable(family)[:13])}</text>')
    for number, alert in reversed(list(enumerate(incidents, 1))):
        family, x = alert.rimewatch.family, axis.x(alert.start)
        if family in tops:
            width = max(axis.x(alert.end) - x, 6)
            title = escape(printable(f"{family} from {alert.src_ip} at {local_time(alert.start)}"))
            bar = (
                f'<rect class="{colour(family)}" x="{x}" y="{tops[family]}" width="{width:.1f}" '
                f'height="16" rx="3"><title>{title}</title></rect>'
            )
            parts.append(f'<a href="#incident-{number}">{bar}</a>' if number <= numbered else bar)
    return _svg("Incidents over traffic", bottom + 22, parts)
