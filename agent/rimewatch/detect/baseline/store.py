"""Keeps a watch's baseline and notices on disk, and takes in what `rimewatch accept` changes meanwhile."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rimewatch.detect.baseline.baseline import Baseline, DamagedError, keep_previous, locked, previous, read, write
from rimewatch.detect.baseline.changes import FILE_NAME, ChangeLog, noticed_for
from rimewatch.detect.baseline.settings import BASELINE_NAME
from rimewatch.detect.baseline.watch import Watch
from rimewatch.errors import InputError
from rimewatch.meter.layout import SECOND

log = logging.getLogger(__name__)

SAVE_EVERY = 600 * SECOND  # what a power cut may cost, against the wear of an SD card


class Store:
    """With no `state_dir` it only reads. `on_change` is called when the baseline has been read anew."""

    def __init__(self, path: Path, state_dir: Path | None, learn: bool, on_change: Callable[[], None]) -> None:
        self.path, self._on_change = path, on_change
        self._notices_path = state_dir / FILE_NAME if state_dir else None
        self._saved_at: int | None = None
        self._complaint = ""
        if state_dir and learn and not path.exists():
            baseline = Baseline(learning=True)
        elif state_dir and (path == state_dir / BASELINE_NAME or previous(path).exists()):
            baseline = _salvage(path)
        else:
            baseline = read(path, Baseline)
        if state_dir is None and baseline.learning:
            log.warning("%s: is still being learned, so more may look new than is", path)
            baseline.learning = False
        self.watch = Watch(baseline, noticed_for(baseline, [state_dir] if state_dir else []))
        self._was_learning = self.watch.learning
        self._signature = _signature(path)
        if state_dir:
            self.watch.on_tick = self._tick

    def close(self) -> None:
        if self._notices_path:
            self._save(self._was_learning or self.watch.learning, wait=True)

    def refresh(self) -> None:
        """Take in the file if someone else has changed it. A bad edit leaves the last good baseline in force."""
        signature = _signature(self.path)
        if signature in (self._signature, None):
            return
        try:
            baseline = read(self.path, Baseline)
        except InputError as error:
            self._signature = signature
            log.warning("%s; keeping the baseline in use", error)
            return
        self._signature = signature
        watch, noticed = self.watch, self.watch.reporter.log
        if baseline.id != watch.baseline.id:
            noticed = ChangeLog(baseline=baseline.id)
        elif watch.learning or self._was_learning:
            baseline = _merged(baseline, watch.summarise())
        noticed.forget_accepted(baseline)
        watch.adopt(baseline, noticed)
        watch.reporter.dirty = True
        self._on_change()
        log.info("%s: read anew", self.path)

    def status(self) -> dict[str, Any]:
        baseline = self.watch.summarise()
        figures = baseline.census() | {"observed_s": baseline.observed_s, "learning": baseline.learning}
        proposed, changes = len(baseline.proposed()), len(self.watch.reporter.log.changes)
        summary = baseline.summary(self.watch.goal_s)
        if proposed or changes:
            summary += f"; waiting for `rimewatch accept`: changes {changes}, proposed rules {proposed}"
        return {"summary": summary, **figures, "changes": changes, "proposed": proposed, "shed": self.watch.shed()}

    def _tick(self, now: int) -> None:
        learning = self.watch.learning
        ended = self._was_learning and not learning
        due = ended or (learning and (self._saved_at is None or now - self._saved_at >= SAVE_EVERY))
        if self._save(due, wait=False):
            self._was_learning = self.watch.learning
            if ended:
                log.info("learning has ended: %s", self.status()["summary"])
        if due:
            self._saved_at = now

    def _save(self, baseline_too: bool, wait: bool) -> bool:
        """A full or read-only disk is no reason to stop watching, so it is reported once and tried again."""
        try:
            with locked(self.path, wait=wait):
                self.refresh()
                if baseline_too:
                    keep_previous(self.path)
                    write(self.path, self.watch.summarise())
                    self._signature = _signature(self.path)
            if self._notices_path and self.watch.reporter.dirty:
                write(self._notices_path, self.watch.reporter.log)
                self.watch.reporter.dirty = False
        except BlockingIOError:
            return False
        except OSError as error:
            if str(error) != self._complaint:
                log.warning("%s: %s; trying again later", error.filename, error.strerror)
            self._complaint = str(error)
            return False
        self._complaint = ""
        return True


def _signature(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _salvage(path: Path) -> Baseline:
    """Read a file that the daemon itself writes. Damage to that must not keep it from starting."""
    try:
        return read(path, Baseline)
    except DamagedError as error:
        damage = str(error)
    with contextlib.suppress(OSError):
        path.replace(path.with_name(f"{path.name}.damaged"))
    try:
        baseline = read(previous(path), Baseline)
    except (OSError, DamagedError):
        log.warning("%s; it is set aside, and the site must be learned again", damage)
        return Baseline(learning=True)
    log.warning("%s; it is set aside, and the version before it is used", damage)
    with contextlib.suppress(OSError):
        write(path, baseline)
    return baseline


def _merged(stored: Baseline, ours: Baseline) -> Baseline:
    """What was learned since the last save, with the operator's decisions from the file."""
    devices = {device.id: device for device in ours.devices}
    for device in stored.devices:
        if device.edits > (devices[device.id].edits if device.id in devices else 0):
            devices[device.id] = device
    ours.devices[:], ours.rules = devices.values(), stored.rules
    return ours
