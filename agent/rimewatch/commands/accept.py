"""Accept or dismiss a change, accept a proposed rule, or relearn a device. With none of these, list what is waiting."""

import argparse
import contextlib
import copy
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from rimewatch import times
from rimewatch.capture.files import read_frames
from rimewatch.commands import deciding, learning
from rimewatch.config import INSTALLED, load_config
from rimewatch.daemon import offline, places
from rimewatch.decisions import accept
from rimewatch.decisions.actions import Accept, AcceptRule, Action, Dismiss, Relearn, Teach
from rimewatch.decisions.effects import differences, tables_of
from rimewatch.detect.baseline import approval
from rimewatch.detect.baseline.baseline import Baseline
from rimewatch.detect.baseline.changes import ChangeLog
from rimewatch.detect.baseline.watch import Watch
from rimewatch.errors import InputError
from rimewatch.files import check_output
from rimewatch.sensor import Options
from rimewatch.site.directory import Directory
from rimewatch.site.record import look_up
from rimewatch.store import baseline_file, keeper, queries
from rimewatch.store.queries import Decision
from rimewatch.text import say


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("what", nargs="?", metavar="ID|DEVICE", help="the changes of this incident, or of this name, address or MAC")
    add("--change", type=int, metavar="N", help="one change")
    add("--only", metavar="SERVICE", help="of those, only the ones on a service such as tcp/443")
    add("--dismiss", action="store_true", help="take them off the list, but do not make them habits")
    add("--until", type=times.until, metavar="TIME", help="a guest: it is new again after 2d, friday or a date")
    add("--rule", type=int, metavar="N", help="accept a proposed rule")
    add("--expires", metavar="DATE", help="with --rule: its last day, such as 2030-01-31")
    add("--relearn", metavar="DEVICE", help="forget a device's habits and learn them again")
    add(
        "--for",
        dest="seconds",
        type=times.duration_with_unit,
        metavar="TIME",
        help="with --relearn: such as 2d",
    )
    add("--relearn-site", action="store_true", default=None, help="the same for the whole site")
    add("--export", type=Path, metavar="FILE", help="write the daemon's baseline to a file")
    add("--baseline", type=Path, metavar="FILE", help="change this file, in place of the daemon's baseline")
    add(
        "--from",
        dest="captures",
        action="append",
        default=[],
        type=Path,
        metavar="CAPTURE",
        help="take the changes, or the new habits, from a capture instead of the daemon (may be repeated)",
    )
    deciding.add_options(parser)
    learning.add_model_options(parser)


def run(args: argparse.Namespace) -> None:
    _check_usage(args)
    if args.baseline and not args.state and offline.has_state(args.baseline.parent):
        args.state = args.baseline.parent
    path, stored = args.baseline or _configured_baseline(args), None
    with contextlib.suppress(*[InputError] * bool(path)):
        stored = _stored(args)
    if stored and (not path or baseline_file.read(path).id == stored[0].id):
        _in_store(args, *stored)
    else:
        assert path
        _in_file(args, path)


def _check_usage(args: argparse.Namespace) -> None:
    changes = args.what if args.change is None else args.change
    choices = args.what, args.change, args.rule, args.relearn, args.relearn_site, args.export
    if sum(choice is not None for choice in choices) > 1:
        raise InputError("give only one of ID, DEVICE, --change, --rule, --relearn, --relearn-site and --export")
    for option, given, main, chosen in (
        ("--only", args.only, "DEVICE", args.what),
        ("--dismiss", args.dismiss or None, "ID, DEVICE or --change", changes),
        ("--until", args.until, "a new device that is accepted", None if args.dismiss else changes),
        ("--note", args.note or None, "a decision", _action(args)),
        ("--expires", args.expires, "--rule", args.rule),
        ("--for", args.seconds, "--relearn", args.relearn),
    ):
        if given is not None and chosen is None:
            raise InputError(f"{option} goes with {main}")


def _action(args: argparse.Namespace, incident: str | None = None) -> Action | None:
    if args.rule is not None:
        return AcceptRule(args.rule, args.expires, note=args.note)
    if args.relearn is not None or args.relearn_site:
        return Relearn(args.relearn, args.seconds)
    if args.what is None and args.change is None:
        return None
    which = incident, None if incident else args.what, args.change, args.only
    return Dismiss(*which) if args.dismiss else Accept(*which, args.until)


def _configured_baseline(args: argparse.Namespace) -> Path | None:
    installed = INSTALLED if os.access(INSTALLED, os.R_OK) and not args.state else None
    named = load_config(args.config or installed).site.baseline
    return Path(named) if named else None


def _stored(args: argparse.Namespace) -> tuple[Baseline, ChangeLog]:
    """With the records of all the site's devices, and not only of those that have habits."""
    with offline.reading(places.find(args.state)) as db:
        baseline, log = accept.load(db)
        saved = keeper.load(db) or keeper.Saved()
    baseline.site, baseline.memory = saved.devices, saved.memory
    return baseline, log


