"""Meters a source into CICFlowMeter's CSV, with no model and no detector."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from rimewatch.capture.batch import Batch
from rimewatch.capture.playback import why_nothing
from rimewatch.errors import InputError
from rimewatch.meter.decode import Decoder
from rimewatch.meter.flow.catalogue import CONTEXT, MEASUREMENTS
from rimewatch.meter.layout import Step
from rimewatch.meter.meter import Meter
from rimewatch.output.flow_table import header, lines

log = logging.getLogger(__name__)


def export(source: Iterable[Batch], output: Path | None, *, context: bool, drop_copies: bool, memory_mb: int) -> None:
    """With no `output`, the rows go to standard output."""
    features = [feature.name for feature in MEASUREMENTS + (CONTEXT if context else [])]
    decoder = Decoder(drop_copies=drop_copies)
    meter = Meter(features, snapshots=False, finished=True, memory_mb=memory_mb)
    with ExitStack() as stack:
        out = None
        for step in _steps(source, decoder, meter):
            out = out or _start(output, features, stack)  # only now, so that bad input spares an older file
            if len(step.finished.rows):
                out.write(lines(step.finished))
                out.flush()
        out = out or _start(output, features, stack)
    _report(decoder.counters() | meter.counters())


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
