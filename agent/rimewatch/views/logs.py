"""Reads a report from logs: a daemon's eve.json and stats.json, what `--json` and `--stats` wrote, or a collector's."""

import codecs
import gzip
import io
import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from rimewatch.config import Config
from rimewatch.detect.baseline.baseline import Baseline
from rimewatch.errors import InputError
from rimewatch.site.directory import Directory
from rimewatch.text import counted
from rimewatch.views.alert import Alert, seconds_of
from rimewatch.views.captures import described
from rimewatch.views.collected import event_in
from rimewatch.views.report import Health, Report
from rimewatch.views.samples import HEADER_START, read_samples

LOG_NAMES = ("eve.json*", "stats.json*", "rimewatch.json*")
MAX_RECORD_BYTES = 1 << 20
PADDING = codecs.BOM_UTF8 + b"\0 \t\r\n"  # a power cut can leave zeros where a line was
GZIP_MAGIC = b"\x1f\x8b"
BAD_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)

Amount = Annotated[float, msgspec.Meta(ge=0, le=1e15)]


class Period(msgspec.Struct):
    seconds: Amount
    per_second: dict[str, Amount]
    latency_us: dict[str, Amount]
    cpu_percent: Amount
    detectors: dict[str, dict[str, float]] = {}


class Run(msgspec.Struct):
    packets: Amount
    kernel_drops: Amount
    cpu_percent: Amount
    peak_rss_mb: Amount
    latency_us: dict[str, Amount]
    detectors: dict[str, dict[str, float]] = {}


def logs_among(paths: Sequence[Path]) -> list[Path]:
    """The logs that the paths name, or none if they all name captures."""
    logs = [logs_in(path) for path in paths]
    if any(logs) and not all(logs):
        other = paths[logs.index([])]
        cause = f"{'holds' if other.is_dir() else 'is'} no log; give either captures or logs, not both"
        raise InputError(f"{other}: {cause if other.exists() else 'no such file'}")
    return [file for files in logs for file in files]


def logs_in(path: Path) -> list[Path]:
    """The logs that a path names, or none if it names captures. A folder may hold one folder for each sensor."""
    if path.is_dir():
        return _named_as_logs(path, "") or _named_as_logs(path, "*/")
    if not path.is_file():
        return []
    try:
        with _open(path) as file:
            head = file.read1(4096).lstrip(PADDING)
    except BAD_GZIP:
        head = b""
    return [path] if head.startswith((b"{", HEADER_START)) or path.match("*.json*") else []


def _named_as_logs(folder: Path, depth: str) -> list[Path]:
    return sorted(file for name in LOG_NAMES for file in folder.glob(depth + name) if file.is_file())


def read_logs(paths: Sequence[Path], since: float | None = None) -> Report:
    reader = _Reader(Report([path.name for path in paths], live=True, since=since))
    for path in dict.fromkeys(path.resolve() for path in paths):
        good, bad = reader.read(path)
        rotated = path.match("*.json*[0-9]") or path.match("*.json*[0-9].gz")
        if bad and not good and not rotated and (bad > 1 or len(paths) == 1):
            raise InputError(f"{path}: holds neither Rimewatch's alerts nor its statistics, as one JSON object a line")
        if bad:
            reader.report.notes.append(f"{path.name}: {counted(bad, 'damaged line')} left out.")
    return reader.finish()


def add_baseline(report: Report, baseline: Baseline, config: Config) -> None:
    """Logs name only the hosts in incidents. A baseline has them all."""
    directory = Directory()
    directory.restore(baseline.site)
    directory.configure(config.devices, config.output.home_networks)
    report.devices = described(directory) | report.devices
    report.verdicts = {profile.id: profile.verdict for profile in baseline.devices}


