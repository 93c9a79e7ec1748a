"""Loads the files of lists, and loads them again when they change, on a thread of its own."""

import re
import threading
from collections.abc import Sequence
from pathlib import Path

from rimewatch.errors import InputError
from rimewatch.meter.app.indicators.lines import Entries
from rimewatch.meter.app.indicators.lists import IndicatorList, Indicators

MAX_ENTRIES = 5_000_000
MAX_BYTES = 500_000_000
MAX_LINE = 4_000_000
CHUNK = 65536  # capture waits for no more than the reading of one
POLL_S = 2.0
STRINGS = re.compile(rb'^(?:\xef\xbb\xbf)?\[ *"[^\n{]*$', re.MULTILINE)

Version = tuple[int, int, int] | None


def read_list(path: Path) -> IndicatorList:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a list may have {MAX_BYTES // 10**6} MB at most")
    entries = Entries()
    with open(path, "rb") as file:
        while chunk := file.read(CHUNK):
            if b"\0" in chunk:
                raise InputError(f"{path}: not plain text; unpack it, or save it as UTF-8")
            if len(rest := file.readline(MAX_LINE)) == MAX_LINE:
                raise InputError(f"{path}: a line is longer than {MAX_LINE // 10**6} MB")
            entries.read(_plain(chunk + rest))
            if len(entries.keys) > MAX_ENTRIES:
                raise InputError(f"{path}: a list may have {MAX_ENTRIES:,} entries at most")
    if not entries.keys:
        raise InputError(f"{path}: holds no address, network or domain")
    return IndicatorList(path.name, entries)


def _plain(lines: bytes) -> bytes:
    """Undo the disguise that advisories give their entries, and give each string of a JSON array a line."""
    if b"[" in lines:
        lines = STRINGS.sub(lambda array: re.sub(rb"[][,]", b"\n", array[0]), lines)
        lines = lines.replace(b"[.]", b".").replace(b"[:]", b":").replace(b"[://]", b"://")
    return lines


def _version(path: Path) -> Version:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


class ListFiles:
    """A file that cannot be read is a trouble, and what it held before stays in use."""

    def __init__(self, indicators: Indicators, paths: Sequence[Path]) -> None:
        self.paths = paths
        self.faults: dict[Path, str] = {}
        self._indicators = indicators
        self._lists: dict[Path, IndicatorList] = {}
        self._loaded = {path: _version(path) for path in paths}
        for path in paths:
            self._load(path)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="indicators", daemon=True)

    def start(self) -> None:
        self._publish()
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _follow(self) -> None:
        """A file is read once it has stopped changing, since a download may write it in place."""
        before = dict(self._loaded)
        while not self._closing.wait(POLL_S):
            now = {path: _version(path) for path in self.paths}
            for path, version in now.items():
                if version == before[path] != self._loaded[path]:
                    self._loaded[path] = version
                    self._load(path)
                    self._publish()
            before = now

    def _load(self, path: Path) -> None:
        try:
            self._lists[path] = read_list(path)
        except (InputError, OSError) as error:
            cause = f"{path}: {error.strerror}" if isinstance(error, OSError) else str(error)
            outcome = "what it held before stays in use" if path in self._lists else "it is not in use"
            self.faults = self.faults | {path: f"{cause}, so {outcome}"}
        else:
            self.faults = {other: fault for other, fault in self.faults.items() if other != path}

    def _publish(self) -> None:
        self._indicators.lists = tuple(self._lists[path] for path in self.paths if path in self._lists)
