"""Keeps a watch's baseline and log of changes on disk, and takes in what `rimewatch accept` changes meanwhile."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rimewatch.detect.baseline.baseline import Baseline, keys_naming
from rimewatch.detect.baseline.changes import FILE_NAME, ChangeLog, log_for
from rimewatch.detect.baseline.file_format import DamagedError, keep_previous, locked, previous, read, write
from rimewatch.detect.baseline.settings import BASELINE_NAME
from rimewatch.detect.baseline.watch import Watch
from rimewatch.detect.detector import Site
from rimewatch.errors import InputError
from rimewatch.eve import notice
from rimewatch.meter.layout import SECOND
from rimewatch.text import counted

log = logging.getLogger(__name__)

SAVE_EVERY = 600 * SECOND  # what a power cut may cost, against the wear of an SD card


class Store:
    """Without a state folder it only reads. `on_change` is called when the baseline has been read anew."""

    def __init__(self, path: Path, site: Site, named: bool, on_change: Callable[[], None]) -> None:
        self.path, self._site, self._on_change = path, site, on_change
        self.troubles: dict[str, str] = {}
        self._saved_at: int | None = None
        state_dir = site.state_dir
        if not named and not path.exists():
            baseline = Baseline(learning=True)
        elif state_dir and (path == state_dir / BASELINE_NAME or previous(path).exists()):
            baseline = _salvage(path)
        else:
            baseline = read(path)
        if state_dir is None and baseline.learning:
            log.warning("%s: is still being learned, so more may look new than is", path)
            baseline.learning = False
        self.watch = Watch(baseline, site.devices, log_for(baseline, [state_dir] if state_dir else []))
        self._was = self._phases()
        self._signature = _signature(path)
        if state_dir:
            self.watch.on_tick = self._tick

    def close(self) -> None:
        if self._site.state_dir:
            self._save(due=True, wait=True)

    def refresh(self) -> None:
        """Take in the file if someone else has changed it. A bad edit leaves the last good baseline in force."""
        signature = _signature(self.path)
        if signature in (self._signature, None):
            return
        self._signature = signature
        try:
            baseline = read(self.path)
        except (InputError, OSError) as error:
            self.troubles["unreadable"] = f"{error}; keeping the baseline in use"
            log.warning("%s", self.troubles["unreadable"])
            return
        self.troubles.pop("unreadable", None)
        watch, changes = self.watch, self.watch.reporter.log
        if baseline.id != watch.baseline.id:
            changes = ChangeLog(baseline=baseline.id)
        else:
            baseline = _merged(baseline, watch.summarise(), watch.learning or self._was[1])
        changes.forget_accepted(baseline)
        watch.adopt(baseline, changes)
        watch.reporter.dirty = True
        self._on_change()
        log.info("%s: read anew", self.path)

    def status(self) -> dict[str, Any]:
        watch = self.watch
        baseline = watch.lately()
        figures = baseline.census() | {"observed_s": baseline.observed_s, "learning": baseline.learning}
        proposed, changes = len(baseline.proposed()), len(watch.reporter.log.waiting())
        summary = baseline.summary(watch.goal_s)
        if baseline.exposures:
            summary += f"; {counted(len(baseline.exposures), 'service')} open to the outside"
        if proposed or changes:
            summary += f"; waiting for `rimewatch accept`: changes {changes}, proposed rules {proposed}"
        counts = {"changes": changes, "proposed": proposed, "exposures": len(baseline.exposures)}
        return {"summary": summary, **figures, **counts, "shed": {"contacts": watch.meter.shed}}

    def _phases(self) -> tuple[bool, bool]:
        """Whether the site, and anything at all, is being learned."""
        return self.watch.baseline.learning, self.watch.learning

    def _tick(self, now: int) -> None:
        phases = self._phases()
        if self._was[0] and not phases[0]:
            self._was = (False, True)
            message = f"learning has ended, and devices are now judged: {self.status()['summary']}"
            self._site.notify(notice("warning", message, kind="learned", active=False))
        due = phases != self._was or self._saved_at is None or now - self._saved_at >= SAVE_EVERY
        if self._save(due, wait=False):
            self._was = self._phases()
        if due:
            self._saved_at = now

    def _save(self, due: bool, wait: bool) -> bool:
        """A full or read-only disk is no reason to stop watching, so it is a trouble, and is tried again."""
        watch, state_dir = self.watch, self._site.state_dir
        try:
            with locked(self.path, wait=wait):
                self.refresh()
                _, learning = map(max, self._was, self._phases())
                if due and learning:
                    keep_previous(self.path)
                    write(self.path, watch.export())
                    self._signature = _signature(self.path)
                    self.troubles.pop("unreadable", None)
            if state_dir and watch.reporter.dirty:
                write(state_dir / FILE_NAME, watch.reporter.log)
                watch.reporter.dirty = False
        except BlockingIOError:
            return False
        except OSError as error:
            self.troubles["unsaved"] = f"{self.path}: what is learned cannot be saved: {error.strerror}"
            return False
        if due:
            self.troubles.pop("unsaved", None)
        return True


def _signature(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _set_aside(path: Path) -> Path:
    return path.with_name(f"{path.name}.damaged")


def _salvage(path: Path) -> Baseline:
    """Read a file that the daemon itself writes. Damage to that must not keep it from starting."""
    try:
        return read(path)
    except DamagedError as error:
        damage = str(error)
    with contextlib.suppress(OSError):
        path.replace(_set_aside(path))
    try:
        baseline = read(previous(path))
        log.warning("%s; it is set aside, and the version before it is used", damage)
    except (OSError, DamagedError):
        baseline = Baseline(learning=True, after_damage=True)
        log.warning("%s; it is set aside, and the site must be learned again", damage)
    with contextlib.suppress(OSError):
        write(path, baseline)
    return baseline


def _merged(stored: Baseline, ours: Baseline, learning: bool) -> Baseline:
    """What was learned since the last save, with the operator's decisions from the file."""
    own = {profile.id: profile for profile in ours.devices}
    edited = {each.id: each for each in stored.devices if each.edits > (own[each.id].edits if each.id in own else 0)}
    for name, values in ours.sections.items() if learning else ():
        theirs = stored.sections.get(name, {})
        for id, profile in edited.items():
            if not profile.active_minutes:  # it is to be relearned
                values = {key: value for key, value in values.items() if id not in key.split()}
            values |= {key: theirs[key] for key in keys_naming(theirs, id)}
        stored.sections[name] = theirs | values
    stored.domains = ours.domains
    if not learning:
        return stored
    wanted = own if ours.learning or stored.learning else {each.id: own.get(each.id, each) for each in stored.devices}
    ours.devices[:], ours.rules, ours.sections = (wanted | edited).values(), stored.rules, stored.sections
    return ours
