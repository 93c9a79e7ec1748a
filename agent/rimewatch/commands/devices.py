"""List the devices in captures, or with no file those that the daemon knows; or export or import the asset list."""

import argparse
import io
import json
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from rimewatch.commands import deciding
from rimewatch.daemon import offline, places
from rimewatch.decisions.actions import EditDevices
from rimewatch.errors import InputError
from rimewatch.site.kinds import ONE_WAY
from rimewatch.store import queries
from rimewatch.text import columns, counted, local_time, printable, say
from rimewatch.views import assets, titles

Listing = list[dict[str, Any]]

HEADINGS = ("Address", "MAC", "Name", "Maker", "Kind", "Roles", "Last seen")
IN_TABLE = {"mac", "addresses", "name", "kind", "vendor", "random_mac", "via", "roles", "critical", "retired"}
NO_DETAIL = IN_TABLE | {"id", "first_seen", "last_seen", "kind_basis", "seen"}  # `rimewatch device` has them all


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="pcap or pcapng, a folder, or - for stdin")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print one JSON object for each device")
    form("--csv", action="store_true", help="print the asset list, for a spreadsheet")
    form("--import", dest="edited", type=Path, metavar="FILE", help="take names, zones and more from an asset list")
    add("--config", type=Path, metavar="FILE", help="with captures: a configuration that names devices")
    deciding.add_options(parser)


def run(args: argparse.Namespace) -> None:
    if args.files and (args.state or args.edited):
        raise InputError(f"give either capture files or {'--state' if args.state else '--import'}")
    if args.config and not args.files:
        raise InputError("--config goes with capture files; the daemon has its own")
    if (args.note or args.dry_run) and not args.edited:
        raise InputError("--note and --dry-run go with --import")
    if args.files:
        devices = _of_captures(args.files, args.config)
    else:
        with offline.reading(places.find(args.state)) as db:
            devices = queries.devices(db)
    if args.edited:
        _import(args, devices)
    elif args.csv:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale, as the import expects
        sys.stdout.write(assets.export(devices))
    else:
        say(map(json.dumps, devices) if args.json else _table(devices))


def _import(args: argparse.Namespace, devices: Listing) -> None:
    with open(0 if str(args.edited) == "-" else args.edited, "rb") as file:
        data = file.read(assets.MAX_BYTES + 1)
    try:
        edits, rows, notes = assets.read(data, devices)
        if edits:
            deciding.decide(args, EditDevices(edits))
        else:
            say([f"Nothing to change in {counted(rows, 'device')}"])
    except InputError as error:
        raise InputError(f"{args.edited}: {error}") from None
    say(notes)


def _of_captures(paths: list[Path], config_path: Path | None) -> Listing:
    from rimewatch.capture.files import capture_files, read_frames  # asking the daemon needs none of this
    from rimewatch.capture.playback import progress
    from rimewatch.config import load_config
    from rimewatch.sensor import Options, assemble

    engine = assemble(load_config(config_path), Options(config=config_path))
    with progress() as on_read:
        for frames in read_frames(capture_files(paths), on_read):
            engine.feed(frames)
    engine.finish()
    return engine.devices.describe()


def _table(devices: Listing) -> Iterator[str]:
    if devices:
        heading, *lines = columns([HEADINGS, *map(_row, devices)])
        yield heading
        for line, device in zip(lines, devices, strict=True):
            yield line
            if details := "; ".join(_details(device)):
                yield printable(f"    {details}")
    yield counted(len(devices), "device")


def _row(device: dict[str, Any]) -> list[str]:
    return [
        next(iter(device["addresses"]), "-"),
        device["mac"] or ("routed" if device["via"] else "-"),
        device["name"] or "-",
        device["vendor"] or ("(random MAC)" if device["random_mac"] else "-"),
        titles.word(device["kind"] or "-"),
        ", ".join(device["roles"] + ["CRITICAL"] * device["critical"] + ["retired"] * device["retired"]) or "-",
        local_time(datetime.fromisoformat(device["last_seen"]).timestamp()),
    ]


def _details(device: dict[str, Any]) -> Iterator[str]:
    if others := device["addresses"][1:]:
        yield f"also {', '.join(others)}"
    if device["seen"] == ONE_WAY:
        yield "seen in one direction only"
    for key, value in device.items():
        if value and key not in NO_DETAIL:
            yield f"{key.replace('_', ' ')} {', '.join(map(str, value)) if isinstance(value, list) else value}"
