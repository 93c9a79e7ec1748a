"""The fuzz target for the decoder. It takes any bytes as RECORDs, and raises only if it has found a fault."""

import struct

import numpy as np

from rimewatch.meter.decode import Decoder
from rimewatch.meter.layout import FRAME, LINK, SECOND, Frames

RECORD = struct.Struct("<HBBH")  # link type, step of the clock, bytes lost to the snap length, bytes that follow
STEPS = (0, 10, 900, 30_000, SECOND + 1, 6 * SECOND, 121 * SECOND, 4000 * SECOND, -20, -3 * SECOND, -(10**15), 10**15)


def target(data):
    for _ in checked_packets(data):
        pass


def checked_packets(data):
    """Each frame's bytes and packet rows. The tables are tiny, so that they overflow."""
    decoder, metered = Decoder(memory_mb=0), 0
    for frames, wire_length in _batches(data):
        rows = decoder.decode(frames)
        for row in rows:
            assert int(row["offset"]) + int(row["captured"]) <= len(frames.data)
            assert row["captured"] <= row["length"] <= wire_length
        metered += np.count_nonzero(rows["proto"] != LINK)  # those are passed on, and counted as not IP
        yield frames.data, rows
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
        length = len(frame) + lost**4
        yield Frames(frame, np.array([(stamp, 0, len(frame), length, link, 0)], FRAME)), length