def _in_store(args: argparse.Namespace, baseline: Baseline, log: ChangeLog) -> None:
    if args.export:
        check_output(args.export, places.find(args.state).state.glob("state.db*"))
        baseline_file.write(args.export, baseline)
        return say([f"{args.export}: {baseline.summary()}"])
    action = _action(args, _incident(args, baseline))
    if action is None:
        return say(
            _waiting(args, "The daemon's baseline", baseline, _replayed(args, baseline) if args.captures else log)
        )
    if args.captures:
        before = tables_of(baseline, log)
        summary = _edit(args, action, baseline).summary
        action = Teach(baseline.id, summary, differences(before, tables_of(baseline, log)))
    elif args.config and isinstance(action, Accept | Dismiss | Relearn) and action.device:
        action.device = look_up(_configured(args, baseline).site, action.device).id
    deciding.decide(args, action)
    if args.baseline and not args.dry_run:
        baseline_file.write(args.baseline, _stored(args)[0])
    return None


def _incident(args: argparse.Namespace, baseline: Baseline) -> str | None:
    """The argument, if it is an incident's ID. A MAC or a name may look like one, and comes first."""
    if args.captures or not re.fullmatch("[0-9a-fA-F]{4,24}", (args.what or "").strip()):
        return None
    with contextlib.suppress(InputError):
        look_up(baseline.site, args.what)
        return None
    with offline.reading(places.find(args.state)) as db:
        return queries.incident(db, args.what).id


def _in_file(args: argparse.Namespace, path: Path) -> None:
    with baseline_file.locked(path):
        baseline, action = baseline_file.read(path), _action(args)
        if args.export:
            raise InputError(f"the baseline is the file {path}, so copy that")
        if action is None:
            return say(_waiting(args, str(path), baseline, _replayed(args, baseline)))
        decision = _edit(args, action, baseline)
        if not args.dry_run:
            baseline_file.write(path, baseline)
    return say(
        [
            decision.summary,
            *(f"  {line}" for line in decision.lines),
            "Nothing has been changed." if args.dry_run else "Done.",
        ]
    )


def _edit(args: argparse.Namespace, action: Action, baseline: Baseline) -> Decision:
    if args.dismiss:
        raise InputError("only a change that the daemon has reported can be dismissed")
    log = _replayed(args, baseline)
    devices = _configured(args, baseline).site
    if not args.captures or args.relearn is None:
        try:
            decision = accept.edit(action, baseline, log, devices)
        except InputError as error:
            hint = "; for one that a replay found, add --from CAPTURE" * (not args.captures and "waiting" in str(error))
            raise InputError(f"{error}{hint}") from None
        arrived = [each for each in decision.devices if (new := baseline.profile(each)) and new.relearn_s]
        if not args.captures or not arrived:
            return decision
        device = look_up(devices, arrived[0])
    else:
        device = look_up(devices, args.relearn)
    profile, records = approval.relearn(baseline, device.id, 1e9), baseline.site
    _show_captures(args, baseline).summarise()
    if not profile.active_minutes:
        raise InputError(f"{', '.join(map(str, args.captures))}: no traffic from {device.label} outside an incident")
    profile.relearn_s, baseline.site = 0, records
    summary = f"{device.label}: learned anew, {profile.verdict}"
    return Decision(kind="accept", summary=summary if args.relearn else f"{decision.summary}; {summary}")


def _configured(args: argparse.Namespace, baseline: Baseline) -> Baseline:
    """A copy whose devices have the names that `--config` gives them."""
    if not args.config:
        return baseline
    config, directory, named = load_config(args.config), Directory(), copy.copy(baseline)
    directory.restore(baseline.site)
    directory.configure(config.devices, config.output.home_networks)
    named.site = list(map(directory.record, directory))
    return named


def _show_captures(args: argparse.Namespace, baseline: Baseline) -> Watch:
    batches = ((frames, None) for frames in read_frames(args.captures))
    return learning.show(baseline, batches, load_config(args.config), Options.of(args))


def _replayed(args: argparse.Namespace, baseline: Baseline) -> ChangeLog:
    """The changes in the captures. Their devices join the baseline's records."""
    if not args.captures:
        return ChangeLog(baseline=baseline.id)
    trial = copy.deepcopy(baseline)
    trial.learning = False
    watch = _show_captures(args, trial)
    baseline.site = list(map(watch.peers.directory.record, watch.peers.directory))
    (log := watch.reporter.log).forget_accepted(baseline)
    return log


def _waiting(args: argparse.Namespace, name: str, baseline: Baseline, log: ChangeLog) -> Iterator[str]:
    where = [
        word for option in ("baseline", "state") if (value := getattr(args, option)) for word in (f"--{option}", value)
    ]
    command = deciding.sudo() + shlex.join(map(str, ["rimewatch", "accept", *where]))
    options = [word for capture in args.captures for word in ("--from", capture)]
    if options:
        options += [word for model in args.model or () for word in ("--model", model)]
        options += ["--config", args.config] if args.config else []
    yield f"{name}: {baseline.summary()}"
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
        yield "Accepted rules (to take one back, undo its decision, or delete it from the file):"
        yield from (f"  {rule}" + (f", until {rule.expires}" if rule.expires else "") for rule in baseline.rules)
