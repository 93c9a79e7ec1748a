"""In a flow of one packet each way, all times are the test bed's round trip, and say nothing of what was done."""

from dataclasses import replace

import numpy as np

from rimewatch_trainer.dataset import Dataset

SHORTEST_US, LONGEST_US = 10, 300_000
COUNTS = ("Total Fwd Packet", "Total Bwd packets")
TIMES = ("Flow Duration", "Flow IAT Mean", "Flow IAT Max", "Flow IAT Min")
RATES = ("Flow Bytes/s", "Flow Packets/s", "Fwd Packets/s", "Bwd Packets/s")


def redrawn(data: Dataset, seed: int) -> Dataset:
    """Give each such row of a CIC table any round trip, from a switch's to an ocean's.

    Every probe of CIC-IDS2017 is refused within about 50 µs, and a model would take a slower refusal for benign.
    """
    if not data.counting or not data.deployable or not {*COUNTS, TIMES[0]} <= set(data.features):
        return data
    durations = data.columns(TIMES[:1]).values[:, 0]
    (rows,) = np.nonzero((data.columns(COUNTS).values == 1).all(axis=1) & (durations > 0))
    drawn = np.exp(np.random.default_rng(seed).uniform(np.log(SHORTEST_US), np.log(LONGEST_US), len(rows)))
    stretch, values = drawn / durations[rows], data.values.copy()
    for column, name in enumerate(data.features):
        if name in TIMES + RATES:
            values[rows, column] *= stretch if name in TIMES else 1 / stretch
    return replace(data, values=values)
