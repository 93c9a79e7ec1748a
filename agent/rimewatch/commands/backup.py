"""Write the configuration, state and models to one file, which only its owner may read. The sensor may be running."""

import argparse
from pathlib import Path

from rimewatch.config import INSTALLED
from rimewatch.daemon import offline, places
from rimewatch.daemon.backup import back_up
from rimewatch.errors import InputError
from rimewatch.files import check_output
from rimewatch.store import queries
from rimewatch.text import say, size


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="such as rimewatch.tar.gz")
    parser.add_argument("--config", type=Path, metavar="FILE", help="default: the one that the sensor last ran with")
    places.add_option(parser)


def run(args: argparse.Namespace) -> None:
    where = places.find(args.state)
    with offline.reading(where) as db:
        # The service can write its state, so root does not let that choose which files are read.
        last = INSTALLED if where == places.SERVICE else queries.last_config(db)
    config = args.config or (last if last and last.exists() else None)
    check_output(args.file, [*where.state.glob("state.db*"), *filter(None, [config])])
    if args.file.exists() and not args.file.is_file():
        raise InputError(f"{args.file}: a backup needs a plain file")
    notes = back_up(args.file, where, config)
    held = f"{where.state}" + (f" and {config}, with its models" if config else ", and no configuration")
    say([f"{args.file} ({size(args.file.stat().st_size)}) holds {held}.", *notes])
