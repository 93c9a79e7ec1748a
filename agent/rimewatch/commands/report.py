"""Draw what happened as one self-contained HTML page, from the daemon's state, from captures or from logs."""

import argparse
import os
from pathlib import Path

from rimewatch import times
from rimewatch.commands import learning
from rimewatch.config import load_config
from rimewatch.daemon import control, offline, places
from rimewatch.errors import InputError
from rimewatch.files import check_output, write_atomically
from rimewatch.sensor import Options
from rimewatch.store import baseline_file, database
from rimewatch.text import counted, say
from rimewatch.views.captures import read_captures
from rimewatch.views.logs import add_baseline, logs_among, read_logs
from rimewatch.views.page import render
from rimewatch.views.report import Report
from rimewatch.views.state import read_site, read_state


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="captures; or logs, or folders of them, from one or several sensors (default: the daemon's state)",
    )
    add("-o", "--output", type=Path, default=Path("report.html"), metavar="PAGE", help="default: report.html")
    add("--since", type=times.since, metavar="TIME", help="such as 30d, monday or a date; default: all there is")
    add("--baseline", type=Path, metavar="FILE", help="judge captures by it; for logs, list its devices")
    places.add_option(parser)
    learning.add_model_options(parser)


def run(args: argparse.Namespace) -> None:
    options, config, logs = Options.of(args), load_config(args.config), logs_among(args.files)
    if args.state and args.files and not logs:
        raise InputError("give either captures or --state; `rimewatch replay --state` keeps a capture's state")
    where = _beside(args.files[0]) if logs and not args.state else places.find(args.state)
    baseline = args.baseline or (Path(config.site.baseline) if logs and config.site.baseline else None)
    inputs = [*args.files, *options.model_folders(config), *filter(None, (args.config, baseline))]
    check_output(args.output, [*inputs, *where.state.glob(f"{database.FILE_NAME}*")])
    if args.files and not logs:
        report = read_captures(args.files, config, options, args.since)
    else:
        report = _of_logs(logs, where, args) if logs else _of_state(where, args)
        if baseline:
            add_baseline(report, baseline_file.read(baseline), config)
    write_atomically(args.output, render(report).encode(errors="replace"), 0o644)
    shown = "latency and CPU" if report.only_samples else counted(report.incident_count, "incident")
    if str(args.output) not in ("-", "/dev/stdout"):
        say([f"{args.output}: {shown}", *report.notes])


def _of_state(where: places.Places, args: argparse.Namespace) -> Report:
    control.freshen_traffic(where)
    with offline.reading(where) as db:
        return read_state(db, str(args.state or "the sensor's own record"), args.since)


def _of_logs(logs: list[Path], where: places.Places, args: argparse.Namespace) -> Report:
    report = read_logs(logs, args.since)
    if args.state or any(os.access(where.state / name, os.R_OK) for name in (database.FILE_NAME, "devices.json")):
        with offline.reading(where) as db:
            read_site(db, report)
    return report


def _beside(logs: Path) -> places.Places:
    """The folders of the daemon that wrote these logs."""
    folder = (logs if logs.is_dir() else logs.parent).resolve()
    daemons = (each for each in (places.own_places(), places.SERVICE) if each.logs.resolve() == folder)
    return next(daemons, places.Places(folder, folder, folder))
