"""A daemon's incidents, past and open: what its logs say, brought up to date by the daemon if it runs."""

import contextlib
import math
import os
import re
from pathlib import Path
from typing import NamedTuple

from rimewatch.capture.evidence.settings import FOLDER_NAME
from rimewatch.daemon.status_socket import NoDaemon, fetch
from rimewatch.errors import InputError
from rimewatch.eve import Event
from rimewatch.output.storm import SUMMARY_PREFIX
from rimewatch.views.logs import read_logs
from rimewatch.views.story import Alert

SHORT_DIGITS = 8


class Record(NamedTuple):
    alert: Alert  # the latest
    state: str  # open, closed, summary, or interrupted if the daemon ended without closing it
    evidence: Path | None  # if the file is still there

    @property
    def short_id(self) -> str:
        return self.alert.rimewatch.incident[: SHORT_DIGITS + len(SUMMARY_PREFIX) * (self.state == "summary")]


class Records(NamedTuple):
    records: list[Record]  # the earliest first
    notes: list[str]


def incidents(logs: Path, socket: Path, *, since: float = -math.inf, prefix: str = "") -> Records:
    """Those that are open or went on after `since`, and whose ID starts with `prefix`."""
    live: list[Alert] = []
    with contextlib.suppress(NoDaemon):
        live = [Alert.of(each, whole=True) for each in fetch(socket, list[Event])]
    open_ids = {alert.rimewatch.incident for alert in live}

    def wanted(alert: Alert) -> bool:
        incident = alert.rimewatch.incident
        return incident.startswith(prefix) and (alert.end >= since or incident in open_ids)

    story = read_logs(sorted(logs.glob("eve.json*")), wanted)
    for alert in filter(wanted, live):
        story.add(alert)
    if story.incidents_dropped:
        story.notes.append(f"{story.incidents_dropped:,} more, older or less severe, are left out; narrow --since.")
    alerts = sorted(story.incidents.values(), key=lambda alert: alert.start)
    return Records([Record(each, _state(each, open_ids), _evidence(each, logs)) for each in alerts], story.notes)


def incident(logs: Path, socket: Path, prefix: str) -> Record:
    if not re.fullmatch(f"({SUMMARY_PREFIX})?[0-9a-f]+", prefix := prefix.strip().lower()):
        raise InputError(f"{prefix}: not an incident's ID, which `rimewatch incidents` lists")
    found = incidents(logs, socket, prefix=prefix).records
    if len(found) > 1:
        raise InputError(f"{prefix}: the IDs of {len(found):,} incidents start so; give more of it")
    if not found:
        kept = next((logs / FOLDER_NAME).glob(f"*-{prefix}*.pcapng"), None)
        raise InputError(f"{prefix}: no such incident in {logs}" + (f", but its packets are in {kept}" if kept else ""))
    return found[0]


def _state(alert: Alert, open_ids: set[str]) -> str:
    if alert.rimewatch.incident.startswith(SUMMARY_PREFIX):
        return "summary"
    if alert.rimewatch.state == "close":
        return "closed"
    return "open" if alert.rimewatch.incident in open_ids else "interrupted"


def _evidence(alert: Alert, logs: Path) -> Path | None:
    path = logs / FOLDER_NAME / Path(alert.rimewatch.evidence or "").name
    return path if os.path.isfile(path) else None
