"""Reads a story from a daemon's eve.json and stats.json, or from what `--json` and `--stats` wrote."""

import codecs
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from rimewatch.errors import InputError
from rimewatch.report.story import Alert, Story, seconds_of

LOG_NAMES = ("eve.json*", "stats.json*")
MAX_RECORD_BYTES = 1 << 20
PADDING = codecs.BOM_UTF8 + b"\0 \t\r\n"  # a power cut can leave zeros where a line was

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e15)]


class Period(msgspec.Struct):
    seconds: Amount
    per_second: dict[str, Amount]
    latency_us: dict[str, Amount]
    cpu_percent: Amount


class Run(msgspec.Struct):
    packets: Amount
    kernel_drops: Amount
    cpu_percent: Amount
    peak_rss_mb: Amount
    latency_us: dict[str, Amount]


def logs_in(path: Path) -> list[Path]:
    """The logs that a path names, or none if it names captures."""
    if path.is_dir():
        return sorted(file for name in LOG_NAMES for file in path.glob(name))
    if not path.is_file():
        return []
    with open(path, "rb") as file:
        head = file.read(4096).lstrip(PADDING)
    return [path] if head.startswith(b"{") or path.match("*.json*") else []


def read_logs(paths: Sequence[Path]) -> Story:
    story = Story([path.name for path in paths], live=True)
    for path in dict.fromkeys(path.resolve() for path in paths):
        good = bad = 0
        for record in _records(path):
            try:
                good += _take(story, msgspec.json.decode(record, type=dict[str, Any]))
            except (msgspec.DecodeError, ValueError, KeyError, TypeError, RecursionError):
                bad += 1
        if bad and not good and not path.match("*.json*[0-9]") and (bad > 1 or len(paths) == 1):
            raise InputError(f"{path}: holds neither Rimewatch's alerts nor its statistics")
        if bad:
            story.notes.append(f"{path.name}: {bad} damaged line{'s' * (bad > 1)} left out.")
    return story


def _records(path: Path) -> Iterator[bytes]:
    """One object a line, or the one indented object of `--stats`."""
    with open(path, "rb") as file:
        lines = filter(None, (line.strip(PADDING) for line in iter(lambda: file.readline(MAX_RECORD_BYTES), b"")))
        first = next(lines, b"")
        if first == b"{":
            yield first + file.read(MAX_RECORD_BYTES)
        elif first:
            yield from itertools.chain([first], lines)


def _take(story: Story, event: dict[str, Any]) -> bool:
    if "event_type" not in event:
        story.totals = msgspec.to_builtins(msgspec.convert(event, Run))
    elif "rimewatch" not in event:  # Suricata's own events may share the file
        return False
    elif event["event_type"] == "alert":
        story.add(msgspec.convert(event, Alert))
    elif event["event_type"] == "stats":
        _take_period(story, seconds_of(event["timestamp"]), msgspec.convert(event["rimewatch"], Period))
    return True


def _take_period(story: Story, ended: float, period: Period) -> None:
    seconds = min(period.seconds, 7 * 86400)
    began = ended - seconds
    story.period_s = max(story.period_s, seconds)
    story.packets.add(began, period.per_second["packets"] * seconds, seconds)
    story.drops.add(began, period.per_second["kernel_drops"] * seconds, seconds)
    story.cpu.add(began, period.cpu_percent * seconds, seconds)
    if period.latency_us["p99"]:
        story.latency.add(began, period.latency_us["p99"])
