"""Bring a sensor back from a backup. Stop it first. What is replaced is kept, in `before-restore`."""

import argparse
from pathlib import Path

from rimewatch.config import INSTALLED
from rimewatch.daemon import places
from rimewatch.daemon.backup import restore
from rimewatch.text import say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="from `rimewatch backup`")
    parser.add_argument("--config", type=Path, metavar="FILE", help=f"where to put it; the service's is {INSTALLED}")
    places.add_option(parser)


def run(args: argparse.Namespace) -> None:
    where = places.find(args.state)
    is_service = where == places.SERVICE
    target = args.config or (INSTALLED if is_service else where.state / "config" / INSTALLED.name)
    config = restore(args.file, where.state, target)
    say([f"Restored {where.state}" + (f" and {config}." if config else ".")])
    if is_service:
        say(["Check the interface's name with `sudo rimewatch check`, then `sudo systemctl start rimewatch`."])
