"""A meter that serves many inputs, since making one costs as much as dozens of them."""

from rimewatch.meter.meter import Meter

INPUTS = 500  # for each meter


class KeptMeter:
    """Each input has a VLAN to itself, so that its packets do not pass for repeats of the last one's."""

    def __init__(self, features, kinds):
        self.features, self.kinds, self.inputs = features, kinds, 0

    def steps(self, batches):
        if self.inputs % INPUTS == 0:
            self.meter = Meter(self.features, snapshots=True, finished=bool(self.features), memory_mb=0.01)
            self.meter.subscribe(self.kinds)
            self.meter.mark_harmless()
        self.inputs += 1
        for data, rows in batches:
            rows["segment"] ^= self.inputs % INPUTS
            yield from self.meter.feed(data, rows)
        yield from self.meter.finish()
