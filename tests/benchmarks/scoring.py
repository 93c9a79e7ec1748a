"""What the model costs for each sample, on the snapshots of the million-packet capture."""

import time

import numpy as np

from rimewatch.capture.files import read_frames
from rimewatch.detect.model.bundle import Bundle
from rimewatch.engine import table_memory_mb
from rimewatch.meter.decode import Decoder
from rimewatch.meter.meter import Meter
from tests.benchmarks.measure import table

SAMPLES = 2**15
TARGETS_US = {1: 100, 512: 10}  # by batch size


def snapshots(capture, features):
    decoder, meter = Decoder(), Meter(features, snapshots=True, finished=False, memory_mb=table_memory_mb())
    steps = (step for frames in read_frames([capture]) for step in meter.feed(frames.data, decoder.decode(frames)))
    values = np.concatenate([step.snapshots.values.astype(np.float32) for step in steps])
    return values[np.linspace(0, len(values) - 1, SAMPLES).astype(int)]


def microseconds_each(bundle, values, batch):
    began = time.process_time()
    for start in range(0, len(values), batch):
        bundle.score(values[start : start + batch])
    return (time.process_time() - began) * 1e6 / len(values)


def run(bench):
    bundle = Bundle(bench.model)
    values = snapshots(bench.capture(), bundle.manifest.features)
    costs = {size: min(microseconds_each(bundle, values, size) for _ in range(bench.rounds)) for size in (1, 32, 512)}
    table(["Batch", "CPU µs per sample"], [[size, f"{us:.1f}"] for size, us in costs.items()])
    for size, limit in TARGETS_US.items():
        bench.require(costs[size] <= limit, f"a sample costs at most {limit} µs in a batch of {size}")
