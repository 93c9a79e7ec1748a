"""What the commands and the console read from the store. It imports nothing of the packet path."""

import re
import sqlite3
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from rimewatch.errors import InputError
from rimewatch.eve import Event, timestamp, to_json
from rimewatch.site.record import DeviceRecord, look_up

SHORT_DIGITS = 8

Described = dict[str, Any]  # a line of `rimewatch devices --json`


_DESCRIBED = "SELECT key, described, last_seen FROM devices JOIN sightings ON device = key"


class Brief(msgspec.Struct, gc=False):
    """What devices are searched, sorted and counted by."""

    addresses: list[str]
    first_seen: str
    id: str = ""
    last_stamp: int = 0
    name: str | None = None
    mac: str | None = None
    vendor: str | None = None
    model: str | None = None
    kind: str | None = None
    zone: str | None = None
    owner: str | None = None
    seen: str | None = None
    critical: bool = False
    retired: bool = False


class Incident(NamedTuple):
    id: str
    start: int
    end: int
    state: Literal["open", "closed", "interrupted", "summary"]  # interrupted: the sensor ended without closing it
    severity: int
    family: str
    source: str  # in words, such as "Filler PLC (192.168.50.11)"
    target: str  # empty for news of one device
    headline: str
    src_ip: str
    dest_ip: str
    src_device: str | None
    dest_device: str | None
    muted: str | None  # the rule that hid it
    handled: int | None  # the decision that dealt with it

    @property
    def short_id(self) -> str:
        return self.id[: self.id.find("-") + 1 + SHORT_DIGITS]


class Update(NamedTuple):
    """One alert of an incident."""

    stamp: int
    state: str  # open, update or close
    severity: int
    news: bool
    text: str


class Decision(msgspec.Struct, kw_only=True):
    """A line of the journal."""

    id: int = 0
    stamp: int = 0
    by: str = ""
    kind: str  # the action's tag
    summary: str
    lines: list[str] = []  # what else it changes, or leaves
    note: str = ""
    incident: str | None = None
    devices: list[str] = []
    false_alarm: bool = False
    starts: int | None = None
    until: int | None = None
    undoes: int | None = None
    undone_by: int | None = None


class Lineup(msgspec.Struct, frozen=True):
    """Names of added models. None stands for the configured model, or for no shadow."""

    live: str | None = None
    shadow: str | None = None
    earlier: list[str | None] = []  # the live ones before, the latest last


class Pending(msgspec.Struct):
    """A change that waits to be accepted or dismissed."""

    number: int
    device: str
    kind: str
    text: str
    severity: int = msgspec.field(name="rank")
    stamp: int = 0
    incident: str | None = None
    peer: str = ""  # the other end of a new link


class Proposed(NamedTuple):
    """A rule for incidents that recurred while the site was learned."""

    number: int
    rule: str
    example: str


class Filter(NamedTuple):
    """Which incidents. Whatever is None does not matter."""

    since: int | None = None  # it is open, or went on after this
    until: int | None = None
    state: str | None = None
    severity: int | None = None  # this or worse
    family: str | None = None
    device: str | None = None  # an id, on either side
    text: str | None = None
    handled: bool | None = None
    muted: bool | None = None
    id: str | None = None

    def where(self) -> tuple[str, dict[str, Any]]:
        given = {name: value for name, value in self._asdict().items() if value is not None}
        return " AND ".join(_TESTS[name] for name in given) or "1", given


_TESTS = {
    "id": "incidents.id = :id",
    "since": "(end >= :since OR state = 'open')",
    "until": "start < :until",
    "state": "state = :state",
    "severity": "severity <= :severity",
    "family": "family = :family",
    "device": ":device IN (src_device, dest_device)",
    "text": "instr(lower(id || ' ' || family || ' ' || source || ' ' || target || ' ' || headline), lower(:text))",
    "handled": "(handled IS NOT NULL) = :handled",
    "muted": "(muted IS NOT NULL) = :muted",
}
_ORDERS = {"earliest": "start", "latest": "start DESC", "worst": "severity, start DESC"}
ALL = Filter()
UNHANDLED = Filter(handled=False, muted=False)


def incidents(
    db: sqlite3.Connection, which: Filter = ALL, order: str = "earliest", limit: int = -1, offset: int = 0
) -> list[Incident]:
    """`order` is earliest, latest or worst."""
    where, values = which.where()
    query = f"SELECT * FROM incidents WHERE {where} ORDER BY {_ORDERS[order]} LIMIT {limit:d} OFFSET {offset:d}"
    return list(map(Incident._make, db.execute(query, values)))


