"""The sample log: one CSV row for each sample that the model scored."""

import csv
import functools
import io
import time
from pathlib import Path
from typing import TYPE_CHECKING

from rimewatch.daemon.sample_rows import lines
from rimewatch.files import RotatingFile
from rimewatch.meter.layout import SECOND, Rows
from rimewatch.text import csv_text

if TYPE_CHECKING:
    from rimewatch.engine import Scored

COLUMNS = (
    *("time", "flow", "src_ip", "src_port", "dest_ip", "dest_port", "proto"),
    *("verdict", "score", "inference_us", "batch_size", "delay_us", "cpu_percent"),
)
HEADER = ",".join(COLUMNS).encode() + b"\n"
CPU_WINDOW_S = 1.0  # work comes in batches, so over less traffic than this it reads as noise
STEP_BACK_S = 60  # rows that are older than the last by more show a change of clock


class SampleLog:
    """With `max_mb`, two rotating files of that size together, and a full disk loses rows. Without, one whole file."""

    def __init__(self, path: Path, max_mb: int | None) -> None:
        self.path = path
        self.max_mb = max_mb
        self._lost = self._sent = 0
        self._error: str | None = None
        self._cpu, self._spent = b"", time.process_time()  # when the window began ...
        self._since = time.monotonic() if max_mb else None  # ... at this time; in a replay, the packets' time
        self._file: RotatingFile | io.BufferedWriter | None = None
        self._append(b"", 0)

    def write(self, scored: "Scored", delays_us: Rows) -> None:
        self._append(self._lines(scored, delays_us), len(scored.rows))

    def _append(self, rows: bytes, count: int) -> None:
        try:
            self._file = self._file or self._open()
            self._file.write(rows)
        except OSError as error:
            if not self.max_mb:
                raise OSError(error.errno, error.strerror, str(self.path)) from None
            self._lost, self._error = self._lost + count, error.strerror
        else:
            self._sent, self._error = self._sent + count, None

    def _open(self) -> RotatingFile | io.BufferedWriter:
        if self.max_mb:
            return RotatingFile(self.path, self.max_mb * 2**20 // 2, keep=1, header=HEADER)
        file = self.path.open("wb")
        file.write(HEADER)
        return file

    def health(self) -> dict[str, object]:
        counts = {"sent": self._sent, "queued": 0, "lost": self._lost}
        return {"name": self.path.name, "ok": self._error is None, "error": self._error} | counts

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _lines(self, scored: "Scored", delays_us: Rows) -> bytes:
        return lines(scored, delays_us, list(map(_cell, scored.classes)), self._cpu_percent(scored.rows))

    def _cpu_percent(self, rows: Rows) -> bytes:
        """CPU time over the time of the traffic that it went on. In a replay, that is what keeping pace would take."""
        now = time.monotonic() if self.max_mb else rows["stamp"].max() / SECOND
        if self._since is None or self._since > now + STEP_BACK_S:
            self._since = rows["start"].min() / SECOND
        if (covered := now - self._since) >= CPU_WINDOW_S or not self._cpu:
            spent = time.process_time() - self._spent
            self._cpu = b"%.4f\n" % (100 * spent / max(covered, CPU_WINDOW_S))
            if covered >= CPU_WINDOW_S:
                self._since, self._spent = now, self._spent + spent
        return self._cpu


@functools.lru_cache(maxsize=256)
def _cell(name: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow([csv_text(name), ""])
    return text.getvalue().encode()
