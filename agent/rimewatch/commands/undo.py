"""Take a decision back."""

import argparse

from rimewatch.commands import deciding
from rimewatch.decisions.actions import Undo


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", type=int, metavar="ID", help="its number, from `rimewatch decisions`")
    deciding.add_options(parser)


def run(args: argparse.Namespace) -> None:
    deciding.decide(args, Undo(args.id))
