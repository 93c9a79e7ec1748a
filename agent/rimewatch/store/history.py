"""Brings what the meter has counted into the traffic history, seldom enough to spare an SD card."""

import sqlite3
from functools import partial

from rimewatch.meter.app.names.dns import Resolved
from rimewatch.meter.layout import SECOND, Step
from rimewatch.meter.meter import Meter
from rimewatch.site.device import Merged
from rimewatch.site.directory import Directory
from rimewatch.site.link_counts import HistorySettings, LinkHour
from rimewatch.site.links import Links, is_personal
from rimewatch.store import traffic_writer
from rimewatch.store.writer import Writer
from rimewatch.times import DAY

FIRST_SAVE = 5 * SECOND  # the pause doubles from this ...
LIVE_SAVE = 600 * SECOND  # ... up to this
REPLAY_SAVE = 1800 * SECOND
HURRIED_SAVE = 30 * SECOND  # the least pause after which an incident brings a save forward
PRUNE_EVERY = 3600 * SECOND
MOST_WAITING = 8192  # rows in the meter
MOST_QUEUED = 10_000  # rows that wait for a failing disk
ROWS_A_JOB = 2  # by which a replay weighs a save, so that it does not run far ahead of the disk
STILL_NEW = 8 * DAY * SECOND


class History:
    def __init__(self, devices: Directory, meter: Meter, writer: Writer, *, live: bool) -> None:
        self._devices, self._meter, self._writer = devices, meter, writer
        self._links, self._settings = Links(devices), HistorySettings()
        self._is_live = live
        self._longest_pause = LIVE_SAVE if live else REPLAY_SAVE
        self._pause = FIRST_SAVE if live else REPLAY_SAVE
        self._time = self._stamp = self._saved_at = self._due = self._prune_due = 0
        self._queued = self._unsaved = 0
        self._personal: set[str] = set()
        devices.subscribe(Resolved, devices.hostnames.resolved)
        devices.after_step.append(self.observe)

    def configure(self, settings: HistorySettings) -> None:
        self._settings, self._links.keeps_browsing, self._prune_due = settings, settings.browsing, 0
        self._meter.count_traffic(settings.days > 0)

    def observe(self, step: Step) -> None:
        self._time, self._stamp = step.time, step.stamp
        for news in self._devices.news:
            if type(news) is Merged:
                self._writer.submit(partial(traffic_writer.merge, gone=news.gone, kept=news.device.id), "traffic")
        if step.time and not self._due:
            self._due = step.time + self._pause
        if step.last or 0 < self._due <= step.time or self._meter.traffic_waiting > MOST_WAITING:
            self.save()

    def hurry(self) -> None:
        """Somebody will want to look: an incident has opened."""
        self._due = min(self._due, max(self._time + SECOND, self._saved_at + HURRIED_SAVE))

    def save(self) -> None:
        self._pause = min(2 * self._pause, self._longest_pause)
        self._saved_at, self._due = self._time, self._time + self._pause
        rows, prunes = self._links.rows(self._meter.take_traffic()), self._time >= self._prune_due
        if self._writer.is_failing and self._queued >= MOST_QUEUED:
            self._unsaved += len(rows)
            return
        self._queued = self._queued + len(rows) if self._writer.is_failing else 0
        if prunes:
            self._prune_due = self._time + PRUNE_EVERY
        if (personal := self._newly_personal()) or rows or prunes:
            job = partial(_write, rows, personal, self._settings if prunes else None)
            self._writer.submit(job, "traffic", weight=1 if self._is_live else 1 + len(rows) // ROWS_A_JOB)

    def counters(self) -> dict[str, int]:
        return {"links_folded": self._links.folded + self._meter.traffic_folded, "links_unsaved": self._unsaved}

    def _newly_personal(self) -> list[str]:
        """An old device's word is not enough, or an intruder could erase where it has been by posing as a PC."""
        if self._settings.browsing:
            return []
        before, self._personal = (
            self._personal,
            {
                device.id
                for device in self._devices
                if is_personal(device) and (device.stated.kind or self._stamp - device.first_seen < STILL_NEW)
            },
        )
        return sorted(self._personal - before)


def _write(rows: list[LinkHour], personal: list[str], limits: HistorySettings | None, db: sqlite3.Connection) -> None:
    traffic_writer.forget_browsing(db, personal)
    traffic_writer.add(db, rows)
    if limits:
        traffic_writer.prune(db, limits)
