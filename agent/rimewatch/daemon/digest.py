"""The week in a few lines: incidents, new devices, open questions and the sensor's health."""

import sqlite3
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from rimewatch.eve import Event, notice
from rimewatch.meter.layout import SECOND
from rimewatch.output.readable import SEVERITY_NAMES
from rimewatch.store import queries
from rimewatch.text import counted, span

HOUR = 8  # on Monday, in local time
LISTED = 3  # of each kind


def last_due(now: float) -> float:
    """The latest Monday morning."""
    shifted = datetime.fromtimestamp(now) - timedelta(hours=HOUR)
    return (shifted - timedelta(shifted.weekday())).replace(hour=HOUR, minute=0, second=0, microsecond=0).timestamp()


def digest(db: sqlite3.Connection, since_s: float, status: Mapping[str, Any]) -> Event:
    since = int(since_s * SECOND)
    week = queries.Filter(since=since, muted=False)
    severities = queries.count_incidents(db, week)
    waiting = sum(queries.count_incidents(db, queries.UNHANDLED).values())
    muted = sum(queries.count_incidents(db, week._replace(muted=True)).values())
    newcomers = [each.label for each in queries.records(db) if each.first_seen >= since]
    changes, troubles = queries.pending(db), status["troubles"]
    shares = ", ".join(f"{severities[rank]:,} {name}" for rank, name in SEVERITY_NAMES.items() if rank in severities)
    lines = [
        f"Incidents: {shares or 'none'}" + f"; {muted:,} more silenced" * bool(muted),
        *(f"- {each.headline}" for each in queries.incidents(db, week, "worst", LISTED)),
        *_listed("New devices", newcomers),
        f"Not yet handled: {counted(waiting, 'incident')}",
        *_listed("Changes that wait for your answer", [change.text for change in changes]),
        _health(status),
        *(f"- {trouble}" for trouble in troubles[:LISTED]),
    ]
    counts = {"incident": sum(severities.values()), "new device": len(newcomers), "open question": len(changes)}
    facts = [counted(number, noun) for noun, number in (counts | {"trouble": len(troubles)}).items() if number]
    facts += [f"{counted(waiting, 'earlier incident')} to handle"] * bool(waiting and not severities)
    return notice("digest", ", ".join(facts) or "all quiet", lines=lines)


def _listed(title: str, items: list[str]) -> list[str]:
    return [f"{title}: {len(items) or 'none'}", *(f"- {item}" for item in items[:LISTED])]


def _health(status: Mapping[str, Any]) -> str:
    state = counted(len(status["troubles"]), "trouble") if status["troubles"] else "healthy"
    packets = f"{counted(status['packets'], 'packet')} seen and {status['kernel_drops']:,} dropped"
    return f"Sensor: {state}; running for {span(status['uptime_s'])}, with {packets}"
