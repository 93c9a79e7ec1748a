"""Tells the operator that the sensor is back after a crash or a power cut, and how long it was away."""

import contextlib
import time
from pathlib import Path

import msgspec

from rimewatch.eve import Event, notice
from rimewatch.files import write_atomically
from rimewatch.text import local_time, span

FILE_NAME = ".running.json"  # it is there from a start until a clean stop. Backups leave hidden files out.
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
CLOCK_WAIT_S = 120  # a Pi boots with the time at which it was last running, until the network corrects that
REPEAT_S = 600  # a sensor that crashes again and again says so this often


class Run(msgspec.Struct):
    format: int = 1
    boot: str = ""
    told_at: float = 0


class Comeback:
    """`pulse` is a file that a running sensor writes anyway, so that no write is spent on a sign of life."""

    def __init__(self, state: Path, pulse: Path) -> None:
        self._path, self._started = state / FILE_NAME, time.monotonic()
        self._run = Run()
        with contextlib.suppress(OSError):
            self._run.boot = BOOT_ID.read_text().strip()
        self._last_alive: float | None = None
        with contextlib.suppress(OSError):
            self._last_alive = self._path.stat().st_mtime
            self._last_alive = max(self._last_alive, pulse.stat().st_mtime)
        try:
            before = msgspec.json.decode(self._path.read_bytes(), type=Run)
        except (OSError, msgspec.DecodeError):
            before = Run()
        self._rebooted, self._run.told_at = before.boot != self._run.boot, before.told_at
        self._save()

    def news(self) -> Event | None:
        """Call it about once a second. It gives at most one warning."""
        if self._last_alive is None:
            return None
        running_s, now = time.monotonic() - self._started, time.time()
        booted_at = now - time.clock_gettime(time.CLOCK_MONOTONIC)
        if self._rebooted and booted_at < self._last_alive + CLOCK_WAIT_S and running_s < CLOCK_WAIT_S:
            return None
        if 0 <= now - self._run.told_at < REPEAT_S:
            return None
        last_alive, self._last_alive, self._run.told_at = self._last_alive, None, now
        self._save()
        cause = "a power cut or a sudden restart of its machine" if self._rebooted else "a crash"
        text = f"the sensor is back after {cause}; it was last known to run at {local_time(last_alive)}"
        if (away_s := now - running_s - last_alive) < 0:
            return notice("warning", f"{text}, and its clock cannot tell how long it was away", kind="restarted")
        return notice("warning", f"{text}, so it was away for up to {span(away_s)}", kind="restarted", away_s=away_s)

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _save(self) -> None:
        with contextlib.suppress(OSError):  # a full disk stops no detection
            write_atomically(self._path, msgspec.json.encode(self._run))
