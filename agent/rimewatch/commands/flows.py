"""Write one CSV row for each flow, under the corrected CICFlowMeter's headers."""

import argparse
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from rimewatch.capture.batch import Batch
from rimewatch.capture.files import capture_files, read_batches
from rimewatch.capture.playback import progress, why_nothing
from rimewatch.errors import InputError
from rimewatch.files import refuse_overwrite
from rimewatch.meter.decode import Decoder
from rimewatch.meter.flow.catalogue import CONTEXT, MEASUREMENTS
from rimewatch.meter.layout import Step
from rimewatch.meter.meter import Meter
from rimewatch.output.flow_table import header, lines

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="FILE", help="pcap or pcapng, a folder, or - for standard input")
    add("-i", "--interface", action="append", metavar="IFACE", help="capture live until stopped; may be repeated")
    add("-o", "--output", type=Path, metavar="OUT.csv", help="default: standard output")
    add("--context", action="store_true", help="add the context columns")
    add("--drop-copies", action="store_true", help="drop the copies that a mirror port or a router makes")
    add("--memory-mb", type=int, default=512, metavar="MB", help="cap on the flow table (default: %(default)s)")


def run(args: argparse.Namespace) -> None:
    if bool(args.files) == bool(args.interface):
        raise InputError("give capture files or -i IFACE, but not both (see `rimewatch flows --help`)")
    if not 8 <= args.memory_mb <= 16384:
        raise InputError(f"--memory-mb {args.memory_mb}: must be from 8 to 16384")
    features = [feature.name for feature in MEASUREMENTS + (CONTEXT if args.context else [])]
    decoder = Decoder(drop_copies=args.drop_copies)
    meter = Meter(features, snapshots=False, finished=True, memory_mb=args.memory_mb)
    with ExitStack() as stack:
        source = _live(args.interface) if args.interface else _files(args, stack)
        out = None
        for step in _steps(source, decoder, meter):
            out = out or _start(args.output, features, stack)  # only now, so that bad input spares an older file
            if len(step.finished.rows):
                out.write(lines(step.finished))
                out.flush()
        out = out or _start(args.output, features, stack)
    _report(decoder.counters() | meter.counters())


def _live(interfaces: list[str]) -> Iterable[Batch]:
    from rimewatch.capture.live.source import listen

    return listen(interfaces)


def _files(args: argparse.Namespace, stack: ExitStack) -> Iterable[Batch]:
    files = capture_files(args.files)
    if args.output:
        refuse_overwrite(args.output, files)
    return read_batches(files, stack.enter_context(progress()))


def _steps(source: Iterable[Batch], decoder: Decoder, meter: Meter) -> Iterator[Step]:
    try:
        for frames, stamp in source:
            yield from meter.feed(frames.data, decoder.decode(frames)) if stamp is None else meter.advance(stamp)
    except (KeyboardInterrupt, InputError):  # the usual end of a pipe from tcpdump, or a damaged file
        if decoder.counters()["packets"]:
            yield from meter.finish()
        raise
    yield from meter.finish()


def _start(output: Path | None, features: list[str], stack: ExitStack) -> BinaryIO:
    out = stack.enter_context(output.open("wb")) if output and str(output) != "-" else sys.stdout.buffer
    out.write(header(features))
    out.flush()
    return out


def _report(counters: dict[str, Any]) -> None:
    if reason := why_nothing(counters):
        log.warning("%s", reason)
    if copies := counters["skipped"].get("duplicate"):
        log.info("dropped %d copies among %d packets", copies, counters["packets"])
    if evicted := counters["flows_evicted"]:
        log.warning("the flow table was full, so %d flows were ended early; raise --memory-mb", evicted)
