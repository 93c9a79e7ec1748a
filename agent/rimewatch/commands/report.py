"""Draw what happened as one self-contained HTML page, from captures or from a daemon's logs."""

import argparse
from pathlib import Path

from rimewatch.commands import learning
from rimewatch.config import load_config
from rimewatch.daemon import offline, places
from rimewatch.files import check_output, write_atomically
from rimewatch.sensor import Options
from rimewatch.site.directory import Directory
from rimewatch.store import keeper
from rimewatch.store.baseline_file import read
from rimewatch.text import counted, say
from rimewatch.views.captures import read_captures
from rimewatch.views.controllers import controllers_in
from rimewatch.views.logs import list_devices, logs_among, read_logs
from rimewatch.views.page import render


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="captures; or logs, or folders of them, from one or several sensors (default: the daemon's logs)",
    )
    add("-o", "--output", type=Path, default=Path("report.html"), metavar="PAGE", help="default: report.html")
    add("--baseline", type=Path, metavar="FILE", help="judge captures by it; for logs, list its devices")
    learning.add_model_options(parser)


def run(args: argparse.Namespace) -> None:
    paths, options = args.files or [places.find().logs], Options.of(args)
    logs = logs_among(paths)
    config = load_config(args.config)
    folder = paths[0] if paths[0].is_dir() else paths[0].parent
    where = places.find() if folder.resolve() == places.find().logs.resolve() else places.find(folder)
    baseline = args.baseline or (Path(config.site.baseline) if logs and config.site.baseline else None)
    check_output(args.output, [*paths, *options.model_folders(config), *filter(None, (args.config, baseline))])
    story = read_logs(logs) if logs else read_captures(paths, config, options)
    if logs:
        directory, saved = Directory(), keeper.Saved()
        if any(where.state.glob("state.db")) or any(where.state.glob("devices.json")):
            with offline.reading(where) as db:
                saved = keeper.load(db) or saved
        directory.restore(saved.devices, saved.networks)
        if args.config:
            directory.configure(config.devices, config.output.home_networks)
        list_devices(story, directory, read(baseline) if baseline else saved.baseline)
        story.controllers = controllers_in(directory)
    write_atomically(args.output, render(story).encode(errors="replace"), 0o644)
    shown = "the latency and CPU of a sample log" if story.only_samples else counted(story.incident_count, "incident")
    if str(args.output) not in ("-", "/dev/stdout"):
        say([f"{args.output}: {shown}", *story.notes])
