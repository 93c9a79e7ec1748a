"""Text for people: outside text made safe to show, and counts, sizes and times in words."""

import argparse
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}


def printable(text: str) -> str:
    """Outside text that cannot start a new line or steer a terminal: what does not print is shown as its escape."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def csv_text(text: str) -> str:
    """Outside text that a spreadsheet shows as one line, and does not run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def say(lines: Iterable[str]) -> None:
    """Print lines that may hold outside text. An empty string gives an empty line."""
    for line in lines:
        print(printable(line), flush=True)


def columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """One line for each row, with its cells made printable and lined up."""
    cleaned = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cleaned, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cleaned)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(count: float) -> str:
    """A number of bytes."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} bytes"


def span(seconds: float) -> str:
    """A length of time."""
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{round(seconds / length, 1):g} {unit}"
    return counted(round(seconds), "second")


def local_time(seconds: float, form: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    """A moment, given in seconds since 1970, in this machine's zone."""
    return datetime.fromtimestamp(seconds).astimezone().strftime(form)


def duration(text: str) -> float:
    """The seconds in a length of time as typed on a command line. For argparse's `type`."""
    match = re.fullmatch(r"(\d{1,8}(?:\.\d*)?)\s*([a-z]*)", text.strip().lower())
    if not match or match[2] not in _UNIT_SECONDS or not float(match[1]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a length of time like 90s, 30m, 12h or 8d")
    return float(match[1]) * _UNIT_SECONDS[match[2]]
