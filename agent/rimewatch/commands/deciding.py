"""What the commands that decide share: their options, who is deciding, and the words of the answer."""

import argparse
import getpass
import os
import shlex
from pathlib import Path

from rimewatch.daemon import control, places
from rimewatch.decisions.actions import Action
from rimewatch.text import say


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--note", default="", metavar="TEXT", help="why, for the journal")
    parser.add_argument("--dry-run", action="store_true", help="only say what this would change")
    places.add_option(parser)


def decide(args: argparse.Namespace, action: Action) -> None:
    action.note = args.note
    decision = control.decide(places.find(args.state), action, _user(), preview=args.dry_run)
    say([decision.summary, *(f"  {line}" for line in decision.lines)])
    if args.dry_run:
        say(["Nothing has been changed."])
    elif decision.id and decision.kind != "undo":
        say([f"Done, as decision {decision.id}. To take it back: {pasteable(f'undo {decision.id}', args.state)}"])


def pasteable(words: str, state: Path | None) -> str:
    """A command to suggest. It works on the same state as the present one, and with the same rights."""
    return f"{sudo()}rimewatch {words}" + (f" --state {shlex.quote(str(state))}" if state else "")


def sudo() -> str:
    return "sudo " if os.geteuid() == 0 and "SUDO_USER" in os.environ else ""


def _user() -> str:
    try:
        return (os.environ.get("SUDO_USER") if os.geteuid() == 0 else None) or getpass.getuser()
    except (KeyError, OSError):  # as in a container
        return f"uid {os.geteuid()}"
