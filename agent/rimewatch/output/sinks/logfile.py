"""The daemon's own logs: eve.json for alerts and warnings, and stats.json for the rest."""

import time
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta

from rimewatch.eve import Event, to_json
from rimewatch.files import RotatingFile
from rimewatch.output.importance import URGENT, rank
from rimewatch.output.sink import Filter, Link, Sink

MB = 1 << 20
SYNC_GAP_S = 0.25  # openings that come closer together share one write to the card
_ROUTINE = ("stats", "heartbeat")


class EveSettings(Filter, frozen=True):
    enabled: bool = True
    max_mb: Annotated[float, Meta(ge=0.01, le=4096)] = 10
    keep: Annotated[int, Meta(ge=1, le=100)] = 4

    @property
    def identity(self) -> str:
        return "file"


class _Line(NamedTuple):
    text: bytes
    urgent: bool


class EveLog(Sink):
    key = "eve"
    retry_s = 0.25, 1.0

    def __init__(self, settings: EveSettings, hostname: str, folder: Path) -> None:
        super().__init__(settings, hostname)
        self._path = folder / self.name

    @property
    def name(self) -> str:
        return f"{self.key}.json"

    def wants(self, event: Event) -> bool:
        return event["event_type"] not in _ROUTINE and super().wants(event)

    def format(self, event: Event, sequence: int) -> _Line:
        return _Line(to_json(event).encode() + b"\n", rank(event) <= URGENT)

    def connect(self, peer: None) -> Link:
        self._path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        return _FileLink(RotatingFile(self._path, int(self.settings.max_mb * MB), self.settings.keep))


class StatsLog(EveLog):
    """It has caps of its own, so that statistics never push alerts out."""

    key = "stats"

    def __init__(self, hostname: str, folder: Path) -> None:
        super().__init__(EveSettings(max_mb=5, keep=1), hostname, folder)

    @property
    def spool_bytes(self) -> int:
        return MB // 4

    def wants(self, event: Event) -> bool:
        return event["event_type"] in _ROUTINE


class _FileLink(Link):
    """Only urgent events are forced to the disk; the kernel gathers the rest."""

    batch = 1  # a write that fails then repeats nothing
    idle_s = 60.0  # a file has nothing to say

    def __init__(self, file: RotatingFile) -> None:
        self._file = file
        self._unsynced = False
        self._next_sync = 0.0

    def deliver(self, messages: list[_Line]) -> None:
        for line in messages:
            self._file.write(line.text)
            if line.urgent:
                self._unsynced, self.idle_s = True, SYNC_GAP_S

    def listen(self) -> None:
        if self._unsynced and time.monotonic() >= self._next_sync:
            self._file.sync()
            self._unsynced, self.idle_s, self._next_sync = False, _FileLink.idle_s, time.monotonic() + SYNC_GAP_S

    def close(self) -> None:
        try:
            self._next_sync = 0
            self.listen()
        finally:
            self._file.close()