class _Reader:
    """What names no sensor is put down to the folder that it came from."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self._hosts: dict[Path, set[str]] = defaultdict(set)  # that a folder's events name
        self._health: dict[str | Path, Health] = defaultdict(Health)
        self._unnamed: dict[str, Path] = {}  # by incident
        self._runs: dict[str, Health] = {}  # of --stats files

    def read(self, path: Path) -> tuple[int, int]:
        """Count the lines that were of use, and those that were damaged."""
        good = bad = 0
        try:
            with _open(path) as file:
                if file.read1(4096).lstrip(PADDING).startswith(HEADER_START):
                    file.seek(0)
                    has_namesake = self.report.sources.count(path.name) > 1
                    return read_samples(file, str(path) if has_namesake else path.name, self.report)
            for record in _records(path):
                try:
                    good += self._take(event_in(msgspec.json.decode(record, type=dict[str, Any])), path)
                except (msgspec.DecodeError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
                    bad += 1
        except BAD_GZIP:
            self.report.notes.append(f"{path.name}: the gzip data is damaged or cut off, so its end is left out.")
        return good, bad

    def finish(self) -> Report:
        report = self.report
        for sensor, health in self._health.items():
            report.health.setdefault(self._name(sensor), Health()).absorb(health)
        for name, run in self._runs.items():
            only = len(report.health) == 1 == len(self._runs)
            report.health.setdefault(next(iter(report.health)) if only else name, Health()).absorb(run)
        for incident, alert in report.incidents.items():
            alert.host = alert.host or self._name(self._unnamed[incident])
        report.cut()
        return report

    def _name(self, sensor: str | Path) -> str:
        if isinstance(sensor, str):
            return sensor
        if len(self._hosts[sensor]) == 1:
            return next(iter(self._hosts[sensor]))
        namesakes = sum(folder.name == sensor.name for folder in self._hosts)
        return "" if len(self._hosts) == 1 else sensor.name if namesakes == 1 else str(sensor)

    def _take(self, event: dict[str, Any], path: Path) -> bool:
        if "event_type" not in event:
            run = msgspec.convert(event, Run)
            self._runs[path.name] = Health(totals=msgspec.to_builtins(run), detectors=run.detectors)
            return True
        if "rimewatch" not in event:  # Suricata's own events may share the file
            return False
        host = msgspec.convert(event.get("host", ""), str)
        self._hosts[path.parent].update(filter(None, [host]))
        if event["event_type"] == "alert" and not event["rimewatch"].get("test"):
            self._take_alert(Alert.of(event), path.parent)
        elif event["event_type"] == "stats":
            figures = event["rimewatch"]  # logs of release 0.1 have `latency_us` already
            period = msgspec.convert({"latency_us": figures.get("sample_latency_us")} | figures, Period)
            _take_period(self._health[host or path.parent], seconds_of(event["timestamp"]), period)
        return True

    def _take_alert(self, alert: Alert, folder: Path) -> None:
        if not alert.host:
            self._unnamed[alert.rimewatch.incident] = folder
        self.report.add(alert)
        if len(self._unnamed) > 2 * len(self.report.incidents):
            self._unnamed = {key: value for key, value in self._unnamed.items() if key in self.report.incidents}


def _open(path: Path) -> io.BufferedIOBase:
    with open(path, "rb") as file:
        packed = file.read(2) == GZIP_MAGIC
    return gzip.open(path) if packed else open(path, "rb")


def _records(path: Path) -> Iterator[bytes]:
    """One object a line, or the one indented object of `--stats`."""
    with _open(path) as file:
        lines = filter(None, (line.strip(PADDING) for line in iter(lambda: file.readline(MAX_RECORD_BYTES), b"")))
        first = next(lines, b"")
        if first == b"{":
            yield first + file.read(MAX_RECORD_BYTES)
        elif first:
            yield from itertools.chain([first], lines)


def _take_period(health: Health, ended: float, period: Period) -> None:
    seconds = min(period.seconds, 7 * 86400)
    began = ended - seconds
    health.period_s = max(health.period_s, seconds)
    health.packets.add(began, period.per_second["packets"] * seconds, seconds)
    health.drops.add(began, period.per_second["kernel_drops"] * seconds, seconds)
    health.cpu.add(began, period.cpu_percent * seconds, seconds)
    health.count(ended, period.detectors)
    if period.latency_us["p99"]:
        health.latency.add(began, period.latency_us["p99"])
