"""Reads the local times of an attack schedule. Whatever could mean two moments raises ValueError."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from dateutil import parser

_ADVICE = "write it as 2017-07-04 09:20"


def parse_time(text: str, zone: str) -> datetime:
    moment = _written(text)
    if moment.tzinfo:
        return moment
    if not zone:
        raise ValueError(f"{text!r} needs a time zone; add a timezone column, such as America/Halifax or UTC-3")
    moment = moment.replace(tzinfo=_zone(zone))
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise ValueError(f"{text!r} falls in a change of the clocks in {zone}; give the zone as an offset from UTC")
    return moment


def _written(text: str) -> datetime:
    if not re.search(r"\d:\d\d", text) or not re.search(r"(?<![\d:+])\d{4}", text):
        raise ValueError(f"{text!r} needs a date with a four-digit year and a time of day; {_ADVICE}")
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    # Parts that the text leaves out or leaves open differ between these two readings.
    day_first = not re.match(r"\d{4}", text)
    try:
        readings = {
            parser.parse(text, default=datetime(year, part, part), dayfirst=order, tzinfos=_only_utc)
            for year, part, order in ((2000, 1, False), (2004, 3, day_first))
        }
    except (parser.ParserError, OverflowError):
        raise ValueError(f"{text!r} is not a date and time; {_ADVICE}") from None
    if len(readings) > 1:
        raise ValueError(f"{text!r} is ambiguous, as day and month cannot be told apart; {_ADVICE}")
    return readings.pop()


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
