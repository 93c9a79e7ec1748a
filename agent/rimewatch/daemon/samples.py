"""The sample log: one CSV row for each sample that the model scored."""

import csv
import functools
import io
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import psutil

from rimewatch.files import RotatingFile
from rimewatch.meter.layout import Rows, address
from rimewatch.text import csv_text

if TYPE_CHECKING:
    from rimewatch.engine import Scored

COLUMNS = (
    *("time", "flow", "src_ip", "src_port", "dest_ip", "dest_port", "proto"),
    *("verdict", "score", "inference_us", "batch_size", "delay_us", "cpu_percent"),
)
HEADER = ",".join(COLUMNS).encode() + b"\n"
CPU_WINDOW_S = 0.1  # the kernel counts CPU in steps of 10 ms, so a shorter window reads as noise

_address = functools.lru_cache(maxsize=4096)(address)


class SampleLog:
    """With `max_mb`, two rotating files of that size together, and a full disk loses rows. Without, one whole file."""

    def __init__(self, path: Path, max_mb: int | None) -> None:
        self.path = path
        self.max_mb = max_mb
        self._lost = self._sent = 0
        self._error: str | None = None
        self._process = psutil.Process()
        self._cpu = self._process.cpu_percent()
        self._cpu_read: float | None = None
        self._file: RotatingFile | io.BufferedWriter | None = None
        self._append(b"", 0)

    def write(self, scored: "Scored", delays_us: Rows) -> None:
        self._append(self._lines(scored, delays_us), len(scored.rows))

    def _append(self, lines: bytes, count: int) -> None:
        try:
            self._file = self._file or self._open()
            self._file.write(lines)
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
        rows, count = scored.rows, len(scored.rows)
        classes = [csv_text(name) for name in scored.classes]
        columns = (
            np.datetime_as_string(rows["stamp"].astype("datetime64[us]"), timezone="UTC").tolist(),
            rows["flow"].tolist(),
            map(_address, rows["src_hi"].tolist(), rows["src_lo"].tolist()),
            rows["src_port"].tolist(),
            map(_address, rows["dst_hi"].tolist(), rows["dst_lo"].tolist()),
            rows["dst_port"].tolist(),
            rows["proto"].tolist(),
            [classes[verdict] for verdict in scored.verdicts.tolist()],
            scored.scores.astype(float).round(4).tolist(),
            [round(scored.inference_us / count, 3)] * count,
            [count] * count,
            delays_us.astype(int).tolist(),
            [self._cpu_percent()] * count,
        )
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
        return text.getvalue().encode()

    def _cpu_percent(self) -> float:
        if self._cpu_read is None or time.monotonic() - self._cpu_read >= CPU_WINDOW_S:
            self._cpu, self._cpu_read = self._process.cpu_percent(), time.monotonic()
        return self._cpu
