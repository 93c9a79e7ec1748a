"""Recording incidents: every alert, before rules and storm control, so that the record is whole."""

import re
import sqlite3
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NamedTuple

import msgspec

from rimewatch.eve import Event, to_json
from rimewatch.incidents.headline import overall_headline

FIRST_EVENTS, LAST_EVENTS = 16, 48  # kept of one incident


class Wording(NamedTuple):
    """It is kept with the incident, since a reader that is to be quick and small cannot load the detectors."""

    source: str
    target: str
    advice: list[str]
    filter: str


Describe = Callable[[Event], Wording]
Devices = tuple[str | None, str | None]  # the ids of its source and target

_PARTY = re.compile(r"(?P<crowd>[\d,]+ hosts, such as |)(?:(?P<name>.+) \((?P<address>[^()]+)\)|(?P<bare>.+))")
_UPSERT = """
INSERT INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL) ON CONFLICT (id) DO UPDATE SET
    (start, end, state, severity, source, target, headline, src_ip, dest_ip, muted) = (
        excluded.start, excluded.end, excluded.state, excluded.severity, excluded.source, excluded.target,
        excluded.headline, excluded.src_ip, excluded.dest_ip, excluded.muted),
    src_device = coalesce(excluded.src_device, src_device), dest_device = coalesce(excluded.dest_device, dest_device),
    handled = CASE WHEN ? THEN NULL ELSE handled END
"""


def record(db: sqlite3.Connection, line: str, devices: Devices, describe: Describe, *, is_event: bool = True) -> None:
    """Take in one alert, given as JSON. Unless `is_event`, it only brings an open incident's counts up to date."""
    alert = msgspec.json.decode(line)
    ours, words, title = alert["rimewatch"], describe(alert), overall_headline(alert)
    id, severity, news = ours["incident"], alert["alert"]["severity"], is_event and bool(ours.get("news"))
    state = "summary" if "summary" in ours else "closed" if ours["state"] == "close" else "open"
    start, end = (_stamp(ours.get(key) or alert["timestamp"]) for key in ("start", "end"))
    sides = words.source, words.target, title, alert["src_ip"], alert["dest_ip"], *devices
    db.execute(
        _UPSERT, (id, start, max(start, end), state, severity, ours["family"], *sides, ours.get("muted_by"), news)
    )
    alert["rimewatch"] = alert.pop("rimewatch") | {"advice": words.advice, "filter": words.filter}  # as its last key
    db.execute("REPLACE INTO alerts VALUES (?, ?)", (id, to_json(alert)))
    if is_event:
        text = next((reason["text"] for reason in ours.get("reasons", ())), title)
        scope = alert["alert"]["signature_id"], ours.get("class"), alert["dest_ip"], alert.get("dest_port", 0)
        event = id, _stamp(alert["timestamp"]), ours["state"], severity, news, text, *scope
        db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", event)
        rowids = db.execute("SELECT rowid FROM events WHERE incident = ? ORDER BY rowid", (id,)).fetchall()
        db.executemany("DELETE FROM events WHERE rowid = ?", rowids[FIRST_EVENTS:-LAST_EVENTS])


def party(address: str, name: str | None, count: int = 1) -> str:
    """An incident's source or target in words. `address` may end in a port."""
    one = f"{name} ({address})" if name else address
    return one if count <= 1 else f"{count:,} hosts, such as {one}"


def rename(db: sqlite3.Connection, names: Mapping[str, str | None]) -> None:
    """List the past incidents of these devices, by id, under their new names. Their alerts stay as they were sent."""
    for side, column in ("source", "src_device"), ("target", "dest_device"):
        query = f"SELECT id, {column}, {side}, headline FROM incidents WHERE {column} IN (SELECT key FROM json_each(?))"
        for id, device, words, title in db.execute(query, (to_json(dict(names)),)).fetchall():
            if parts := _PARTY.fullmatch(words):
                address, name = parts["address"] or parts["bare"], names[device]
                was, now = (each or address.partition(" ")[0] for each in (parts["name"], name))
                title = re.sub(rf"(?<!\S){re.escape(was)}(?![^\s,])", now.replace("\\", r"\\"), title, count=1)
                update = f"UPDATE incidents SET {side} = ?, headline = ? WHERE id = ?"
                db.execute(update, (parts["crowd"] + party(address, name), title, id))


def interrupt(db: sqlite3.Connection) -> None:
    """What is open when a sensor starts was left by one that did not end in order."""
    db.execute("UPDATE incidents SET state = 'interrupted' WHERE state = 'open'")


def _stamp(timestamp: str) -> int:
    return round(datetime.fromisoformat(timestamp).timestamp() * 1e6)
