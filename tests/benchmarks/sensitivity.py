"""The smallest attack of each plain kind that opens an incident with the shipped model."""

import bisect

import numpy as np

from tests.benchmarks.measure import table
from tests.support.attacks import ATTACKS, play, stage
from tests.support.scenes import alerts, opened

SIZES = sorted({int(float(f"{size:.2g}")) for size in np.geomspace(2, 4000, 80)})
SECONDS = 10  # of each flood
UNITS = {"scan": "probes", "flood": "a second", "slow_dos": "connections", "brute_force": "connections of one guess"}


def is_caught(name, size):
    scene, family = stage(), ATTACKS[name][0]
    play(scene, name, *((size * SECONDS, size) if family == "flood" else (size,)))
    return family in [found for found, _, _ in opened(alerts(scene))]


def smallest(name):
    family, shots, rate, *_ = ATTACKS[name]
    sizes = [size for size in SIZES if size <= (rate if family == "flood" else shots)]
    place = bisect.bisect(sizes, False, key=lambda size: is_caught(name, size))
    return f"{sizes[place]:,} {UNITS[family]}" if place < len(sizes) else "not caught"


if __name__ == "__main__":
    table(["Attack", "Family", "Caught from"], [(name, f"`{it[0]}`", smallest(name)) for name, it in ATTACKS.items()])
