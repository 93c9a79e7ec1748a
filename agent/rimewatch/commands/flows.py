"""Write one row for each flow, as CSV or Parquet, under the corrected CICFlowMeter's headers."""

import argparse
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from rimewatch.capture.batch import Batch
from rimewatch.capture.files import capture_files, read_batches
from rimewatch.capture.playback import progress
from rimewatch.errors import InputError
from rimewatch.extras import trainer_module
from rimewatch.files import refuse_overwrite
from rimewatch.flow_export import Source, export, table_features


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="pcap or pcapng, a folder, or - for standard input")
    add("-i", "--interface", action="append", metavar="IFACE", help="capture live until stopped; may be repeated")
    add("-o", "--output", type=Path, metavar="OUT", help="CSV, or Parquet if named so (default: standard output)")
    add("--labels", type=Path, metavar="MANIFEST", help="label the rows as it says; with no FILE, of all its captures")
    add("--context", action="store_true", help="add the context columns")
    add("--drop-copies", action="store_true", help="drop the copies that a mirror port or a router makes")
    add("--memory-mb", type=int, default=512, metavar="MB", help="cap on the flow table (default: %(default)s)")


def run(args: argparse.Namespace) -> None:
    if args.labels and args.interface:
        raise InputError("--labels describes capture files, so it cannot go with -i")
    if bool(args.files or args.labels) == bool(args.interface):
        raise InputError("give capture files or -i IFACE, but not both (see `rimewatch flows --help`)")
    if not 8 <= args.memory_mb <= 16384:
        raise InputError(f"--memory-mb {args.memory_mb}: must be from 8 to 16384")
    with ExitStack() as stack:
        features = table_features(args.context)
        if args.labels:
            sources = _labelled(args, features)
        else:
            sources = [Source(_live(args.interface) if args.interface else _files(args, stack))]
        export(sources, args.output, features, drop_copies=args.drop_copies, memory_mb=args.memory_mb)


def _labelled(args: argparse.Namespace, features: list[str]) -> Iterable[Source]:
    labelling = trainer_module("captures.flows", "--labels")
    captures = labelling.listed(args.labels, capture_files(args.files) if args.files else [])
    if args.output:
        refuse_overwrite(args.output, [args.labels, *(capture.path for capture in captures)])
    return (Source(read_batches([capture.path]), labelling.labeller(capture, features)) for capture in captures)


def _live(interfaces: list[str]) -> Iterable[Batch]:
    from rimewatch.capture.live.source import listen

    return listen(interfaces)


def _files(args: argparse.Namespace, stack: ExitStack) -> Iterable[Batch]:
    files = capture_files(args.files)
    if args.output:
        refuse_overwrite(args.output, files)
    return read_batches(files, stack.enter_context(progress()))
