"""Times and lengths of time as people type them: `2d`, `1h30m`, `yesterday 14:00`, `monday`, `31.1.2030`.

Moments are seconds since 1970. Text without a zone is in this machine's.
"""

import argparse
import re
import time
from datetime import date, datetime, timedelta
from typing import NamedTuple

from rimewatch.errors import InputError

MINUTE, HOUR, DAY = 60, 3600, 86400

_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        7 * DAY: "w week weeks",
        30 * DAY: "mo month months",
        365 * DAY: "y year years",
    }.items()
    for name in names.split()
}
_AMOUNT = r"(\d{1,8}(?:\.\d*)?)\s*([a-z]+)\s*"
_NEAR_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_SPOKEN = {"noon": "12:00", "midday": "12:00"}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCK = re.compile(r"\d:\d\d|\d\s*[ap]m\b|\dt\d\d", re.IGNORECASE)
_LONGEST_TEXT = 64
_EXAMPLES = "2d, yesterday 14:00, 2030-01-31 or 2030-01-31 14:00"


class TimeError(InputError, argparse.ArgumentTypeError):
    """Text that names no time, or more than one. It also lets each function here serve as argparse's `type`."""


class Period(NamedTuple):
    """A whole day, or one moment if `start` equals `end`."""

    start: float
    end: float


def duration(text: str) -> float:
    """The seconds in a length of time. A bare number is seconds."""
    seconds = _length(re.sub(r"^([\d.]+)$", r"\1s", text.strip().lower()))
    if not seconds:
        raise TimeError(f"{text!r} is not a length of time like 90s, 30m, 12h or 8d")
    return seconds


def duration_with_unit(text: str) -> float:
    """For planning, where `4` more likely means hours than seconds."""
    _refuse_bare_number(text.strip())
    return duration(text)


def since(text: str, now: float | None = None) -> float:
    """A moment to look back to. `2d` is two days ago, `monday` the last one, and a day means its start."""
    return period(text, now).start


def until(text: str, now: float | None = None) -> float:
    """A moment to wait for. `2d` is in two days, `monday` the next one, and a day means its end."""
    return period(text, now, ahead=True).end


def period(text: str, now: float | None = None, *, ahead: bool = False) -> Period:
    """The day or moment that `text` names. What it leaves open is the nearest in the past, or else `ahead`."""
    now = time.time() if now is None else now
    words = text.lower().replace(",", " ").split()
    typed = " ".join(_SPOKEN.get(word, word) for word in words if word not in ("at", "on", "the", "this"))
    _refuse_bare_number(typed)
    if typed == "now":
        return Period(now, now)
    if not ahead and (recent := re.fullmatch(r"(?:last|past) (.+)", typed)):
        seconds = _length(recent[1]) or _UNITS.get(recent[1])
        if seconds:
            return Period(max(now - seconds, 0), now)
    sign = 1 if typed.startswith("in ") or (ahead and not typed.endswith(" ago")) else -1
    if seconds := _length(re.sub(r"^an? ", "1", re.sub(r"^in | ago$", "", typed))):
        moment = max(now + sign * seconds, 0)
        return Period(moment, moment)
    try:
        named = _calendar(typed, datetime.fromtimestamp(now), sign)
        if not _CLOCK.search(typed):
            return Period(named.timestamp(), (named + timedelta(days=1)).timestamp())
        if named.timestamp() != named.replace(fold=1).timestamp():
            raise TimeError(f"the clocks changed at {text!r}: add the offset from UTC, as in {named.astimezone()}")
        return Period(named.timestamp(), named.timestamp())
    except (ValueError, OverflowError):
        raise TimeError(f"{text[:_LONGEST_TEXT]!r} is not a time like {_EXAMPLES}") from None


def _refuse_bare_number(typed: str) -> None:
    if re.fullmatch(r"\d{1,7}(\.\d)?", typed):
        raise TimeError(f"{typed!r} needs a unit, as in {typed}m, {typed}h or {typed}d; a time of day is like 14:00")


def _length(typed: str) -> float | None:
    if len(typed) > _LONGEST_TEXT or not re.fullmatch(f"(?:{_AMOUNT})+", typed):
        return None
    parts = re.findall(_AMOUNT, typed)
    return sum(float(n) * _UNITS[unit] for n, unit in parts) if all(unit in _UNITS for _, unit in parts) else None


def _calendar(typed: str, now: datetime, sign: int) -> datetime:
    """A date, a time of day or both."""
    if len(typed) > _LONGEST_TEXT:
        raise ValueError(typed)
    words = re.findall(r"(?:last |next )?\S+", typed)
    near = [(word, day) for word in words if (day := _near_day(word, now.date(), sign))]
    rest = " ".join(word for word in words if word not in dict(near))
    midnight = datetime.combine(near[0][1] if near else now.date(), datetime.min.time())
    if len(near) == 1 and not rest:
        return midnight
    # Two readings with unlike defaults differ in just the fields that the text leaves out.
    one, other = _read(rest, datetime(2000, 1, 1)), _read(rest, datetime(2004, 3, 2))
    has_year, has_month, has_day = one.year == other.year, one.month == other.month, one.day == other.day
    if len(near) > 1 or has_month != has_day or (has_year and not has_day) or not (has_day or _CLOCK.search(rest)):
        raise ValueError(typed)
    if has_year:
        return one
    if has_day:
        named = one.replace(year=now.year)
        return named if (named.date() - now.date()).days * sign >= 0 else named.replace(year=now.year + sign)
    named = datetime.combine(midnight, one.timetz())
    on_the_right_side = (named.timestamp() - now.timestamp()) * sign > -MINUTE
    return named if near or on_the_right_side else named + timedelta(days=sign)


def _near_day(word: str, today: date, sign: int) -> date | None:
    if word in _NEAR_DAYS:
        return today + timedelta(days=_NEAR_DAYS[word])
    if " " in word:  # on a Monday, last Monday is a week ago
        sign, word = 1 if word.startswith("next") else -1, word.split()[1]
        today += timedelta(days=sign)
    for number, name in enumerate(_WEEKDAYS):
        if word in (name, name[:3]):
            return today + sign * timedelta(days=sign * (number - today.weekday()) % 7)
    return None


def _read(typed: str, default: datetime) -> datetime:
    from dateutil import parser

    text = typed.upper()  # zones are known only in capitals

    def read(day_first: bool) -> datetime:
        return parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone)

    if re.search(r"(?<![\d:.+-])\d{4}(?:[-/.]\d|\d{4})", text):  # the year leads, and the month always follows it
        return read(day_first=False)
    if re.search(r"(?<![\d:])\d{1,2}\.\d{1,2}\.", text):  # those who write dots put the day first
        return read(day_first=True)
    one, other = read(day_first=True), read(day_first=False)
    if one != other:
        raise TimeError(
            f"{typed!r} may be {one.day} {one:%B} or {other.day} {other:%B}: write the month's name, or as 2030-01-31"
        )
    return one


def _zone(name: str | None, offset: int | None) -> int | None:
    """The offset from UTC in seconds, or None for local time."""
    if offset is None and name and name not in time.tzname:
        raise TimeError(f"{name!r} is not this machine's zone: give the offset from UTC, as in 14:00+01:00")
    return offset
