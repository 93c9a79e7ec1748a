"""Try a model beside the live one, put it to work, or go back. Each takes effect at once, and is journalled."""

import argparse
import contextlib

from rimewatch.commands import deciding
from rimewatch.daemon import control, offline, places
from rimewatch.decisions.actions import AddModel, Promote, Rollback
from rimewatch.errors import InputError
from rimewatch.eve import to_json
from rimewatch.store import queries
from rimewatch.text import say
from rimewatch.views import lineup


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["add", "promote", "rollback", "status"])
    parser.add_argument("bundle", nargs="?", metavar="BUNDLE", help="for `add`: a model's folder")
    parser.add_argument("--shadow", action="store_true", help="for `add`: only compare it with the live model")
    parser.add_argument("--json", action="store_true", help="for `status`")
    deciding.add_options(parser)


def run(args: argparse.Namespace) -> None:
    if (args.action == "add") != bool(args.bundle):
        raise InputError("`model add` needs a bundle's folder, and the others take none")
    where = places.find(args.state)
    if args.action == "status":
        _show(where, args.json)
    elif args.action == "add":
        deciding.decide(args, AddModel(_install(where, args), args.shadow))
    else:
        deciding.decide(args, Promote() if args.action == "promote" else Rollback())


def _install(where: places.Places, args: argparse.Namespace) -> str:
    from rimewatch.detect.model.bundle import Bundle, bundle_folders
    from rimewatch.detect.model.detector import check_deployable
    from rimewatch.store.lineup import install, name_of

    check_deployable(bundle := Bundle(bundle_folders(args.bundle)[0]))
    if bundle.manifest.rehearsal_fault and not args.shadow:
        raise InputError(f"{args.bundle}: not deployable: {bundle.manifest.rehearsal_fault}. Try it with --shadow")
    with offline.reading(where) as db:
        current = queries.lineup(db)
    return name_of(bundle) if args.dry_run else install(where.state, bundle, current)


def _show(where: places.Places, as_json: bool) -> None:
    with offline.reading(where) as db:
        chosen, status, running = queries.lineup(db), dict(queries.last_status(db) or {}), False
    with contextlib.suppress(control.NoDaemon):
        status, running = dict(control.status(where)), True
    status = {"models": {}, "lineup": {"models": [], "comparison": None}} | status
    if as_json:
        models = [each | status["models"].get(each["label"], {}) for each in status["lineup"]["models"]]
        decided = {"promoted": chosen.live, "shadow": chosen.shadow, "running": running}
        print(to_json(decided | status["lineup"] | {"models": models}))
        return
    if not running:
        shadow = f", with the shadow {chosen.shadow}" if chosen.shadow else ""
        say(
            [
                f"Stopped. It will use {chosen.live or 'the configured model'}{shadow}. Its last run:",
                "",
            ]
        )
    say(lineup.lines(status))
