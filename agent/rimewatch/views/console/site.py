"""The site as one request sees it, and the shapes that several pages share."""

import contextlib
import math
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from rimewatch.errors import InputError
from rimewatch.eve import timestamp
from rimewatch.recent import Recent
from rimewatch.site.link_counts import End
from rimewatch.store import database, queries, schema, traffic
from rimewatch.times import DAY
from rimewatch.views import titles

Data = dict[str, Any]
Query = Mapping[str, str]  # of the page's address

SECOND = 1_000_000
PAGE_ROWS = 50
ID = "[0-9a-f]{8}"  # of an incident, as commands take it
PERIODS = {"24h": DAY, "7d": 7 * DAY, "30d": 30 * DAY, "90d": 90 * DAY}


class NotFound(InputError):
    pass


@contextlib.contextmanager
def opened(state: Path) -> Iterator[sqlite3.Connection]:
    """The store, or an empty one if no sensor has run yet."""
    if (state / database.FILE_NAME).exists():
        with database.reading(state, frugal=True) as db:
            yield db
    else:
        with contextlib.closing(sqlite3.connect(":memory:")) as db:
            db.executescript(schema.TABLES)
            yield db


class Devices(Mapping[str, queries.Described]):
    """The store's devices by id, read when they are asked for. All at once they would take a fifth of our memory."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._read = db, Recent[str, list[queries.Described]](2 * PAGE_ROWS)

    def __getitem__(self, id: str) -> queries.Described:
        if not (found := id and self._read.fetch(id, lambda: queries.devices(self._db, id))):
            raise KeyError(id)
        return found[0]

    def __iter__(self) -> Iterator[str]:
        """In order of address."""
        places = sorted(queries.address_order(each.id, each.addresses) for each in self.briefly())
        return (id for *_, id in places)

    def __len__(self) -> int:
        return self._db.execute("SELECT count(*) FROM devices").fetchone()[0]

    def briefly(self) -> Iterator[queries.Brief]:
        return queries.brief_devices(self._db)


class Site:
    """`live` is the status of the running sensor, or None."""

    def __init__(self, db: sqlite3.Connection, live: Mapping[str, Any] | None) -> None:
        self.db, self.running = db, live is not None
        self.devices = Devices(db)
        self.status: Mapping[str, Any] = live or queries.last_status(db) or {}

    @cached_property
    def now(self) -> float:
        """The end of every period. With no sensor it is the last moment recorded, so an old capture shows too."""
        last = self.status.get("stamp")
        return last / SECOND if last and not self.running else time.time()

    @property
    def troubles(self) -> list[str]:
        """A failing destination is called by what it is."""
        failing = {
            f"{sink['name']}: {sink['error']}": f"{titles.destination(sink['name'])} gets no messages: {sink['error']}"
            for sink in self.status.get("sinks", ())
            if not sink["ok"]
        }
        return [failing.get(each, each) for each in self.status.get("troubles", ())] if self.running else []

    @property
    def is_recording(self) -> bool:
        return bool(self.status.get("replay")) and not self.running

    @cached_property
    def pending(self) -> list[queries.Pending]:
        return queries.pending(self.db)

    @cached_property
    def attacks(self) -> dict[str, str]:
        """By device, its worst of the last month."""
        return queries.attacks_by_source(self.db, int((self.now - PERIODS["30d"]) * SECOND))

    @property
    def reaches_phone(self) -> bool:
        return any(sink["name"].startswith(("notify", "mqtt")) for sink in self.status.get("sinks", ()))

    def name(self, device: str) -> str:
        return titles.end(End("device", device), self.devices)

    def renamed(self, text: str, incident: queries.Incident) -> str:
        """Text from the time of an incident, with its two devices under the names that they have now."""
        names = {}
        for device, party, address in (
            (incident.src_device, incident.source, incident.src_ip),
            (incident.dest_device, incident.target, incident.dest_ip),
        ):
            if name := device and device in self.devices and self.devices[device]["name"]:
                former, bracket, _ = party.rpartition(" (")
                names[former if bracket else address] = name
        pattern = rf"(?<![\w.:-])(?:{'|'.join(map(re.escape, names))})(?![\w-]|[.:]\w)"
        return re.sub(pattern, lambda found: names[found[0]], text) if names else text

    def end(self, which: End) -> Data:
        device = which.key if which.kind == "device" and which.key in self.devices else None
        return {"name": titles.end(which, self.devices), "device": device, "outside": which.kind == "outside"}

    def frame(self) -> Data:
        """What every page shows around its content."""
        waiting = queries.count_incidents(self.db, queries.UNHANDLED)
        return {
            "running": self.running,
            "replay": self.is_recording,
            "stopped_at": None if self.running or not self.status.get("stamp") else moment(self.now),
            "unhandled": sum(waiting.values()),
            "worst_severity": min(waiting, default=None),
            "pending": len(self.pending),
            "troubles": len(self.troubles),
        }


def moment(seconds: float) -> str:
    return timestamp(round(seconds * SECOND))


def chosen(query: Query, name: str, choices: Iterable[str]) -> str:
    """One of the values that a parameter may have. The first is its default."""
    first, *rest = dict.fromkeys(choices)
    if (value := query.get(name) or first) not in (first, *rest):
        raise InputError(f"`{name}` must be one of {', '.join([first, *rest])}")
    return value


def paging(query: Query, total: int, size: int = PAGE_ROWS) -> Data:
    """A number past the end gives an empty page."""
    typed = query.get("page") or "1"
    if not (typed.isdecimal() and len(typed) < 8 and int(typed)):
        raise InputError("`page` must be a whole number from 1")
    return {"page": int(typed), "pages": max(math.ceil(total / size), 1), "total": total, "size": size}


def rows_of(page: Data) -> slice:
    return slice((page["page"] - 1) * page["size"], page["page"] * page["size"])


def incident_row(site: Site, incident: queries.Incident) -> Data:
    return incident._asdict() | {
        "headline": site.renamed(incident.headline, incident),
        "start": timestamp(incident.start),
        "end": timestamp(incident.end),
        "title": titles.family(incident.family),
        "handled": incident.handled is not None,
        "muted": incident.muted and titles.rule(incident.muted),
    }


def change_row(site: Site, change: queries.Pending) -> Data:
    fields = msgspec.structs.asdict(change)
    device = site.end(End("device", change.device))
    attack = site.attacks.get(change.peer if change.kind == "offers" else change.device)  # by whoever would be trusted
    return fields | {
        "title": titles.change(change.kind),
        "stamp": timestamp(change.stamp),
        "device": device,
        "attack": incident_row(site, queries.incident(site.db, attack)) if attack else None,
    }


def summary_of(decision: queries.Decision) -> str:
    """Without the incident's ID, which only commands need."""
    text = re.sub(r"^(Undo) decision \d+", r"\1", titles.rule(decision.summary))
    return re.sub(rf"(?<=Mark) {ID}| to {ID}$", "", text, count=1) if decision.incident else text


def decision_row(decision: queries.Decision) -> Data:
    fields = msgspec.structs.asdict(decision)
    fields |= {name: fields[name] and timestamp(fields[name]) for name in ("stamp", "starts", "until")}
    return fields | {
        "summary": summary_of(decision),
        "devices": decision.devices[:PAGE_ROWS],
        "lines": decision.lines[:PAGE_ROWS],
    }


def link_row(site: Site, link: traffic.Link) -> Data:
    counts = link.counts
    return {
        "client": site.end(link.client),
        "server": site.end(link.server),
        "service": link.service,
        "service_title": titles.service(link.service),
        "new": link.is_new,
        "first": moment(counts.first),
        "last": moment(counts.last),
        "connections": counts.connections,
        "bytes_to_server": counts.to_server,
        "bytes_to_client": counts.to_client,
        "reads": counts.reads,
        "writes": counts.writes,
        "commands": counts.commands,
    }


def volume_data(volume: traffic.Volume) -> Data:
    return {
        "since": moment(volume.since),
        "until": moment(volume.until),
        "step_s": volume.step_s,
        "sent": sum(point.sent for point in volume.points),
        "received": sum(point.received for point in volume.points),
        "points": [point._asdict() | {"start": moment(point.start)} for point in volume.points],
    }
