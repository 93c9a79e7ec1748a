"""Test the configuration, model, interfaces and privileges, and score a built-in attack that touches no network."""

import argparse
from pathlib import Path

from rimewatch.config import INSTALLED
from rimewatch.daemon.checks import LISTEN_S, check
from rimewatch.errors import InputError
from rimewatch.sensor import Options, add_model_option
from rimewatch.text import say
from rimewatch.times import duration


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", type=Path, metavar="FILE", help=f"default: {INSTALLED}, if it exists")
    add_model_option(parser)
    add("--baseline", type=Path, metavar="FILE", help="a baseline to validate too")
    add("-i", "--interface", action="append", default=[], metavar="IFACE", help="in place of the configured ones")
    add("--user", metavar="NAME", help="also read the files as this user (default under sudo: the service's)")
    add("--listen", type=duration, default=LISTEN_S, metavar="TIME", help="to judge what it sees (default: 10s)")
    add("--no-capture", action="store_true", help="leave out the interfaces and privileges")
    add("--send", action="store_true", help="deliver the attack's alert, marked as a test, to every destination")
    add("--syslog", action="append", default=[], metavar="URL", help="one more destination; implies --send")


def run(args: argparse.Namespace) -> None:
    options = Options.of(args)._replace(config=args.config or (INSTALLED if INSTALLED.parent.exists() else None))
    interfaces = None if args.no_capture else args.interface
    failures = []
    send = bool(args.send or args.syslog)
    for verdict, step, text in check(options, interfaces, send=send, user=args.user, listen_s=args.listen):
        say([f"{verdict:<5} {step:<14} {text}"])
        failures += [text] * (verdict == "FAIL")
    if failures:
        raise InputError("; ".join(failures))
