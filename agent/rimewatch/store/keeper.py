"""Fills a site from `state.db` at the start, and hands the writer what changes. It runs in the capture loop."""

import contextlib
import math
import sqlite3
import threading
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.json import Decoder, decode, encode

from rimewatch.detect.baseline.baseline import Baseline
from rimewatch.detect.baseline.changes import ChangeLog
from rimewatch.detect.baseline.detector import BaselineDetector
from rimewatch.detect.detector import Site
from rimewatch.errors import InputError
from rimewatch.eve import Event, to_json
from rimewatch.meter.layout import SECOND, Step
from rimewatch.site.record import NO_NOTES, Changes, DeviceRecord
from rimewatch.store import database, incidents, queries, rows, schema
from rimewatch.store.imports import Imports
from rimewatch.store.writer import Job, Writer

HABITS_EVERY = 600 * SECOND  # what a power cut may cost, against the wear of an SD card
FIRST_SAVE_S = 2
AGES_EVERY_S = 86400
POLL_S = 5  # for a change to the baseline's file
SIGHTINGS_EVERY_S = 65  # just over a period, so that they usually share its commit
DEVICES_EVERY_S = 30  # at the least
DEVICES_A_SECOND = 10  # that are looked at for changes


class Saved(msgspec.Struct):
    """What a sensor starts from."""

    devices: list[DeviceRecord] = []
    networks: list[str] = []
    memory: dict[str, dict[str, Any]] = {}
    baseline: Baseline | None = None
    changes: ChangeLog | None = None
    lineup: queries.Lineup = queries.Lineup()
    imported: bytes | None = None  # see `Imports`
    has_old_logs: bool = True  # the incidents of an earlier release's logs, if there are any


def load(db: sqlite3.Connection) -> Saved | None:
    """None if no sensor has yet saved anything here."""
    sensor = rows.read(db, "sensor") if db.execute("PRAGMA user_version").fetchone()[0] else {}
    if "networks" not in sensor:
        return None
    saved = Saved(queries.records(db), decode(sensor["networks"]), rows.memory_in(rows.read(db, "memory")))
    saved.lineup = queries.lineup(db)
    saved.has_old_logs = sensor.get("has_old_logs") != b"false"
    if habits := rows.read(db, "habits"):
        saved.baseline, saved.imported = rows.baseline_in(habits), sensor.get("imported")
        saved.changes = rows.changes_in(rows.read(db, "changes"), saved.baseline)
    return saved


