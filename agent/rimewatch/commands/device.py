"""Tell all about one device, or name, mark or retire it."""

import argparse
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from rimewatch import times
from rimewatch.commands import deciding
from rimewatch.commands.traffic import table
from rimewatch.daemon import control, offline, places
from rimewatch.decisions.actions import DeviceEdit, EditDevices
from rimewatch.errors import InputError
from rimewatch.eve import to_json
from rimewatch.site.kinds import KINDS, SEEN
from rimewatch.store import controllers, queries, traffic
from rimewatch.text import columns, local_time, say
from rimewatch.views import titles
from rimewatch.views.change_log import FAMILY, recorded_changes

EDITS = ("name", "kind", "zone", "owner", "critical", "retired")
MOST_LINES = 12  # of each part
SECOND = 1_000_000


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("device", metavar="DEVICE", help="a name, an address or a MAC")
    add("--name", help="what to call it; '' takes yours back, as for the next three")
    add("--kind", help=f"one of {', '.join(KINDS)}")
    add("--zone", help="the part of the site that it belongs to")
    add("--owner", help="who looks after it")
    add("--critical", action=argparse.BooleanOptionalAction, help="its incidents are one step more severe")
    add("--retire", dest="retired", action=argparse.BooleanOptionalAction, help="it is gone, so its silence is no news")
    add("--since", type=times.since, metavar="TIME", help="show traffic and incidents from then on, such as 2d")
    add("--json", action="store_true", help="print its line of `rimewatch devices --json`")
    deciding.add_options(parser)


def run(args: argparse.Namespace) -> None:
    if given := {name: value for name in EDITS if (value := getattr(args, name)) is not None}:
        return deciding.decide(args, EditDevices([DeviceEdit(args.device, **given)]))
    if args.note or args.dry_run:
        raise InputError("--note and --dry-run go with a change, such as --name")
    where = places.find(args.state)
    control.freshen_traffic(where)
    with offline.reading(where) as db:
        id = queries.find_device(db, args.device).id
        devices = {device["id"]: device for device in queries.devices(db)}
        say([to_json(devices[id])] if args.json else _all_about(db, id, devices, args.since))


def _all_about(
    db: sqlite3.Connection, id: str, devices: dict[str, queries.Described], since: float | None
) -> Iterator[str]:
    yield titles.device(devices[id])
    facts = _facts(devices[id], devices, (queries.habits(db, id) or {}).get("verdict"))
    facts["Last told to"] = next((each.mode for each in controllers.last_told(db, id)), "")
    yield from (f"  {line}" for line in columns([(name, value) for name, value in facts.items() if value]))

    which = queries.Filter(since=round(since * SECOND) if since else None, device=id)
    incidents = [
        (each.short_id, local_time(each.start / SECOND), titles.severity(each.severity), _standing(each), each.headline)
        for each in queries.incidents(db, which, "latest", MOST_LINES + 1)
    ]
    yield from _part("Incidents", columns(incidents), "rimewatch incidents")
    commands = queries.incidents(db, which._replace(family=FAMILY), "latest", 4 * MOST_LINES)
    told = recorded_changes(db, (each for each in commands if each.dest_device == id), devices)
    changes = [(local_time(each.moment), each.what, f"by {each.by}", each.outcome) for each in told]
    yield from _part("What it was told", columns(changes), "rimewatch report")
    waiting = [(str(each.number), each.text) for each in queries.pending(db) if each.device == id]
    yield from _part("Changes that wait for you", columns(waiting), "rimewatch accept")
    decided = [
        (str(each.id), local_time(each.stamp / SECOND), each.by, each.summary)
        for each in queries.decisions(db)
        if id in each.devices and not each.undone_by
    ]
    yield from _part("Decisions", columns(decided), "rimewatch decisions")
    if links := traffic.links(db, since, device=id, limit=MOST_LINES):
        yield from _part("Traffic", table(links, devices), "rimewatch traffic DEVICE")


def _facts(device: queries.Described, devices: dict[str, queries.Described], verdict: str | None) -> dict[str, str]:
    basis = f" ({device['kind_basis']})" if device.get("kind_basis") else ""
    marks = [mark for mark in ("critical", "retired") if device.get(mark)]
    return {
        "Kind": device["kind"] and titles.word(device["kind"]) + basis,
        "Maker": titles.maker(device),
        **{key.title(): device.get(key) or "" for key in ("model", "firmware", "zone", "owner")},
        "Marked": ", ".join(marks),
        "MAC": (device["mac"] or f"hidden behind {device['via']}") + " (random)" * device["random_mac"],
        "Its ports": ", ".join(device["port_macs"]),
        "Addresses": ", ".join(device["addresses"]),
        "VLANs": ", ".join(map(str, device["vlans"])),
        "Roles": ", ".join(map(titles.word, device["roles"])),
        "Speaks": ", ".join(device.get("protocols", ())),
        "Read by": titles.hosts(device.get("readers", ()), devices),
        "Written by": titles.hosts(device.get("writers", ()), devices),
        "Habits": verdict or "",
        "First seen": local_time(datetime.fromisoformat(device["first_seen"]).timestamp()),
        "Last seen": local_time(datetime.fromisoformat(device["last_seen"]).timestamp()),
        "The sensor sees": SEEN.get(device.get("seen") or "", ""),
    }


def _standing(incident: queries.Incident) -> str:
    return "muted" if incident.muted else "handled" if incident.handled else incident.state


def _part(title: str, lines: Iterable[str], more: str) -> Sequence[str]:
    shown = [f"  {line}" for line in lines]
    rest = [f"  `{more}` has any others"] if len(shown) > MOST_LINES else []
    return ["", title, *shown[: MOST_LINES + 1], *rest] if shown else []
