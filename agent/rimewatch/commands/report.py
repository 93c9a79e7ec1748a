"""Draw what happened as one self-contained HTML page, from captures or from a daemon's logs."""

import argparse
import contextlib
from pathlib import Path

from rimewatch.commands import learning
from rimewatch.config import load_config
from rimewatch.daemon.places import SERVICE_STATE, own_places
from rimewatch.detect.baseline.baseline import Baseline, read
from rimewatch.detect.baseline.changes import noticed_for
from rimewatch.detect.baseline.settings import BASELINE_NAME
from rimewatch.errors import InputError
from rimewatch.files import check_output, write_atomically
from rimewatch.report.captures import read_captures
from rimewatch.report.logs import logs_in, read_logs
from rimewatch.report.page import render
from rimewatch.report.story import Story
from rimewatch.sensor import Options
from rimewatch.text import say

SERVICE_LOGS = Path("/var/log/rimewatch")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="captures; or eve.json, stats.json, a --stats file or a folder of logs (default: the daemon's logs)",
    )
    add("-o", "--output", type=Path, default=Path("report.html"), metavar="PAGE", help="default: report.html")
    add("--baseline", type=Path, metavar="FILE", help="judge captures by it; for logs, list its devices")
    learning.add_model_options(parser)


def run(args: argparse.Namespace) -> None:
    paths = args.files or [_daemons_logs()]
    logs = [logs_in(path) for path in paths]
    if any(logs) and not all(logs):
        capture = paths[logs.index([])]
        raise InputError(
            f"{capture}: {'give either captures or logs, not both' if capture.exists() else 'no such file'}"
        )
    config = load_config(args.config)
    model = Options.of(args).model_folder(config)
    baseline = args.baseline or (_baseline_beside(paths[0]) if any(logs) else None)
    check_output(args.output, [*paths, model, *filter(None, (args.config, baseline))])
    if any(logs):
        story = read_logs([file for files in logs for file in files])
        _list_devices(story, baseline)
    else:
        story = read_captures(paths, config, Options.of(args))
    write_atomically(args.output, render(story).encode(errors="replace"), 0o644)
    count = len(story.incidents) + story.incidents_dropped
    say([f"{args.output}: {count} incident{'s' * (count != 1)}", *story.notes])


def _daemons_logs() -> Path:
    folders = own_places().logs, SERVICE_LOGS
    for folder in folders:
        with contextlib.suppress(PermissionError):
            if logs_in(folder):
                return folder
    raise InputError(f"no readable logs in {' or '.join(map(str, folders))}: name a capture or a log, or use sudo")


def _baseline_beside(log: Path) -> Path | None:
    """The baseline of the daemon that wrote these logs."""
    folder = (log if log.is_dir() else log.parent).resolve()
    state = {own_places().logs.resolve(): own_places().state, SERVICE_LOGS: SERVICE_STATE}.get(folder, folder)
    with contextlib.suppress(PermissionError):
        return state / BASELINE_NAME if (state / BASELINE_NAME).exists() else None
    return None


def _list_devices(story: Story, path: Path | None) -> None:
    if path:
        baseline = read(path, Baseline)
        story.devices = [*baseline.devices, *noticed_for(baseline, [path.parent]).newcomers]
        story.judged = True