class Keeper:
    """`logs` is where an earlier release kept its incidents. Whoever makes one must hold the folder's lock."""

    site: Site

    def __init__(self, folder: Path, logs: Path, describe: incidents.Describe, *, live: bool = True) -> None:
        self.folder, self.writer, self._describe = folder, Writer(folder, live=live), describe
        self._memory, self._habits, self._changes = map(rows.Mirror, ("memory", "habits", "changes"))
        self._devices_at = self._sightings_at = self._polled_at = 0.0
        self._networks = b""
        self._ages_at = 0.0 if live else math.inf  # when next to forget what is long past
        self._habits_at: tuple[int, bool] | None = None  # the engine's time, and whether anything was being learned
        self.stamp = 0  # of the engine's latest step: the time of day, or in a replay that of the packets
        self._first: list[Job] = [incidents.interrupt]
        self._saved = self._load(logs, live)
        self._imports = Imports(folder, self._saved.imported)

    def fill(self, site: Site) -> None:
        """Give a site all that was saved, before its detectors are made."""
        self.site, saved, self._saved = site, self._saved, Saved()
        self._lineup = saved.lineup
        site.devices.restore(saved.devices, saved.networks)
        site.devices.after_step.append(self._keep_time)
        site.memory.update(saved.memory)
        site.baseline, site.changes, site.is_kept = saved.baseline, saved.changes, True

    def restore_models(self, *, configured_only: bool) -> None:
        if self._lineup != queries.Lineup() and not configured_only:
            from rimewatch.store import lineup

            lineup.restore(self.folder, self.site, self._lineup)

    def configure(self, named: Path | None, *, learn: bool) -> None:
        """Choose the baseline, before the detectors are configured. A file that is refused changes nothing."""
        self._imports.choose(self.site, named)
        self._habits_at = None
        if self.site.baseline is None and learn:
            self.site.baseline = Baseline(learning=True, after_damage="damaged" in self.troubles())

    def start(self) -> None:
        """Once the detectors are configured. Until then nothing is written."""
        is_new = not (self.folder / database.FILE_NAME).exists()
        self.save(*self._first, saved=(saved := threading.Event()), first=True)
        self.writer.start()
        saved.wait(FIRST_SAVE_S * is_new)  # so that commands find it once the daemon says that it is ready

    def counters(self) -> dict[str, int]:
        """Writes for which the queue had no room, and rows that a table's cap cost."""
        lost = self.writer.lost.copy()
        return {"rows_trimmed": lost.pop("trimmed", 0), "writes_lost": lost.total()}

    def troubles(self) -> dict[str, str]:
        return self.writer.troubles() | ({"baseline_file": self._imports.trouble} if self._imports.trouble else {})

    def record(self, alert: Event, devices: incidents.Devices, *, is_event: bool = True) -> None:
        job = partial(
            incidents.record, line=to_json(alert), devices=devices, describe=self._describe, is_event=is_event
        )
        ours = alert["rimewatch"]
        self.writer.submit(job, f"{'muted ' * ('muted' in ours)}{ours['family']} alerts")

    def record_period(self, status: dict[str, Any], figures: dict[str, Any], stamp: int) -> None:
        status_row, line = to_json(status | {"stamp": stamp}).encode(), to_json(figures)

        def write(db: sqlite3.Connection) -> None:
            rows.put(db, "sensor", [("status", status_row)])
            db.execute("REPLACE INTO statistics VALUES (?, ?)", (stamp, line))

        if not self.writer.is_failing:
            self.writer.submit(partial(_run_all, [write, *self._sighting_jobs()]), "statistics")

    def tick(self) -> None:
        """Call about once a second."""
        if self.writer.is_failing:  # what changes meanwhile is found by comparing, once the disk is back
            return
        detector, now = self.site.detector(BaselineDetector), time.monotonic()
        if self._imports.take(self.site):
            detector.adopt()
            self.save()
        elif not self.writer.is_whole:
            self.save()
        if now >= self._ages_at:
            self._ages_at = now + AGES_EVERY_S
            self._forget_old()
        jobs = self._baseline_jobs(False)
        if jobs or now - self._devices_at >= min(self.site.devices.use()["used"] / DEVICES_A_SECOND, DEVICES_EVERY_S):
            jobs += self._device_jobs(False)
        if now - self._sightings_at >= SIGHTINGS_EVERY_S:
            jobs += self._sighting_jobs()
        if now - self._polled_at >= POLL_S:
            self._polled_at = now
            self.writer.delegate(self._imports.poll)
        if jobs:
            self.writer.submit(partial(_run_all, jobs), "state")

    def save(self, *more: Job, saved: threading.Event | None = None, first: bool = False) -> None:
        """Everything, in one transaction with `more`."""
        anew, self.writer.is_whole = first or not self.writer.is_whole, True
        for mirror in (self._memory, self._habits, self._changes) if anew else ():
            mirror.forget()
        jobs = [*self._device_jobs(anew), *self._sighting_jobs(), *self._baseline_jobs(True), *more]
        self.writer.submit(partial(_run_all, jobs), "state", saved)

    def close(self) -> None:
        self.save()
        self.writer.close()

    def _forget_old(self) -> None:
        """Drop the changes, and the devices with neither habits nor a word from the operator, that are long past."""
        directory, watch = self.site.devices, self.site.detector(BaselineDetector).watch
        latest = min(max((each.last_seen for each in directory), default=0), time.time_ns() // 1000)
        old = range(schema.CLOCK_SET, latest - schema.SITE_DAYS * schema.DAY)
        learned = {profile.id for profile in watch.baseline.devices} if watch else set()
        for device in list(directory):
            if device.last_seen in old and device.id not in learned and not device.known and device.notes == NO_NOTES:
                directory.identities.forget(device)
        if watch:
            for change in [each for each in watch.reporter.log.changes if each.stamp in old and not each.dismissed]:
                watch.reporter.drop(change.key)

    def _keep_time(self, step: Step) -> None:
        if not step.last:  # which runs the clock on, into the future
            self.stamp = step.stamp

    def _load(self, logs: Path, live: bool) -> Saved:
        try:
            saved = self._read()
        except (InputError, OSError) as error:
            self.writer.give_up(f"{error}, so this run neither uses nor changes what is saved")
            return Saved()
        if saved is None or not saved.has_old_logs:
            from rimewatch.store import migration

            saved = saved or Saved(**migration.old_state(self.folder))
            self._first.insert(0, partial(migration.old_incidents, logs=logs, describe=self._describe, final=live))
        return saved

    def _read(self) -> Saved | None:
        for last in (False, True):
            if not (self.folder / database.FILE_NAME).exists():
                return None
            with contextlib.suppress(database.Damaged), database.reading(self.folder) as db:
                saved = load(db)
                if saved or last or not (self.folder / database.COPY_NAME).exists():  # else it has been emptied
                    return saved
            if last:
                (self.folder / database.COPY_NAME).unlink(missing_ok=True)
            self.writer.recover()
        return None

    def _device_jobs(self, anew: bool) -> list[Job]:
        directory, self._devices_at = self.site.devices, time.monotonic()
        changes = directory.take_changes(seen_every_s=86400, everything=anew)
        networks = encode(sorted(directory.networks.learned))
        if not (anew or any(changes) or networks != self._networks):
            return []
        self._networks = networks
        return [partial(_write_devices, changes=changes, networks=networks, anew=anew)]

    def _sighting_jobs(self) -> list[Job]:
        """When each device was last heard is kept apart, so that it costs a page and not every device's record."""
        self._sightings_at = time.monotonic()
        seen = encode({device.id: device.last_seen for device in self.site.devices if device.confirmed}).decode()
        update = """INSERT INTO sightings SELECT key, value FROM json_each(?)
            WHERE key IN (SELECT device FROM sightings)
            ON CONFLICT (device) DO UPDATE SET last_seen = excluded.last_seen WHERE last_seen != excluded.last_seen"""
        return [lambda db: db.execute(update, (seen,)), *self._memory.update(rows.of_memory(self.site.memory))]

    def _baseline_jobs(self, at_once: bool) -> list[Job]:
        if not (watch := self.site.detector(BaselineDetector).watch):
            return [*self._habits.update({}), *self._changes.update({})]
        jobs, (then, learning) = [], self._habits_at or (0, None)
        if at_once or watch.edited or watch.learning != learning or watch.reporter.now - then >= HABITS_EVERY:
            self._habits_at, watch.edited = (watch.reporter.now, watch.learning), False
            jobs += self._habits.update(rows.of_baseline(watch.summarise()))
            proposed = [(each.number, str(each.rule), each.example) for each in watch.baseline.proposed()]
            beside = [("imported", self._imports.state), ("proposed", encode(proposed))]
            jobs.append(lambda db: rows.put(db, "sensor", beside))
        if jobs or watch.reporter.dirty:
            watch.reporter.dirty = False
            jobs += self._changes.update(rows.of_changes(watch.reporter.log))
        return jobs


def _run_all(jobs: Iterable[Job], db: sqlite3.Connection) -> None:
    for job in jobs:
        job(db)


def _write_devices(db: sqlite3.Connection, changes: Changes, networks: bytes, anew: bool) -> None:
    values = {id: value for id, _, value in changes.devices}
    for gone, kept in changes.merged:
        for table, column in schema.NAMING_DEVICES:
            db.execute(f"UPDATE OR IGNORE {table} SET {column} = ? WHERE {column} = ?", (kept, gone))
    read = Decoder(DeviceRecord).decode
    stored = "SELECT key, value FROM devices WHERE key IN (SELECT value FROM json_each(?))"
    renamed = {
        id: record.shown_name
        for id, before in db.execute(stored, (encode(list(values)).decode(),))
        if (record := read(values[id])).stated.name != read(before).stated.name
    }
    if renamed:
        incidents.rename(db, renamed)
    if anew:
        db.execute("DELETE FROM devices")
    db.executemany("DELETE FROM devices WHERE key = ?", zip([*changes.removed, *dict(changes.merged)]))
    described = ((id, value.decode(), to_json(read(value).describe())) for id, value in values.items())
    database.insert(db, "REPLACE INTO devices VALUES {}", described)
    database.insert(db, "REPLACE INTO sightings VALUES {}", (each[:2] for each in changes.devices))
    if anew or changes.removed or changes.merged:
        db.execute("DELETE FROM sightings WHERE device NOT IN (SELECT key FROM devices)")
    rows.put(db, "sensor", [("networks", networks)])
