"""Draw what happened as one self-contained HTML page, from captures or from a daemon's logs."""

import argparse
import contextlib
import os
from pathlib import Path

from rimewatch.commands import learning
from rimewatch.config import INSTALLED, Config, load_config
from rimewatch.daemon.places import SERVICE_STATE, daemons_logs, state_beside
from rimewatch.detect.baseline.settings import BASELINE_NAME
from rimewatch.errors import InputError
from rimewatch.files import check_output, write_atomically
from rimewatch.sensor import Options
from rimewatch.site.directory import FILE_NAME, Directory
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
    paths, options = args.files or [daemons_logs()], Options.of(args)
    logs = logs_among(paths)
    config = load_config(args.config)
    state = state_beside(paths[0] if paths[0].is_dir() else paths[0].parent)
    baseline = args.baseline or (_daemons_baseline(config, state) if logs else None)
    check_output(args.output, [*paths, *options.model_folders(config), *filter(None, (args.config, baseline))])
    story = read_logs(logs) if logs else read_captures(paths, config, options)
    if logs:
        directory = Directory(state if os.path.exists(state / FILE_NAME) else None)
        if args.config:
            directory.configure(config.devices, config.output.home_networks)
        list_devices(story, directory, baseline, state)
        story.controllers = controllers_in(directory)
    write_atomically(args.output, render(story).encode(errors="replace"), 0o644)
    shown = "the latency and CPU of a sample log" if story.only_samples else counted(story.incident_count, "incident")
    if str(args.output) not in ("-", "/dev/stdout"):
        say([f"{args.output}: {shown}", *story.notes])


def _daemons_baseline(config: Config, state: Path) -> Path | None:
    if state == SERVICE_STATE and not config.site.baseline:
        with contextlib.suppress(InputError):  # a configuration that is being edited is no reason to have no report
            config = load_config(INSTALLED)
    path = Path(config.site.baseline or state / BASELINE_NAME)
    return path if os.path.exists(path) else None
