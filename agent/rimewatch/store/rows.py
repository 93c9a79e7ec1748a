"""The sensor's memory as rows of JSON under keys, so that a save, or an undo, touches only what differs."""

import sqlite3
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec.json import decode, encode

from rimewatch.detect.baseline.baseline import Baseline, Profile
from rimewatch.detect.baseline.changes import Change, ChangeLog
from rimewatch.store import database
from rimewatch.store.writer import Job

Rows = dict[str, bytes]


def read(db: sqlite3.Connection, table: str) -> Rows:
    return dict(db.execute(f"SELECT key, CAST(value AS BLOB) FROM {table} ORDER BY rowid"))


def put(db: sqlite3.Connection, table: str, rows: Iterable[tuple[str, bytes]]) -> None:
    upsert = "ON CONFLICT (key) DO UPDATE SET value = excluded.value WHERE value != excluded.value"
    database.insert(db, f"INSERT INTO {table} VALUES {{}} {upsert}", ((key, value.decode()) for key, value in rows))


class Mirror:
    """Keeps a table equal to the rows that it was last given."""

    def __init__(self, table: str) -> None:
        self._table = table
        self._saved: dict[str, int] | None = None

    def forget(self) -> None:
        self._saved = None

    def update(self, rows: Rows) -> list[Job]:
        saved, self._saved = self._saved, {key: hash(value) for key, value in rows.items()}
        if saved == self._saved:
            return []
        changed = [(key, value) for key, value in rows.items() if not saved or saved.get(key) != hash(value)]
        kept = self._saved

        def write(db: sqlite3.Connection) -> None:
            gone = [row for row in db.execute(f"SELECT key FROM {self._table}") if row[0] not in kept]
            db.executemany(f"DELETE FROM {self._table} WHERE key = ?", gone)
            put(db, self._table, changed)

        return [write]


def of_memory(memory: Mapping[str, Mapping[str, Any]], prefix: str = "") -> Rows:
    return {f"{prefix}{name} {key}": encode(value) for name, values in memory.items() for key, value in values.items()}


def memory_in(rows: Rows, prefix: str = "") -> dict[str, dict[str, Any]]:
    memory: dict[str, dict[str, Any]] = {}
    for key, value in rows.items():
        if key.startswith(prefix):
            name, _, rest = key.removeprefix(prefix).partition(" ")
            memory.setdefault(name, {})[rest] = decode(value)
    return memory


def of_baseline(baseline: Baseline) -> Rows:
    rest = msgspec.structs.replace(baseline, devices=[], sections={}, site=[], memory={})
    profiles = {f"device {profile.id}": encode(profile) for profile in baseline.devices}
    return {"baseline": encode(rest)} | profiles | of_memory(baseline.sections, "section ")


def baseline_in(rows: Rows) -> Baseline:
    baseline = decode(rows["baseline"], type=Baseline)
    baseline.devices = [decode(value, type=Profile) for key, value in rows.items() if key.startswith("device ")]
    baseline.sections = memory_in(rows, "section ")
    return baseline


def of_changes(log: ChangeLog) -> Rows:
    """Each with what a reader needs to list it."""
    waiting = set(map(id, log.waiting()))
    return {
        encode(each.key).decode(): encode(
            msgspec.to_builtins(each) | {"number": each.number, "rank": each.rank, "waits": id(each) in waiting}
        )
        for each in log.changes
    }


def changes_in(rows: Rows, baseline: Baseline) -> ChangeLog:
    changes = sorted((decode(value, type=Change) for value in rows.values()), key=lambda change: change.stamp)
    log = ChangeLog(baseline=baseline.id, changes=changes)
    log.forget_accepted(baseline)
    return log
