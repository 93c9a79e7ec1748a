"""Accept a device's changes or a proposed rule, or relearn a device. With none of these, list what is waiting.

A running daemon takes the decision in within ten seconds.
"""

import argparse
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from rimewatch.capture.files import read_frames
from rimewatch.commands import learning
from rimewatch.config import INSTALLED, load_config
from rimewatch.daemon.places import SERVICE_STATE, daemons_states, own_places
from rimewatch.detect.baseline import approval
from rimewatch.detect.baseline.baseline import Baseline
from rimewatch.detect.baseline.changes import Change, ChangeLog, log_for
from rimewatch.detect.baseline.file_format import keep_previous, locked, previous, read, write
from rimewatch.detect.baseline.settings import BASELINE_NAME
from rimewatch.detect.baseline.watch import Watch
from rimewatch.errors import InputError
from rimewatch.sensor import Options
from rimewatch.site.record import DeviceRecord, look_up, mac_text
from rimewatch.text import say, span
from rimewatch.times import duration


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("device", nargs="?", metavar="DEVICE", help="accept the changes of this address, MAC or name")
    add("--change", type=int, metavar="N", help="accept one change")
    add("--only", metavar="SERVICE", help="of those, only the ones on a service such as tcp/443")
    add("--rule", type=int, metavar="N", help="accept a proposed rule")
    add("--note", metavar="TEXT", help="with --rule: why it is harmless")
    add("--expires", metavar="DATE", help="with --rule: its last day, such as 2030-01-31")
    add("--relearn", metavar="DEVICE", help="forget a device's habits and learn them again")
    add("--for", dest="seconds", type=duration, metavar="TIME", help="with --relearn: how long, such as 2d")
    add("--baseline", type=Path, metavar="FILE", help="default: the daemon's")
    add(
        "--from",
        dest="captures",
        action="append",
        default=[],
        type=Path,
        metavar="CAPTURE",
        help="take the changes, or the new habits, from a capture instead of the daemon (may be repeated)",
    )
    learning.add_model_options(parser)


def run(args: argparse.Namespace) -> None:
    _check_usage(args)
    path = args.baseline or _configured_baseline(args) or _daemons_baseline()
    with locked(path):
        baseline = read(path)
        folders = [path.parent, *daemons_states(), own_places().state]
        log, devices = _replayed(args, path) if args.captures else (log_for(baseline, folders), baseline.site)
        log.forget_accepted(baseline)
        if args.rule is not None:
            lines = [f"Silenced: {approval.accept_rule(baseline, args.rule, args.note, args.expires)}"]
        elif args.relearn:
            lines = _relearn(args, baseline, look_up(devices, args.relearn))
        elif args.change is not None:
            lines = _accept(args, baseline, devices, [_numbered(log, args.change)])
        elif args.device:
            lines = _accept_changes(args, baseline, log, devices)
        else:
            return say(_waiting(args, path, baseline, log))
        if previous(path).exists():  # a daemon would fall back on it, so it must not lag by many decisions
            keep_previous(path)
        write(path, baseline)
    return say(lines)


def _check_usage(args: argparse.Namespace) -> None:
    if sum(choice is not None for choice in (args.device, args.change, args.rule, args.relearn)) > 1:
        raise InputError("give only one of DEVICE, --change, --rule and --relearn")
    for option, given, main, chosen in (
        ("--only", args.only, "DEVICE", args.device),
        ("--note", args.note, "--rule", args.rule),
        ("--expires", args.expires, "--rule", args.rule),
        ("--for", args.seconds, "--relearn", args.relearn),
    ):
        if given is not None and chosen is None:
            raise InputError(f"{option} goes with {main}")


def _configured_baseline(args: argparse.Namespace) -> Path | None:
    named = load_config(args.config or (INSTALLED if os.access(INSTALLED, os.R_OK) else None)).site.baseline
    return Path(named) if named else None


def _daemons_baseline() -> Path:
    for folder in daemons_states():
        if os.path.exists(folder / BASELINE_NAME):
            return folder / BASELINE_NAME
    if SERVICE_STATE.exists() and not os.access(SERVICE_STATE, os.X_OK):
        raise InputError(f"{SERVICE_STATE}: only the service and root may read it, so use sudo")
    raise InputError(f"no {BASELINE_NAME} in {' or '.join(map(str, daemons_states()))}: name one with --baseline")


