"""Show who talked to whom, on the whole site or with one device."""

import argparse
import sqlite3
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from rimewatch import times
from rimewatch.daemon import control, offline, places
from rimewatch.errors import InputError
from rimewatch.eve import timestamp, to_json
from rimewatch.site.link_counts import ANY, End, LinkHour
from rimewatch.store import queries, traffic
from rimewatch.text import columns, counted, local_time, say, size
from rimewatch.views import titles

HEADINGS = ("Client", "Server", "Service", "Connections", "Sent", "Received", "First", "Last", "Requests")
MINUTE_FORM = "%Y-%m-%d %H:%M"

Devices = Mapping[str, queries.Described]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("device", nargs="?", metavar="DEVICE", help="a name, an address or a MAC; or an outside domain")
    add("--since", type=times.since, metavar="TIME", help="such as 2d, monday or a date; default: all that is kept")
    add("--at", type=times.period, metavar="TIME", help="the hour of a moment, such as 'yesterday 14:00'; or a day")
    add("--json", action="store_true", help="print one JSON object for each link and hour")
    places.add_option(parser)


def run(args: argparse.Namespace) -> None:
    if args.at and args.since is not None:
        raise InputError("give either --since or --at")
    since, until = (args.at.start, max(args.at.end, args.at.start + 1)) if args.at else (args.since, None)
    where = places.find(args.state)
    control.freshen_traffic(where)
    with offline.reading(where) as db:
        devices = {device["id"]: device for device in queries.devices(db)}
        whose = _end(db, args.device) if args.device else None
        if args.json:
            sys.stdout.writelines(f"{to_json(_line(row, devices))}\n" for row in traffic.hours(db, since, until, whose))
            return
        links, kept = traffic.links(db, since, until, whose), traffic.kept(db)
        if links:
            say(table(links, devices))
        say([_summary(links, kept)])
        if kept and since is not None and max(since, kept[0]) < traffic.hourly_since(db):
            say(["Whole days are shown: single hours of that time have given way to `history.max_mb`."])


def table(links: Sequence[traffic.Link], devices: Devices) -> Iterator[str]:
    rows = [
        (
            titles.end(link.client, devices),
            titles.end(link.server, devices),
            titles.service(link.service),
            f"{link.counts.connections:,}",
            size(link.counts.to_server),
            size(link.counts.to_client),
            local_time(link.counts.first, MINUTE_FORM),
            local_time(link.counts.last, MINUTE_FORM),
            titles.requests(link.counts),
        )
        for link in links
    ]
    return columns([HEADINGS, *rows])


def _end(db: sqlite3.Connection, typed: str) -> End:
    try:
        return End("device", queries.find_device(db, typed).id)
    except InputError:
        if stranger := traffic.find_stranger(db, typed):
            return stranger
        raise


def _summary(links: Sequence[traffic.Link], kept: tuple[int, int] | None) -> str:
    if not kept:
        return "No traffic has been recorded yet."
    whole = f"The history runs from {local_time(kept[0])} to {local_time(kept[1])}."
    if not links:
        return f"No traffic in that time. {whole}"
    return f"{counted(len(links), 'link')}, {size(sum(link.counts.bytes for link in links))}. {whole}"


def _line(row: LinkHour, devices: Devices) -> dict[str, Any]:
    counts = row.counts
    return {
        "start": _timestamp(counts.first // times.HOUR * times.HOUR),
        "client": row.client_address,
        "server": row.server_address,
        "client_name": _name(row.client, row.client_address, devices),
        "server_name": _name(row.server, row.server_address, devices),
        "service": row.service,
        "connections": counts.connections,
        "bytes_to_server": counts.to_server,
        "bytes_to_client": counts.to_client,
        "reads": counts.reads,
        "writes": counts.writes,
        "commands": counts.commands,
        "first": _timestamp(counts.first),
        "last": _timestamp(counts.last),
        "folded": row.folded,
    }


def _name(end: End, address: str, devices: Devices) -> str | None:
    if end.kind == "device":
        return devices[end.key]["name"] if end.key in devices else None
    return end.kind if end.key == ANY else end.key if end.key != address else None


@lru_cache(maxsize=4096)
def _timestamp(seconds: int) -> str:
    return timestamp(seconds * 1_000_000)
