"""The fuzz target for all that reads decoded packets: the flow table and every parser."""

import numpy as np

from rimewatch.meter.app import new_parsers
from rimewatch.meter.flow.catalogue import FEATURES
from rimewatch.meter.meter import Meter
from tests.fuzz.decoder import checked_packets

KINDS = [kind for parser in new_parsers() for kind in parser.emits]


def target(data):
    for step in _steps(data):
        for samples in (step.snapshots, step.finished):
            assert not len(samples.rows) or np.isfinite(samples.values).all()


def _steps(data):
    meter = Meter(list(FEATURES), snapshots=True, finished=True, memory_mb=0.01)
    meter.subscribe(KINDS)
    for held, rows in checked_packets(data):
        yield from meter.feed(held, rows)
    yield from meter.finish()
