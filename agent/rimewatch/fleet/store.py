"""`fleet.db`: the sites that the console has heard of, and their incidents. Times are in seconds since 1970."""

import contextlib
import logging
import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rimewatch.errors import InputError
from rimewatch.files import create, make_folder
from rimewatch.fleet.messages import seconds
from rimewatch.output.site_report import ListedIncident, SiteReport
from rimewatch.store import database
from rimewatch.times import DAY

log = logging.getLogger(__name__)

FILE_NAME = "fleet.db"
VERSION = 1
MAX_INCIDENTS = 30_000
KEPT_S = 400 * DAY
STORING_S = 10  # an alert may be sent this long before its sensor's store, and so its list, has it

TABLES = """
CREATE TABLE IF NOT EXISTS console (id TEXT NOT NULL, dropped INTEGER NOT NULL, paged INTEGER NOT NULL);
INSERT INTO console SELECT lower(hex(randomblob(8))), 0, 0 WHERE NOT EXISTS (SELECT 1 FROM console);
CREATE TABLE IF NOT EXISTS sites (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS incidents (
    site TEXT NOT NULL, id TEXT NOT NULL, start REAL NOT NULL, state TEXT NOT NULL, severity INTEGER NOT NULL,
    family TEXT NOT NULL, headline TEXT NOT NULL, handled INTEGER NOT NULL,
    as_of REAL NOT NULL,  -- by the site's clock
    listed INTEGER NOT NULL,  -- it has been in one of the site's lists
    PRIMARY KEY (site, id)
);
CREATE INDEX IF NOT EXISTS incidents_to_do ON incidents (handled, severity, start DESC, site);
CREATE INDEX IF NOT EXISTS incidents_by_start ON incidents (start);
"""
_UPSERT = """
INSERT INTO incidents VALUES (:site, :id, :start, :state, :severity, :family, :headline, :handled, :as_of, :listed)
ON CONFLICT DO UPDATE SET (state, severity, headline, as_of) = (:state, :severity, :headline, :as_of),
    handled = CASE WHEN :listed THEN :handled ELSE handled AND NOT :is_news END, listed = listed OR :listed
WHERE :listed OR as_of <= :as_of  -- an alert that was long on its way changes nothing that a later list has said
"""


class Site(msgspec.Struct):
    key: str  # its level in the topic
    heard: float = 0
    online: bool = True  # by the broker's word
    report: SiteReport | None = None
    paged: bool = False  # its silence has been told
    forgotten: bool = False  # kept, or its retained messages would bring it back
    former_run: str = ""
    shared_at: float = 0  # when two sensors last took turns under its topic
    listed: tuple[str, float, bool] = ("", 0, False)  # its last list's run and time, and whether that was complete

    @property
    def name(self) -> str:
        return self.report.name if self.report and self.report.name.strip() else self.key


class Incident(NamedTuple):
    site: str
    id: str
    start: float
    state: str
    severity: int
    family: str
    headline: str
    handled: int


class Filter(NamedTuple):
    """Whatever is None does not matter."""

    handled: bool | None = None
    site: str | None = None
    severity: int | None = None  # this or worse
    text: str | None = None

    def source(self) -> tuple[str, dict[str, Any]]:
        tests = {
            "handled": "handled = :handled",
            "site": "site = :site",
            "severity": "severity <= :severity",
            "text": "instr(lower(site || ' ' || id || ' ' || family || ' ' || headline), lower(:text))",
        }
        given = {name: value for name, value in self._asdict().items() if value is not None}
        table = "incidents NOT INDEXED" if self.text else "incidents"  # a search reads every row anyway
        return f"FROM {table} WHERE {' AND '.join(tests[name] for name in given) or 1}", given