def count_incidents(db: sqlite3.Connection, which: Filter = ALL, by: str = "severity") -> dict[Any, int]:
    """How many there are for each value of a field of `Incident`."""
    where, values = which.where()
    column = Incident._fields[Incident._fields.index(by)]
    return dict(db.execute(f"SELECT {column}, count(*) FROM incidents WHERE {where} GROUP BY 1", values))


def incident(db: sqlite3.Connection, prefix: str) -> Incident:
    """The one whose ID starts so."""
    if not re.fullmatch("([a-z]+-)?[0-9a-f]+", prefix := prefix.strip().lower()):
        raise InputError(f"{prefix}: not an incident's ID, which `rimewatch incidents` lists")
    found = db.execute("SELECT * FROM incidents WHERE id >= ? AND id < ?", (prefix, prefix + "g")).fetchall()
    if len(found) > 1:
        raise InputError(f"{prefix}: the IDs of {len(found):,} incidents start so; give more of it")
    if not found:
        raise InputError(f"{prefix}: no such incident; `rimewatch incidents` lists those that are kept")
    return Incident._make(found[0])


def alerts(db: sqlite3.Connection, which: Filter = ALL) -> Iterator[Event]:
    """The latest alert of each incident, the earliest first, as `alert` gives it."""
    return map(msgspec.json.decode, alert_lines(db, which))


def alert(db: sqlite3.Connection, id: str) -> Event:
    """An incident's latest alert. Under `rimewatch` it gains `status`, `advice`, `filter` and `handled`."""
    return msgspec.json.decode(next(alert_lines(db, Filter(id=id))))


def alert_lines(db: sqlite3.Connection, which: Filter) -> Iterator[str]:
    """The same as JSON. Parsing tens of thousands only to print them would take most of a listing's time."""
    where, values = which.where()
    entry = "(SELECT entry FROM decisions WHERE decisions.id = handled)"
    query = f"SELECT alert, state, {entry} FROM incidents JOIN alerts ON incident = id WHERE {where} ORDER BY start"
    for line, state, handled in db.execute(query, values):
        more = f'"status":"{state}"'
        if handled:
            by = msgspec.json.decode(handled, type=Decision)
            fields = {"by": by.by, "at": timestamp(by.stamp), "note": by.note, "false_alarm": by.false_alarm}
            more += f',"handled":{to_json(fields)}'
        yield with_details(line, more)


def with_details(line: str, members: str) -> str:
    """Add to `rimewatch`, which is the last key of a stored alert."""
    return f"{line[:-2]},{members}}}}}"


def updates(db: sqlite3.Connection, id: str) -> list[Update]:
    query = "SELECT stamp, state, severity, news, text FROM events WHERE incident = ? ORDER BY rowid"
    return list(map(Update._make, db.execute(query, (id,))))


def devices(db: sqlite3.Connection, id: str | None = None) -> list[Described]:
    """The site's devices in order of address, each with its `id`; or just the one."""
    query = f"{_DESCRIBED} WHERE {'key = ?' if id else '? IS NULL'}"
    found = [
        {"id": key} | msgspec.json.decode(described) | {"last_seen": timestamp(last_seen)}
        for key, described, last_seen in db.execute(query, (id,))
    ]
    return sorted(found, key=lambda device: address_order(device["id"], device["addresses"]))


def brief_devices(db: sqlite3.Connection) -> Iterator[Brief]:
    """One at a time and in no order, for a reader that has no room for them all."""
    decode = msgspec.json.Decoder(Brief).decode
    for key, described, last_seen in db.execute(_DESCRIBED):
        brief = decode(described)
        brief.id, brief.last_stamp = key, last_seen
        yield brief


def address_order(id: str, addresses: list[str]) -> tuple[int, int, str]:
    parsed = ip_address(addresses[0]) if addresses else None
    return (parsed.version, int(parsed), id) if parsed else (7, 0, id)


def records(db: sqlite3.Connection, id: str | None = None) -> list[DeviceRecord]:
    """All that is saved of each device, or of just the one."""
    query = "SELECT value, last_seen FROM devices LEFT JOIN sightings ON device = key WHERE ?1 IS NULL OR key = ?1"
    found = []
    for value, last_seen in db.execute(query, (id,)):
        found.append(record := msgspec.json.decode(value, type=DeviceRecord))
        record.last_seen = last_seen or record.last_seen
    return found


def find_device(db: sqlite3.Connection, typed: str) -> DeviceRecord:
    """The device that a person means by a name, an address, a MAC or an id."""
    return look_up(records(db), typed)


def habits(db: sqlite3.Connection, id: str) -> dict[str, Any] | None:
    """What the baseline holds of a device, as in a baseline file."""
    return _value(db, "habits", f"device {id}")


def baseline_id(db: sqlite3.Connection) -> str | None:
    return (_value(db, "habits", "baseline") or {}).get("id")


