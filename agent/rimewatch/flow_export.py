"""Meters a source into CICFlowMeter's table, with no model and no detector."""

import importlib
import logging
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from rimewatch.capture.batch import Batch
from rimewatch.capture.playback import why_nothing
from rimewatch.errors import InputError
from rimewatch.extras import trainer_module
from rimewatch.files import check_output
from rimewatch.meter.decode import Decoder
from rimewatch.meter.flow.catalogue import CONTEXT, MEASUREMENTS
from rimewatch.meter.layout import Samples, Step
from rimewatch.meter.meter import Meter
from rimewatch.output.flow_table import header, lines

log = logging.getLogger(__name__)

PARQUET = (".parquet", ".pq")
COMPRESSORS = {".gz": "gzip", ".xz": "lzma", ".bz2": "bz2"}


class Source(NamedTuple):
    """One stream of packets, and what labels its records."""

    batches: Iterable[Batch]
    labels: Callable[[Samples], list[str]] | None = None


def table_features(context: bool) -> list[str]:
    return [feature.name for feature in MEASUREMENTS + (CONTEXT if context else [])]


def export(
    sources: Iterable[Source], output: Path | None, features: list[str], *, drop_copies: bool, memory_mb: int
) -> None:
    """Each source is metered by itself. With no `output`, the rows go to standard output."""
    parquet = output and output.suffix.lower() in PARQUET
    start = partial(_start_parquet, trainer_module("tables.parquet", "Parquet").from_csv) if parquet else _start
    with ExitStack() as stack:
        out = None
        for batches, labels in sources:
            decoder = Decoder(drop_copies=drop_copies)
            meter = Meter(features, snapshots=False, finished=True, memory_mb=memory_mb)
            for step in _steps(batches, decoder, meter):
                out = out or start(output, features, stack)  # only now, so that bad input spares an older file
                if len(step.finished.rows):
                    out.write(lines(step.finished, labels(step.finished) if labels else None))
                    out.flush()
            _report(decoder.counters() | meter.counters())
        out = out or start(output, features, stack)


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
    out = sys.stdout.buffer
    if output and str(output) != "-":
        opener = importlib.import_module(COMPRESSORS.get(output.suffix.lower(), "io")).open
        out = stack.enter_context(opener(output, "wb"))
    out.write(header(features))
    out.flush()
    return out


def _start_parquet(convert: Callable[..., None], output: Any, features: list[str], stack: ExitStack) -> BinaryIO:
    """The rows gather in a CSV file beside it, and are converted at the end, also one by Ctrl-C."""
    check_output(output)
    table = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=output.parent, prefix=".flows."))) / "flows.csv"
    stack.callback(convert, table, features, output)
    return _start(table, features, stack)


def _report(counters: dict[str, Any]) -> None:
    if reason := why_nothing(counters):
        log.warning("%s", reason)
    if copies := counters["skipped"].get("duplicate"):
        log.info("dropped %d copies among %d packets", copies, counters["packets"])
    if evicted := counters["flows_evicted"]:
        log.warning("the flow table was full, so %d flows were ended early; raise --memory-mb", evicted)
