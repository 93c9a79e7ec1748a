"""The fuzz target for all that reads decoded packets: the flow table and the ARP, DHCP and DNS parsers."""

import numpy as np

from rimewatch.meter.events import Claims
from rimewatch.meter.flow.catalogue import FEATURES
from rimewatch.meter.meter import Meter
from rimewatch.meter.names import Names
from tests.fuzz.decoder import checked_packets


def target(data):
    claims, names = Claims(), Names(limit=4)
    for step in _steps(data):
        claims.read(step.data, step.packets)
        names.read(step.data, step.packets)
        for samples in (step.snapshots, step.finished):
            assert not len(samples.rows) or np.isfinite(samples.values).all()


def _steps(data):
    meter = Meter(list(FEATURES), snapshots=True, finished=True, memory_mb=0.01)
    for held, rows in checked_packets(data):
        yield from meter.feed(held, rows)
    yield from meter.finish()
