"""Reads the local times of an attack schedule. Whatever could still mean two moments raises ValueError."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from dateutil import parser

_ADVICE = "write it as 2017-07-04 09:20"
_SLACK_S = 86400  # for the zone, and a schedule that overhangs the capture; two readings are weeks apart


def parse_time(text: str, zone: str, span: Callable[[], tuple[float, float]]) -> datetime:
    """`span` gives the capture's first and last times, which decide a date that reads two ways."""
    readings = _written(text)
    if len(readings) > 1:
        first, last = span()
        near = [it for it in readings if first - _SLACK_S <= it.replace(tzinfo=UTC).timestamp() <= last + _SLACK_S]
        if len(near) != 1:
            inside = "both readings fall" if near else "neither reading falls"
            raise ValueError(f"{text!r} is ambiguous in day and month, and {inside} inside the capture; {_ADVICE}")
        readings = near
    moment = readings[0]
    if moment.tzinfo:
        return moment
    if not zone:
        raise ValueError(f"{text!r} needs a time zone; add a timezone column, such as America/Halifax or UTC-3")
    moment = moment.replace(tzinfo=_zone(zone))
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise ValueError(f"{text!r} falls in a change of the clocks in {zone}; give the zone as an offset from UTC")
    return moment


def _written(text: str) -> list[datetime]:
    if not re.search(r"\d:\d\d", text) or not re.search(r"(?<![\d:+])\d{4}", text):
        raise ValueError(f"{text!r} needs a date with a four-digit year and a time of day; {_ADVICE}")
    try:
        return [datetime.fromisoformat(text)]
    except ValueError:
        pass

    def read(default: datetime, day_first: bool) -> datetime:
        return parser.parse(text, default=default, dayfirst=day_first, tzinfos=_only_utc)

    try:
        month_first = read(datetime(2000, 1, 1), False)
        if month_first != read(datetime(2004, 3, 3), False):
            raise parser.ParserError("a part of the date is left out")
        return sorted({month_first, read(month_first, not re.match(r"\d{4}", text))})
    except (parser.ParserError, OverflowError):
        raise ValueError(f"{text!r} is not a whole date and time; {_ADVICE}") from None


def _only_utc(name: str | None, offset: int | None) -> tzinfo | None:
    """dateutil ignores names that it does not know, and reads UTC-3 as three hours east."""
    if offset or (name and offset is None):
        raise ValueError("put the time zone in the timezone column")
    return None if offset is None else UTC


def _zone(text: str) -> tzinfo:
    name = text.lower().replace("\u2212", "-")
    if name in ("utc", "gmt", "z"):
        return UTC
    if offset := re.fullmatch(r"(?:utc|gmt)? ?([-+]) ?(0?\d|1[0-4])(?::?([0-5]\d))?", name):
        span = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(span if offset[1] == "+" else -span)
    for known in available_timezones():
        if "/" in known and known.lower() == name.replace(" ", "_"):
            return ZoneInfo(known)
    raise ValueError(f"{text!r} is not a time zone; use a name such as America/Halifax, or an offset such as UTC-3")
