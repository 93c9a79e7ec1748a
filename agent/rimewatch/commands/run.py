"""Score live traffic until SIGTERM or Ctrl-C. SIGHUP reloads the configuration and the model."""

import argparse

from rimewatch.daemon import places
from rimewatch.daemon.start import serve
from rimewatch.sensor import Options, add_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-i",
        "--interface",
        action="append",
        default=[],
        metavar="IFACE",
        help="capture here, in place of the configured interfaces (may be repeated)",
    )
    places.add_option(parser, "keep the state, logs and control socket here")
    add_options(parser)


def run(args: argparse.Namespace) -> None:
    serve(Options.of(args), args.interface, args.json, args.state)