def _show_captures(args: argparse.Namespace, baseline: Baseline) -> Watch:
    config = load_config(args.config)
    batches = ((frames, None) for frames in read_frames(args.captures))
    return learning.show(baseline, batches, config, Options.of(args))


def _replayed(args: argparse.Namespace, path: Path) -> tuple[ChangeLog, list[DeviceRecord]]:
    baseline = read(path)
    baseline.learning = False
    watch = _show_captures(args, baseline)
    return watch.reporter.log, [watch.peers.directory.record(device) for device in watch.peers.directory]


def _relearn(args: argparse.Namespace, baseline: Baseline, device: DeviceRecord) -> list[str]:
    profile = approval.relearn(baseline, device.id, 1e9 if args.captures else args.seconds)
    if not args.captures:
        how_long = f"its next {span(profile.relearn_s)}" if profile.relearn_s else "with the rest of the site"
        return [f"{device.label}: the daemon will learn it anew ({how_long}), and does not judge it meanwhile"]
    baseline.site = _show_captures(args, baseline).export().site
    if not profile.active_minutes:
        raise InputError(f"{', '.join(map(str, args.captures))}: no traffic from {device.label} outside an incident")
    profile.relearn_s = 0
    return [f"{device.label}: learned anew, {profile.verdict}"]


def _numbered(log: ChangeLog, number: int) -> Change:
    found = [change for change in log.waiting() if change.number == number]
    if len(found) > 1:
        raise InputError(f"several changes have the number {number}: name the device, with --only SERVICE")
    if found:
        return found[0]
    raise InputError(f"no change {number} is waiting: `rimewatch accept` lists those that are")


def _accept_changes(
    args: argparse.Namespace, baseline: Baseline, log: ChangeLog, devices: list[DeviceRecord]
) -> list[str]:
    """A change of severity 1 is accepted only by itself."""
    device = look_up(devices, args.device)
    only = args.only and args.only.lower()
    changes = [change for change in log.about(device.id, mac_text(device.mac)) if only in (None, change.service)]
    if (
        not changes and not only and not baseline.profile(device.id)
    ):  # one with a random MAC, which has no change of its own
        return _relearn(args, baseline, device)
    if not changes:
        hint = "" if args.captures else "; for one that a replay found, add --from CAPTURE"
        raise InputError(f"{device.label} has no change waiting{f' on {only}' if only else ''}{hint}")
    grave = [change for change in changes if change.rank == 1 and len(changes) > 1]
    if len(grave) == len(changes):
        numbers = ", ".join(str(change.number) for change in grave)
        raise InputError(f"{device.label}: changes {numbers} have severity 1, so accept each with --change N")
    lines = _accept(args, baseline, devices, [change for change in changes if change not in grave])
    return lines + [f"Not accepted, as it has severity 1 (use --change {each.number}): {each.text}" for each in grave]


def _accept(
    args: argparse.Namespace, baseline: Baseline, devices: list[DeviceRecord], changes: list[Change]
) -> list[str]:
    if new := next((change for change in changes if change.kind == "new_device"), None):
        device = next((each for each in devices if each.id == new.device), DeviceRecord(new.device, 0, 0))
        return [f"Accepted: {new.text}", *_relearn(args, baseline, device)]
    for change in changes:
        approval.accept_change(baseline, change)
    return [f"Accepted: {change.text}" for change in changes]


def _waiting(args: argparse.Namespace, path: Path, baseline: Baseline, log: ChangeLog) -> Iterator[str]:
    command = shlex.join(map(str, ["rimewatch", "accept", *(["--baseline", path] if args.baseline else [])]))
    options = [word for capture in args.captures for word in ("--from", capture)]
    if options:
        options += [word for model in args.model or () for word in ("--model", model)]
        options += ["--config", args.config] if args.config else []
    yield f"{path}: {baseline.summary()}"
    for device in dict.fromkeys(change.device for change in log.waiting()):
        yield ""
        for change in log.waiting():
            if change.device == device:
                yield f"  change {change.number}, severity {change.rank}: {change.text}"
                yield f"      {command} {shlex.join(map(str, [*options, '--change', change.number]))}"
    yield from learning.exposure_lines(baseline)
    yield from learning.proposal_lines(baseline, command)
    if not log.waiting() and not baseline.proposed():
        yield "Nothing is waiting to be accepted."
    if baseline.rules:
        yield ""
        yield "Accepted rules (delete one from the file to take it back):"
        yield from (f"  {rule}" + (f", until {rule.expires}" if rule.expires else "") for rule in baseline.rules)
