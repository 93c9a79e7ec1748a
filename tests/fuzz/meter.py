"""The fuzz target for all that reads decoded packets: the flow table and every parser."""

import numpy as np

from rimewatch.meter.app import new_parsers
from rimewatch.meter.flow.catalogue import FEATURES
from tests.fuzz.decoder import checked_packets
from tests.fuzz.kept import KeptMeter

METER = KeptMeter(list(FEATURES), [kind for parser in new_parsers() for kind in parser.emits])


def target(data):
    for step in METER.steps(checked_packets(data)):
        for samples in (step.snapshots, step.finished):
            assert not len(samples.rows) or np.isfinite(samples.values).all()
