"""What `learn` and `accept` share: running traffic past a watch, and wording the result."""

import argparse
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from rimewatch.config import Config
from rimewatch.detect.baseline.baseline import Baseline
from rimewatch.detect.baseline.detector import BaselineDetector
from rimewatch.detect.baseline.watch import Watch
from rimewatch.meter.layout import Frames
from rimewatch.sensor import Options, add_model_option, assemble

log = logging.getLogger(__name__)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a YAML configuration")
    add_model_option(parser)


def show(
    baseline: Baseline,
    batches: Iterable[tuple[Frames, int | None]],
    config: Config,
    options: Options,
    live: bool = False,
) -> Watch:
    """Every detector runs, since a baseline must know which traffic is inside an incident."""
    engine = assemble(config, options, baseline=baseline, live=live)
    for frames, quiet_until in batches:
        if quiet_until is None:
            engine.feed(frames)
        else:
            engine.advance(quiet_until)
    for trouble in engine.devices.coverage.troubles().values():
        log.warning("%s", trouble)
    engine.finish()
    watch = engine.site.detector(BaselineDetector).watch
    assert watch
    baseline.memory = dict(engine.site.memory)
    return watch


def exposure_lines(baseline: Baseline) -> Iterator[str]:
    if baseline.exposures:
        yield ""
        yield "These services are open to the outside. Close each at the router, unless you meant it:"
        yield from (f"  {exposure.text}" for exposure in baseline.exposures)


def proposal_lines(baseline: Baseline, command: str) -> Iterator[str]:
    if baseline.proposed():
        yield ""
        yield "These incidents recurred while learning. None is silenced until you accept its rule:"
    for proposal in baseline.proposed():
        yield f"  rule {proposal.number}: {proposal.rule}"
        yield f"      seen {max(proposal.bursts, proposal.incidents)} times: {proposal.example}"
        yield f"      {command} --rule {proposal.number}"
