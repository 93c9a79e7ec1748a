"""Whether each controller runs, to judge by the last stop or start that anybody gave it."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from rimewatch.store.queries import Incident

SEARCHED = 50  # of one controller's incidents, the latest first


class LastTold(NamedTuple):
    mode: str  # stop or run
    at: str  # the time of the last command in the incident
    incident: Incident
    runs_anyway: bool  # the operator has said so since: it was started by hand, or the stop was a false alarm


def last_told(db: sqlite3.Connection, controller: str | None = None) -> Iterator[LastTold]:
    """For each controller that was ever stopped or started, the latest first; or for one, by its id or address."""
    latest = """SELECT coalesce(dest_device, dest_ip), id FROM incidents
        WHERE family = 'ics_command' AND (?1 IS NULL OR ?1 IN (dest_device, dest_ip)) ORDER BY end DESC"""
    told = """SELECT json_extract(alert, '$.rimewatch.last_told'), json_extract(alert, '$.rimewatch.commands[#-1].at')
        FROM alerts WHERE incident = ? AND instr(alert, '"last_told"')"""
    searched = Counter[str]()
    for key, id in db.execute(latest, (controller,)):
        searched[key] += 1
        if searched[key] <= SEARCHED and (row := db.execute(told, (id,)).fetchone()) and row[0]:
            searched[key] = SEARCHED
            incident = Incident._make(db.execute("SELECT * FROM incidents WHERE id = ?", (id,)).fetchone())
            yield LastTold(row[0], row[1], incident, row[0] == "stop" and _runs_anyway(db, incident))


def stopped(db: sqlite3.Connection) -> list[LastTold]:
    """Those that stand still, as far as anybody has said. A retired one is meant to."""
    retired = "SELECT 1 FROM devices WHERE key = ? AND json_extract(described, '$.retired')"
    found = (each for each in last_told(db) if each.mode == "stop" and not each.runs_anyway)
    return [each for each in found if not db.execute(retired, (each.incident.dest_device,)).fetchone()]


def _runs_anyway(db: sqlite3.Connection, incident: Incident) -> bool:
    query = """SELECT 1 FROM decisions WHERE incident = ? AND stamp >= ? AND undone_by IS NULL
        AND (kind = 'running' OR json_extract(entry, '$.false_alarm'))"""
    return bool(db.execute(query, (incident.id, incident.end)).fetchone())
