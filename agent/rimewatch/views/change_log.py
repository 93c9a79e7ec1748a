"""The dated log of changes to controllers: every command that an incident lists, planned work and muted ones too."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from rimewatch.eve import Event
from rimewatch.incidents.headline import headline, party
from rimewatch.store import queries

FAMILY = "ics_command"
OUTCOMES = {"accepted": "Accepted", "refused": "Refused", "unanswered": "No answer seen"}


class Entry(NamedTuple):
    moment: float
    controller: str
    by: str
    what: str
    outcome: str
    severity: int
    muted_by: str  # the rule or maintenance window that covered it
    incident: str


def change_log(alerts: Iterable[Event]) -> list[Entry]:
    """From the latest alert of each incident. The latest entry comes first."""
    entries = [entry for alert in alerts if alert["rimewatch"]["family"] == FAMILY for entry in _entries(alert)]
    return sorted(entries, key=lambda entry: -entry.moment)


def recorded_changes(
    db: sqlite3.Connection, incidents: Iterable[queries.Incident], devices: Mapping[str, queries.Described]
) -> list[Entry]:
    """Those of some incidents in the store, under the names that the devices have now. `devices` is by id."""

    def renamed(incident: queries.Incident) -> Event:
        alert = queries.alert(db, incident.id)
        for key, id in ("src_name", incident.src_device), ("dest_name", incident.dest_device):
            if name := id and devices.get(id, {}).get("name"):
                alert["rimewatch"][key] = name
        return alert

    return change_log(map(renamed, incidents))


def _entries(alert: Event) -> Iterator[Entry]:
    ours = alert["rimewatch"]

    def entry(timestamp: str, what: str, outcome: str = "") -> Entry:
        return Entry(
            datetime.fromisoformat(timestamp).timestamp(),
            party(alert, "dest"),
            party(alert, "src"),
            what,
            OUTCOMES.get(outcome, ""),
            alert["alert"]["severity"],
            ours.get("muted_by", ""),
            ours["incident"],
        )

    for command in ours.get("commands", ()):
        times = f", {command['times']:,} times" if command["times"] > 1 else ""
        yield entry(command["at"], f"Told to {command['action']}{times}", command["outcome"])
    if omitted := ours.get("commands_omitted"):
        yield entry(ours["end"], f"{omitted:,} more commands up to this time, which the incident had no room for")
    if not ours.get("commands"):  # an alert about something else, in CEF or words, or of an earlier release
        yield entry(ours.get("start") or alert["timestamp"], headline(alert))
