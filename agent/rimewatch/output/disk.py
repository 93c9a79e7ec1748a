"""The event logs, and the thread that waits for the disk so that capture does not."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from rimewatch.files import RotatingFile
from rimewatch.output.health import Outlet
from rimewatch.output.spool import URGENT, Spool

SYNC_GAP_S = 0.25  # openings that come closer together share one write to the card


class EventLog(Outlet):
    """A rotating file of EVE lines. While the disk is full they wait in memory."""

    def __init__(self, path: Path, max_bytes: int, keep: int, backlog_bytes: int) -> None:
        super().__init__(path.name, Spool(backlog_bytes))
        self.max_bytes, self.keep = max_bytes, keep
        self._path = path
        self._file: RotatingFile | None = None

    def flush(self) -> None:
        """Write what waits. Only urgent events are forced to the disk; the kernel gathers the rest."""
        try:
            file = self._file = self._file or self._open()
            file.max_bytes, file.keep = self.max_bytes, self.keep
            urgent = False
            for _ in self.spool.undelivered():  # what arrives meanwhile must not put off the sync
                for message in (batch := self.spool.take(1)):
                    file.write(message.body + b"\n")
                    urgent |= message.rank <= URGENT
                self.spool.confirm(batch)
            if urgent:
                file.sync()
            self.error = None
        except OSError as error:
            self.spool.release()
            self.error = f"{self._path}: {error.strerror}"

    def close(self) -> None:
        self.flush()
        if self._file:
            self._file.close()

    def _open(self) -> RotatingFile:
        self._path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        return RotatingFile(self._path, self.max_bytes, self.keep)


class DiskWorker:
    """Runs `work` once a second, or sooner when hurried, and `finish` at the end."""

    def __init__(self, work: Callable[[], None], finish: Callable[[], None]) -> None:
        self._work, self._finish = work, finish
        self._hurried, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="disk", daemon=True)
        self._thread.start()

    def hurry(self) -> None:
        self._hurried.set()

    def close(self, deadline: float) -> None:
        self._closing.set()
        self.hurry()
        self._thread.join(max(deadline - time.monotonic(), 0))

    def _run(self) -> None:
        while not self._closing.is_set():
            self._hurried.clear()
            self._work()
            if not self._closing.wait(SYNC_GAP_S):
                self._hurried.wait(1 - SYNC_GAP_S)
        self._finish()
