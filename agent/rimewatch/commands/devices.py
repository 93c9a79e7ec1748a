"""List the devices in captures, or with no file those that the running daemon knows."""

import argparse
import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from rimewatch.daemon import offline, places
from rimewatch.errors import InputError
from rimewatch.site.kinds import KINDS, ONE_WAY
from rimewatch.store import queries
from rimewatch.text import columns, counted, local_time, printable, say

Listing = list[dict[str, Any]]

HEADINGS = ("Address", "MAC", "Name", "Maker", "Kind", "Roles", "Last seen")
IN_TABLE = {"id", "mac", "addresses", "name", "vendor", "kind", "kind_basis", "seen", "roles", "first_seen"}
IN_TABLE |= {"last_seen", "critical", "random_mac", "via"}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="pcap or pcapng, a folder, or - for stdin")
    add("--json", action="store_true", help="print one JSON object for each device")
    add("--config", type=Path, metavar="FILE", help="with captures: a configuration that names devices")
    places.add_option(parser)


def run(args: argparse.Namespace) -> None:
    if args.files and args.state:
        raise InputError("give either capture files or --state")
    if args.config and not args.files:
        raise InputError("--config goes with capture files; the daemon has its own")
    if args.files:
        devices = _of_captures(args.files, args.config)
    else:
        with offline.reading(places.find(args.state)) as db:
            devices = queries.devices(db)
    if args.json:
        say(map(json.dumps, devices))
    else:
        say(_table(devices))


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
        KINDS.get(device["kind"], "-"),
        ", ".join(device["roles"] + ["CRITICAL"] * device["critical"]) or "-",
        local_time(datetime.fromisoformat(device["last_seen"]).timestamp()),
    ]


def _details(device: dict[str, Any]) -> Iterator[str]:
    if others := device["addresses"][1:]:
        yield f"also {', '.join(others)}"
    if device["seen"] == ONE_WAY:
        yield "seen in one direction only"
    for key, value in device.items():
        if value and key not in IN_TABLE:
            yield f"{key.replace('_', ' ')} {', '.join(map(str, value)) if isinstance(value, list) else value}"
