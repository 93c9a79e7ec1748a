"""Whether each controller runs, to judge by the last stop or start that anybody gave it."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from rimewatch.store.queries import Incident


class LastTold(NamedTuple):
    mode: str  # stop or run
    at: str  # the time of the last command in the incident
    incident: Incident
    runs_anyway: bool  # the operator has said so since: it was started by hand, or the stop was a false alarm


def last_told(db: sqlite3.Connection, controller: str | None = None) -> Iterator[LastTold]:
    """For each controller that was ever stopped or started, the latest first; or for one, by its id or address."""
    # The test of `alert` is spelt as in its index. With max(), SQLite takes the other columns from that same row.
    latest = """SELECT id, max(end) FROM alerts CROSS JOIN incidents ON id = incident
        WHERE instr(alert, '"last_told"') AND family = 'ics_command' AND (?1 IS NULL OR ?1 IN (dest_device, dest_ip))
        GROUP BY coalesce(dest_device, dest_ip) ORDER BY 2 DESC"""
    told = """SELECT json_extract(alert, '$.rimewatch.last_told'), json_extract(alert, '$.rimewatch.commands[#-1].at'),
        incidents.* FROM incidents JOIN alerts ON incident = id WHERE id = ?"""
    for id, _ in db.execute(latest, (controller,)):
        mode, at, *columns = db.execute(told, (id,)).fetchone()
        incident = Incident._make(columns)
        if mode:
            yield LastTold(mode, at, incident, mode == "stop" and _runs_anyway(db, incident))


def stopped(db: sqlite3.Connection) -> list[LastTold]:
    """Those that stand still, as far as anybody has said. A retired one is meant to."""
    retired = "SELECT 1 FROM devices WHERE key = ? AND json_extract(described, '$.retired')"
    found = (each for each in last_told(db) if each.mode == "stop" and not each.runs_anyway)
    return [each for each in found if not db.execute(retired, (each.incident.dest_device,)).fetchone()]


def _runs_anyway(db: sqlite3.Connection, incident: Incident) -> bool:
    query = """SELECT 1 FROM decisions WHERE incident = ? AND stamp >= ? AND undone_by IS NULL
        AND (kind = 'running' OR json_extract(entry, '$.false_alarm'))"""
    return bool(db.execute(query, (incident.id, incident.end)).fetchone())