def pending(db: sqlite3.Connection) -> list[Pending]:
    """The worst first, and then the latest."""
    rows = db.execute("SELECT value FROM changes WHERE json_extract(value, '$.waits')")
    found = [msgspec.json.decode(value, type=Pending) for (value,) in rows]
    return sorted(found, key=lambda change: (change.severity, -change.stamp))


def attacks_by_source(db: sqlite3.Connection, since: int) -> dict[str, str]:
    """The id of each device's worst attack that paged, and was not called a false alarm."""
    query = """SELECT src_device, id, min(severity) FROM incidents
        WHERE start >= ? AND severity <= 2 AND family != 'anomaly' AND muted IS NULL AND src_device IS NOT NULL
        AND coalesce(handled, 0) NOT IN (SELECT id FROM decisions WHERE json_extract(entry, '$.false_alarm'))
        GROUP BY src_device"""
    return {device: id for device, id, _ in db.execute(query, (since,))}


def proposals(db: sqlite3.Connection) -> list[Proposed]:
    return list(map(Proposed._make, _value(db, "sensor", "proposed") or ()))


def decisions(
    db: sqlite3.Connection, *, incident: str | None = None, limit: int = -1, offset: int = 0
) -> list[Decision]:
    """The journal, the latest first."""
    return _decisions(db, "?1 IS NULL OR incident = ?1 ORDER BY id DESC LIMIT ?2 OFFSET ?3", incident, limit, offset)


def decision(db: sqlite3.Connection, id: int) -> Decision:
    if not (found := 0 < id < 1 << 62 and _decisions(db, "id = ?", id)):
        raise InputError(f"no decision has the ID {id}: `rimewatch decisions` lists them")
    return found[0]


def in_force(db: sqlite3.Connection, now: int) -> list[Decision]:
    """The mutes, maintenance windows and guests' stays that hold now or lie ahead."""
    lasting = "(until > ? OR until IS NULL AND kind IN ('mute', 'accept_rule'))"
    # A guest's stay gives way to a later decision on how long it stays.
    replaced = """kind IN ('accept', 'stay') AND EXISTS (SELECT 1 FROM decisions AS later
        WHERE later.id > decisions.id AND later.kind = 'stay' AND later.undone_by IS NULL
        AND json_extract(later.entry, '$.devices') = json_extract(decisions.entry, '$.devices'))"""
    return _decisions(db, f"undone_by IS NULL AND {lasting} AND NOT ({replaced}) ORDER BY id DESC", now)


def _decisions(db: sqlite3.Connection, where: str, *values: Any) -> list[Decision]:
    rows = db.execute(f"SELECT entry, undone_by FROM decisions WHERE {where}", values)
    return [msgspec.structs.replace(msgspec.json.decode(entry, type=Decision), undone_by=by) for entry, by in rows]


def last_status(db: sqlite3.Connection) -> dict[str, Any] | None:
    """`rimewatch status --json` as last saved, with its `stamp`. Only the control socket says if a sensor runs now."""
    return _value(db, "sensor", "status")


def lineup(db: sqlite3.Connection) -> Lineup:
    return msgspec.convert(_value(db, "sensor", "models") or {}, Lineup)


def last_config(db: sqlite3.Connection) -> Path | None:
    """The file that the sensor last ran with."""
    return Path(name) if (name := _value(db, "sensor", "config")) else None


def statistics(db: sqlite3.Connection, since: int, points: int = 300) -> list[dict[str, Any]]:
    """At most about `points` periods of the sensor's figures. Where they are thinned, the busiest stand for the rest.

    Each has `stamp`, `packets` and `kernel_drops` a second, `cpu_percent`, `rss_mb`, and for each of `models` its
    `samples`, `p50_us`, `p99_us` and `cpu_percent`.
    """
    (last,) = db.execute("SELECT coalesce(max(stamp), 0) FROM statistics").fetchone()
    busiest = "max(1000 * json_extract(figures, '$.kernel_drops') + json_extract(figures, '$.cpu_percent'))"
    query = f"SELECT stamp, figures, {busiest} FROM statistics WHERE stamp >= ? GROUP BY stamp / ?"
    rows = db.execute(query, (since, max((last - since) // points, 1)))
    return [{"stamp": stamp} | msgspec.json.decode(figures) for stamp, figures, _ in rows]


def revision(db: sqlite3.Connection) -> str:
    """Differs once an incident has opened or gone on, or something was decided."""
    return "{}-{}".format(*db.execute("SELECT (SELECT max(rowid) FROM events), max(id) FROM decisions").fetchone())


def _value(db: sqlite3.Connection, table: str, key: str) -> Any:
    row = db.execute(f"SELECT value FROM {table} WHERE key = ?", (key,)).fetchone()
    return msgspec.json.decode(row[0]) if row else None
