"""The tables of `state.db`, and the cap and age of each. Every time is a stamp: microseconds since 1970."""

import sqlite3
from typing import NamedTuple

VERSION = 1
DAY = 86_400_000_000
SITE_DAYS = 400  # of devices and pending changes, which age in the sensor's memory
CLOCK_SET = 946_684_800_000_000  # the year 2000. An earlier stamp comes from an unset clock, and says nothing of age.

TABLES = """
CREATE TABLE IF NOT EXISTS devices (key TEXT PRIMARY KEY, value TEXT NOT NULL, described TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS sightings (device TEXT PRIMARY KEY, last_seen INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS habits (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS changes (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS memory (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS sensor (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS decisions (
    id INTEGER PRIMARY KEY, stamp INTEGER NOT NULL, kind TEXT NOT NULL, incident TEXT, until INTEGER,
    undone_by INTEGER, told INTEGER NOT NULL, entry TEXT NOT NULL, effect TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS decisions_by_incident ON decisions (incident);
CREATE TABLE IF NOT EXISTS incidents (
    id TEXT PRIMARY KEY, start INTEGER NOT NULL, end INTEGER NOT NULL, state TEXT NOT NULL, severity INTEGER NOT NULL,
    family TEXT NOT NULL, source TEXT NOT NULL, target TEXT NOT NULL, headline TEXT NOT NULL, src_ip TEXT NOT NULL,
    dest_ip TEXT NOT NULL, src_device TEXT, dest_device TEXT, muted TEXT, handled INTEGER
);
CREATE INDEX IF NOT EXISTS incidents_by_start ON incidents (start);
CREATE INDEX IF NOT EXISTS incidents_to_do ON incidents (handled IS NOT NULL, muted IS NOT NULL, severity, start DESC);
CREATE TABLE IF NOT EXISTS alerts (
    incident TEXT PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, alert TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS alerts_with_mode ON alerts (incident) WHERE instr(alert, '"last_told"');
CREATE TABLE IF NOT EXISTS events (
    incident TEXT NOT NULL REFERENCES incidents ON DELETE CASCADE, stamp INTEGER NOT NULL, state TEXT NOT NULL,
    severity INTEGER NOT NULL, news INTEGER NOT NULL, text TEXT NOT NULL, signature INTEGER NOT NULL, class TEXT,
    dest_ip TEXT NOT NULL, port INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS events_by_incident ON events (incident);
CREATE TABLE IF NOT EXISTS statistics (stamp INTEGER PRIMARY KEY, figures TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS samples (
    incident TEXT NOT NULL, model TEXT NOT NULL, family TEXT NOT NULL, stamp INTEGER NOT NULL, features TEXT NOT NULL,
    rows BLOB NOT NULL, PRIMARY KEY (incident, model)
);
CREATE TABLE IF NOT EXISTS links (
    id INTEGER PRIMARY KEY,
    client TEXT NOT NULL,  -- an `End`
    server TEXT NOT NULL,
    service TEXT NOT NULL,
    addresses TEXT NOT NULL,  -- the client's and the server's when it was first seen
    first INTEGER NOT NULL,  -- in seconds, as are all times of the traffic history
    last_day INTEGER NOT NULL,
    UNIQUE (client, server, service)
);
CREATE INDEX IF NOT EXISTS links_by_server ON links (server);
CREATE TABLE IF NOT EXISTS traffic (
    span INTEGER NOT NULL,
    hour INTEGER NOT NULL,  -- at which the bucket starts, since 1970
    link INTEGER NOT NULL,
    addresses TEXT NOT NULL,  -- empty if they are the link's, and in buckets of more than an hour
    first INTEGER NOT NULL,  -- seconds into the bucket
    last INTEGER NOT NULL,
    connections INTEGER NOT NULL,
    to_server INTEGER NOT NULL,
    to_client INTEGER NOT NULL,
    reads INTEGER NOT NULL,
    writes INTEGER NOT NULL,
    commands INTEGER NOT NULL,
    PRIMARY KEY (span DESC, hour, link, addresses)
) WITHOUT ROWID;
"""

# The columns that follow a device when it turns out to be another one.
NAMING_DEVICES = [("incidents", "src_device"), ("incidents", "dest_device")]


class Limit(NamedTuple):
    """Rows go once `stamp` is `days` old. Past `rows`, the oldest go of whichever `shared_by` has the most."""

    table: str
    stamp: str
    days: int
    rows: int
    shared_by: str = "''"
    only: str = "1"  # the other rows stay, and are bounded where they are made


# The tables that are not listed mirror the sensor's memory, or hang on `incidents`, and have those bounds.
# The traffic history has its own, in `traffic_writer.prune`.
LIMITS = [
    Limit("incidents", "end", 400, 30_000, shared_by="family || (muted IS NULL)"),
    Limit("events", "stamp", 400, 100_000, shared_by="incident"),
    Limit(
        "decisions",
        "coalesce(until, stamp)",
        3650,
        20_000,
        shared_by="kind",
        only="kind != 'mute' OR until OR undone_by",
    ),
    Limit(
        "samples", "stamp", 400, 500, shared_by="family || (incident IN (SELECT coalesce(incident, 0) FROM decisions))"
    ),
    Limit("statistics", "stamp", 14, 21_000),
]


def trim(db: sqlite3.Connection, now: int | None) -> int:
    """Apply the caps, and given the time the ages too. Returns the number of rows that a cap cost."""
    lost = 0
    for table, stamp, days, rows, shared_by, only in LIMITS:
        if now:
            db.execute(f"DELETE FROM {table} WHERE ({only}) AND {stamp} BETWEEN ? AND ?", (CLOCK_SET, now - days * DAY))
        if (excess := db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] - rows) > 0:
            place = f"row_number() OVER (PARTITION BY {shared_by} ORDER BY {stamp} DESC)"
            doomed = f"SELECT rowid FROM {table} WHERE ({only}) ORDER BY {place} DESC, {stamp} LIMIT ?"
            lost += db.execute(f"DELETE FROM {table} WHERE rowid IN ({doomed})", (excess + rows // 100,)).rowcount
    return lost
