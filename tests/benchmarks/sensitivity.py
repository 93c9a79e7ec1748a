"""The smallest attack of each plain kind that opens an incident, and the size from which honest programs do."""

import bisect

import numpy as np

from tests.benchmarks.measure import table
from tests.support.attacks import ATTACKS, play, stage
from tests.support.honest import PROGRAMS
from tests.support.scenes import alerts, opened

SIZES = sorted({int(float(f"{size:.2g}")) for size in np.geomspace(2, 10_000, 90)})
SECONDS = 10  # of each flood
UNITS = {"scan": "probes", "flood": "a second", "slow_dos": "connections", "brute_force": "connections or hosts"}


def least(most, alarms):
    """The first size up to `most` that `alarms`, or None."""
    sizes = [*(size for size in SIZES if size < most), most]
    place = bisect.bisect(sizes, False, key=alarms)
    return sizes[place] if place < len(sizes) else None


def families(act):
    act(scene := stage())
    return {family for family, _, _ in opened(alerts(scene))}


def smallest(name):
    family, shots, rate, *_ = ATTACKS[name]

    def is_caught(size):
        return family in families(
            lambda it: play(it, name, *((size * SECONDS, size) if family == "flood" else (size,)))
        )

    size = least(rate if family == "flood" else shots, is_caught)
    return f"{size:,} {UNITS[family]}" if size else "not caught"


def alarming(program):
    size = least(program.most, lambda size: bool(families(lambda it: program.play(it, size)) - {"malfunction"}))
    return f"{size:,} {program.unit}" if size else f"quiet at {program.most:,} {program.unit}"


if __name__ == "__main__":
    table(["Attack", "Family", "Caught from"], [(name, f"`{it[0]}`", smallest(name)) for name, it in ATTACKS.items()])
    table(["Honest program", "Alerts from"], [(name, alarming(it)) for name, it in PROGRAMS.items()])
