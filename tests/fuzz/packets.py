"""The fuzz target for the decoder and all that reads its packets. It raises only if it has found a fault."""

import struct

import numpy as np

from rimewatch.meter.catalogue import FEATURES
from rimewatch.meter.decode import Decoder
from rimewatch.meter.events import Claims
from rimewatch.meter.layout import FRAME, SECOND, Frames
from rimewatch.meter.meter import Meter
from rimewatch.meter.names import Names

RECORD = struct.Struct("<HBBH")  # link type, step of the clock, bytes lost to the snap length, bytes that follow
STEPS = (0, 10, 900, 30_000, SECOND + 1, 6 * SECOND, 121 * SECOND, 4000 * SECOND, -20, -3 * SECOND, -(10**15), 10**15)


def target(data):
    """The bytes are RECORDs, each followed by its frame. The tables are tiny, so that they overflow."""
    decoder, claims, names = Decoder(memory_mb=0.001), Claims(), Names(limit=4)
    meter = Meter(list(FEATURES), snapshots=True, finished=True, memory_mb=0.01)

    def check(steps):
        for step in steps:
            claims.read(step.data, step.packets)
            names.read(step.data, step.packets)
            for samples in (step.snapshots, step.finished):
                assert not len(samples.rows) or np.isfinite(samples.values).all()

    metered = 0
    for frames in _batches(data):
        rows = decoder.decode(frames)
        for offset, captured, length in rows[["offset", "captured", "length"]].tolist():
            assert offset + captured <= len(frames.data) and captured <= length <= frames.index["length"][0]
        metered += len(rows)
        check(meter.feed(frames.data, rows))
    check(meter.finish())
    counters = decoder.counters()
    assert counters["packets"] == metered + sum(counters["skipped"].values())


def _batches(data):
    """Each frame has a buffer to itself, so that reading past its end is an error and not a neighbour's bytes."""
    at, stamp = 0, 1_700_000_000 * SECOND
    while at + RECORD.size <= len(data):
        link, step, lost, size = RECORD.unpack_from(data, at)
        frame = data[at + RECORD.size : at + RECORD.size + size]
        at += RECORD.size + size
        stamp = min(max(stamp + STEPS[step % len(STEPS)], 0), 2**57)
        yield Frames(frame, np.array([(stamp, 0, len(frame), len(frame) + lost**4, link, 0)], FRAME))
