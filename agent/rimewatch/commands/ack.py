"""Mark an incident as handled. It comes back if it has news."""

import argparse

from rimewatch.commands import deciding
from rimewatch.decisions.actions import Ack


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an incident's ID, or the start of it")
    parser.add_argument("--false-alarm", action="store_true", help="it was wrong, or harmless")
    deciding.add_options(parser)


def run(args: argparse.Namespace) -> None:
    deciding.decide(args, Ack(args.id, args.false_alarm))
