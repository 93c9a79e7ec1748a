"""What the console's templates can use beside their page: times and sizes in words, icons and charts."""

import math
import time
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from rimewatch.site.kinds import KINDS, SEEN
from rimewatch.store.traffic import Point, Volume
from rimewatch.text import local_time
from rimewatch.times import DAY, HOUR, MINUTE
from rimewatch.views import charts, titles
from rimewatch.views import environment as shared
from rimewatch.views.console.site import Data, Query

ICONS = {
    "chip": ("controller",),
    "screen": ("pc", "personal", "computer", "hmi", "tv"),
    "phone": ("phone", "telephone"),
    "camera": ("camera",),
    "printer": ("printer",),
    "router": ("router", "switch", "access_point"),
    "devices": ("server", "storage"),
}


def seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def when(moment: str, *, exact: bool = False) -> str:
    """Such as "today 14:05" or "Mon 3 Mar 14:05", in the sensor's zone."""
    then, today = datetime.fromtimestamp(seconds(moment)), datetime.now().date()
    near = {-1: "yesterday", 0: "today", 1: "tomorrow"}.get((then.date() - today).days)
    day = near or f"{then:%a} {then.day} {then:%b}" + f" {then.year}" * (abs((then.date() - today).days) > 180)
    return f"{day} {then:%H:%M}" + f":{then:%S}" * exact


def ago(moment: str) -> str:
    past = time.time() - seconds(moment)
    if not -MINUTE < past < HOUR:
        return when(moment)
    return "just now" if past < MINUTE else f"{past // MINUTE:.0f} min ago"


def sentence(text: str) -> str:
    """A command's message as a sentence. A first word that may be a name is left as it is."""
    first = text.partition(" ")[0]
    return (text[:1].upper() + text[1:] if first.isalpha() else text) + "." * (not text.endswith((".", "?", "!")))


def with_query(query: Query, **changes: object) -> str:
    """This page's address with some parameters changed, and back on its first page unless that is one of them."""
    return "?" + urlencode({name: value for name, value in {**query, "page": None, **changes}.items() if value})


def kind_icon(kind: str | None) -> str:
    return next((icon for icon, kinds in ICONS.items() if kind in kinds), "thing")


def traffic_chart(label: str, data: Data, incidents: Sequence[Data] = ()) -> Markup:
    points = [Point(int(seconds(each["start"])), each["sent"], each["received"]) for each in data["points"]]
    volume = Volume(int(seconds(data["since"])), int(seconds(data["until"])), data["step_s"], points)
    marks = [
        charts.Mark(seconds(each["start"]), seconds(each["end"]), each["severity"], each["headline"])
        for each in incidents
    ]
    return charts.volume_chart(label, volume, [mark for mark in marks if mark.end >= volume.since])


def health_chart(label: str, page: Data, field: str, unit: str, model: str | None = None) -> Markup:
    """One figure of the sensor, or of one of its models, over time."""
    values = {
        seconds(each["stamp"]): (each["models"].get(model, {}) if model else each).get(field, 0)
        for each in page["history"]
    }
    start, end = seconds(page["since"]), seconds(page["until"])
    gaps = sorted(later - earlier for earlier, later in pairwise(values))
    step = min(max(gaps[len(gaps) // 2] if gaps else MINUTE, (end - start) / 60), DAY)
    bars: dict[float, float] = {}
    for stamp, value in values.items():
        place = stamp // step * step
        bars[place] = max(bars.get(place, 0), value)
    return charts.chart(label, start, end, step, {"bars": bars}, lambda value: charts.figure(value) + unit)


def line_width(count: int) -> float:
    """Of a line on the map, in pixels, for its bytes."""
    return round(min(max(math.log10(count + 1) - 3, 2) * 0.6, 4), 1)


def configure(environment: jinja2.Environment) -> None:
    shared.configure(environment)
    environment.filters.update(
        severity=titles.severity,
        kind=titles.kind,
        rule=titles.rule,
        destination=titles.destination,
        **{each.__name__: each for each in (ago, when, seconds, sentence, line_width)},
    )
    environment.globals.update(
        KINDS=KINDS,
        SEEN=SEEN,
        zone_name=lambda: local_time(time.time(), "%Z"),
        **{each.__name__: each for each in (with_query, kind_icon, traffic_chart, health_chart)},
    )
