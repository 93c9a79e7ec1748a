"""Announce work on controllers from one machine. Its commands are recorded, page nobody, and end in one summary."""

import argparse
import time

from rimewatch import times
from rimewatch.commands import deciding
from rimewatch.decisions.actions import Maintenance


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("controllers", nargs="+", metavar="DEVICE", help="a name, an address or a MAC")
    add("--by", required=True, metavar="DEVICE", help="the machine that the work is done from")
    add("--for", dest="seconds", required=True, type=times.duration_with_unit, metavar="TIME", help="such as 4h")
    add("--from", dest="starts", metavar="TIME", help="such as 'tomorrow 08:00' (default: now)")
    deciding.add_options(parser)


def run(args: argparse.Namespace) -> None:
    starts = times.period(args.starts, ahead=True)[0] if args.starts else time.time()
    deciding.decide(args, Maintenance(args.controllers, args.by, starts + args.seconds, starts))