class Store:
    """One thread at a time may use it. Changes last once `db` has committed."""

    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        path = folder / FILE_NAME
        try:
            self._open(path)
        except (sqlite3.Error, msgspec.DecodeError) as error:
            if isinstance(error, sqlite3.Error) and not database.is_damage(error):
                raise InputError(f"{path}: {error}") from None
            log.warning("%s was damaged and is set aside; the sites will list their unhandled incidents again", path)
            for suffix in ("-shm", "-wal", ""):
                with contextlib.suppress(FileNotFoundError):
                    os.replace(f"{path}{suffix}", f"{path}.damaged{suffix}")
            self._open(path)

    def _open(self, path: Path) -> None:
        if not path.exists():
            os.close(create(path, 0o600))
        self.db = sqlite3.connect(path, check_same_thread=False)
        try:
            if (found := self.db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                raise InputError(f"{path}: has format {found}, from a newer Rimewatch; this one reads format {VERSION}")
            self.db.executescript(
                f"""PRAGMA journal_mode = WAL; PRAGMA cache_size = -256; PRAGMA journal_size_limit = {4 << 20};
                BEGIN; {TABLES} PRAGMA user_version = {VERSION}; COMMIT;"""
            )
            database.check(self.db)
            self.sites()
        except BaseException:
            self.db.close()
            raise
        self.id, self.dropped, self.paged = self.db.execute("SELECT * FROM console").fetchone()

    def sites(self) -> dict[str, Site]:
        return {key: msgspec.json.decode(value, type=Site) for key, value in self.db.execute("SELECT * FROM sites")}

    def save(self, sites: Iterable[Site]) -> None:
        rows = ((site.key, msgspec.json.encode(site).decode()) for site in sites)
        self.db.executemany("REPLACE INTO sites VALUES (?, ?)", rows)

    def save_paged(self) -> None:
        """Whether the operator has been told that the console hears nothing."""
        self.db.execute("UPDATE console SET paged = ?", (self.paged,))

    def remove(self, key: str) -> None:
        self.db.execute("DELETE FROM sites WHERE key = ?", (key,))
        self.db.execute("DELETE FROM incidents WHERE site = ?", (key,))

    def add_alert(self, site: str, incident: ListedIncident, as_of: float, now: float, *, is_news: bool) -> None:
        self.db.execute(_UPSERT, _row(site, incident, as_of, now) | {"listed": False, "is_news": is_news})

    def add_list(self, site: str, incidents: list[ListedIncident], as_of: float, now: float) -> None:
        rows = (_row(site, each, as_of, now) | {"listed": True, "is_news": False} for each in incidents)
        self.db.executemany(_UPSERT, rows)

    def settle(self, site: str, as_of: float) -> None:
        """Mark as handled what the complete list of that time has left out."""
        query = """UPDATE incidents SET handled = 1, as_of = :as_of, state = replace(state, 'open', 'closed')
            WHERE site = :site AND NOT handled AND as_of < :as_of - :storing_s * (NOT listed)"""
        self.db.execute(query, {"site": site, "as_of": as_of, "storing_s": STORING_S})

    def trim(self, now: float) -> None:
        """Past the cap, the site that has the most loses its handled incidents, and then its mildest and oldest."""
        self.db.execute("DELETE FROM incidents WHERE handled = 1 AND start < ?", (now - KEPT_S,))
        if (excess := self.db.execute("SELECT count(*) FROM incidents").fetchone()[0] - MAX_INCIDENTS) > 0:
            place = "row_number() OVER (PARTITION BY site ORDER BY handled, severity, start DESC)"
            doomed = f"SELECT rowid FROM incidents ORDER BY {place} DESC LIMIT ?"
            query = f"DELETE FROM incidents WHERE rowid IN ({doomed})"
            self.dropped += self.db.execute(query, (excess + MAX_INCIDENTS // 20,)).rowcount
            self.db.execute("UPDATE console SET dropped = ?", (self.dropped,))

    def incidents(self, which: Filter, limit: int = -1, offset: int = 0) -> list[Incident]:
        """The unhandled come worst first, and any others latest first."""
        source, values = which.source()
        order = "severity, start DESC" if which.handled is False else "start DESC"
        query = f"SELECT {', '.join(Incident._fields)} {source} ORDER BY {order}"
        return list(map(Incident._make, self.db.execute(f"{query} LIMIT {limit:d} OFFSET {offset:d}", values)))

    def count(self, which: Filter) -> int:
        source, values = which.source()
        return self.db.execute(f"SELECT count(*) {source}", values).fetchone()[0]

    def unhandled(self, site: str) -> tuple[int, ...]:
        """How many there are of each severity, from high to note."""
        query = "SELECT severity, count(*) FROM incidents WHERE site = ? AND NOT handled GROUP BY 1"
        found = dict(self.db.execute(query, (site,)))
        return tuple(found.get(severity, 0) for severity in (1, 2, 3, 4))


def _row(site: str, incident: ListedIncident, as_of: float, now: float) -> dict[str, Any]:
    """A site whose clock is ahead must not hold the top of the list."""
    return msgspec.structs.asdict(incident) | {"site": site, "start": min(seconds(incident.start), now), "as_of": as_of}
