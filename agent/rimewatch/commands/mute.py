"""Make the narrowest rule that covers an incident. What it hides is still recorded."""

import argparse

from rimewatch import times
from rimewatch.commands import deciding
from rimewatch.decisions.actions import Mute


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an incident's ID, or the start of it")
    end = parser.add_mutually_exclusive_group(required=True)
    end.add_argument("--for", "--until", dest="until", type=times.until, metavar="TIME", help="such as 4h, or a date")
    end.add_argument("--always", action="store_true", help="until it is undone")
    deciding.add_options(parser)


def run(args: argparse.Namespace) -> None:
    deciding.decide(args, Mute(args.id, args.until))
