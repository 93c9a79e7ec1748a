"""Writes the report and the list of incidents that a sensor keeps on the broker for a fleet's console."""

import os
import sqlite3
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rimewatch import eve
from rimewatch.output.sink import Origin
from rimewatch.output.site_report import LONGEST_PAUSE_S, IncidentList, ListedIncident, SiteReport
from rimewatch.site.kinds import BOTH_WAYS
from rimewatch.store import controllers, queries

MAX_UNHANDLED = 50  # the worst. As they are handled the rest move up, so each is listed in the end.
MAX_HANDLED = 20  # the latest
MAX_NAMED = 10  # troubles, and stopped controllers
MAX_TEXT = 300


class _Stored(NamedTuple):
    revision: str
    read_at: float
    unhandled: dict[int, int]
    stopped: list[str]
    devices: int
    partly_seen: int
    listing: IncidentList


class FleetReporter:
    def __init__(self, origin: Origin, status: Callable[[], Mapping[str, Any]]) -> None:
        self._origin, self._status, self._run = origin, status, os.urandom(8).hex()
        self._stored: _Stored | None = None
        self._report: SiteReport | None = None
        self._reported: object = None  # what the report was made from
        self._reported_at = 0.0

    def messages(self, troubles: list[str], interval_s: float) -> tuple[SiteReport | None, IncidentList | None]:
        """For the capture loop to call, so that the reports end if it hangs."""
        stored, every_s = self._stored, min(interval_s, LONGEST_PAUSE_S)
        facts = troubles, stored and stored.revision
        if facts != self._reported or time.monotonic() - self._reported_at >= every_s:
            self._reported, self._reported_at = facts, time.monotonic()
            self._report = stored and self._write(stored, troubles, every_s)
        return self._report, stored and stored.listing

    def read(self, db: sqlite3.Connection, revision: str) -> None:
        """On another thread. The list keeps its time while its content is the same, and so is not sent again."""
        before = self._stored
        if before and before.revision == revision and time.monotonic() - before.read_at < LONGEST_PAUSE_S:
            return
        unhandled = queries.count_incidents(db, queries.UNHANDLED)
        incidents, complete = _incidents(db), sum(unhandled.values()) <= MAX_UNHANDLED
        listing = IncidentList(timestamp=eve.now(), run=self._run, complete=complete, incidents=incidents)
        if before and (before.listing.incidents, before.listing.complete) == (incidents, complete):
            listing = before.listing
        seen = [each.seen for each in queries.brief_devices(db) if not each.retired]
        partly_seen = len(seen) - seen.count(BOTH_WAYS)
        stopped = [each.incident.target for each in controllers.stopped(db) if not each.incident.muted][:MAX_NAMED]
        self._stored = _Stored(revision, time.monotonic(), unhandled, stopped, len(seen), partly_seen, listing)

    def _write(self, stored: _Stored, troubles: list[str], every_s: float) -> SiteReport:
        status = self._status()
        high, medium, low, notes = (stored.unhandled.get(severity, 0) for severity in (1, 2, 3, 4))
        models = status["lineup"]["models"]
        return SiteReport(
            timestamp=eve.now(),
            run=self._run,
            every_s=every_s,
            name=self._origin.site,
            console=self._origin.console_url(),
            version=status["version"],
            model=", ".join(each["label"] for each in models if each["role"] == "live"),
            shadow=next((each["label"] for each in models if each["role"] == "shadow"), None),
            troubles=[each[:MAX_TEXT] for each in troubles[:MAX_NAMED]],
            stopped=stored.stopped,
            devices=stored.devices,
            partly_seen=stored.partly_seen,
            unhandled=(high, medium, low, notes),
        )


def _incidents(db: sqlite3.Connection) -> list[ListedIncident]:
    waiting = queries.incidents(db, queries.UNHANDLED, "worst", MAX_UNHANDLED)
    query = "SELECT * FROM incidents WHERE handled IS NOT NULL ORDER BY handled DESC LIMIT ?"
    handled = map(queries.Incident._make, db.execute(query, (MAX_HANDLED,)))
    return [
        ListedIncident(
            each.id,
            eve.timestamp(each.start),
            each.state,
            each.severity,
            each.family,
            each.headline[:MAX_TEXT],
            handled=each.handled is not None,
        )
        for each in (*waiting, *handled)
    ]
