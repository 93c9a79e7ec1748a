"""What the operator is told from the store unasked: the weekly digest, Home Assistant's counts and a fleet's report."""

import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rimewatch.daemon.digest import digest, last_due
from rimewatch.daemon.fleet_report import FleetReporter
from rimewatch.errors import InputError
from rimewatch.eve import Event
from rimewatch.output.router import Router
from rimewatch.output.sink import Overview
from rimewatch.store import queries
from rimewatch.store.database import reading

log = logging.getLogger(__name__)

COUNT_EVERY_S = 2
RETRY_S = 600
LONGEST_WEEK_S = 366 * 86400  # a longer one is a clock that has been set
SETTLE_S = 30  # after a start, troubles have shown by then


class Briefing:
    """The store is read on another thread. `memory` outlives the process."""

    def __init__(
        self, state: Path, outputs: Router, memory: dict[str, Any], status: Callable[[], Mapping[str, Any]]
    ) -> None:
        self._state, self._outputs, self._memory, self._status = state, outputs, memory, status
        self._reader: threading.Thread | None = None
        self._written: deque[tuple[Event, float]] = deque()  # a digest, with the time up to which it tells
        self._digest_at, self._count_at = time.monotonic() + SETTLE_S, 0.0
        self._revision = ""
        self._unhandled: dict[int, int] | None = None
        self._fleet = FleetReporter(outputs.origin, status)

    def tick(self, troubles: list[str], interval_s: float = 60) -> None:
        """Call it about once a second. A fleet's console hears from it every `interval_s`, and at least each minute."""
        if self._written:
            event, self._memory["told_until"] = self._written.popleft()
            self._outputs.send(event)
        for_fleet = self._fleet.messages(troubles, interval_s) if self._outputs.reports_to_fleet() else ()
        self._outputs.origin.overview = Overview(self._unhandled, troubles, *for_fleet)
        if self._reader and self._reader.is_alive():
            return
        now, steady = time.time(), time.monotonic()
        if not 0 <= now - self._memory.get("told_until", 0) < LONGEST_WEEK_S:
            self._memory["told_until"] = now
        if self._memory["told_until"] < last_due(now) and steady >= self._digest_at:
            self._digest_at = steady + RETRY_S
            self._read(self._write_digest, self._memory["told_until"], now, self._status())
        elif steady >= self._count_at and self._outputs.shows_overview():
            self._count_at = steady + COUNT_EVERY_S
            self._read(self._count)

    def _read(self, job: Callable[..., None], *arguments: Any) -> None:
        def run() -> None:
            try:
                with reading(self._state) as db:
                    job(db, *arguments)
            except InputError as error:  # the store reports its own troubles
                log.debug("%s", error)

        self._reader = threading.Thread(target=run, name="briefing", daemon=True)
        self._reader.start()

    def _write_digest(self, db: sqlite3.Connection, since: float, until: float, status: Mapping[str, Any]) -> None:
        self._written.append((digest(db, since, status), until))

    def _count(self, db: sqlite3.Connection) -> None:
        if (revision := queries.revision(db)) != self._revision:
            self._revision, self._unhandled = revision, queries.count_incidents(db, queries.UNHANDLED)
        if self._outputs.reports_to_fleet():
            self._fleet.read(db, revision)
