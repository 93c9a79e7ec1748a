"""The smallest attack of a plain kind that a model still catches: what a change to it costs, in an operator's terms."""

import bisect
from collections.abc import Callable

import numpy as np

from rimewatch.detect.model.bundle import Bundle
from rimewatch_trainer.rehearsal import openings, packets_of
from rimewatch_trainer.simulator.plain_attacks import ATTACKS, Stage, play

SIZES = sorted({int(float(f"{size:.2g}")) for size in np.geomspace(2, 10_000, 90)})
SECONDS = 10  # of each flood
UNITS = {"scan": "probes", "flood": "a second", "slow_dos": "connections", "brute_force": "connections or hosts"}
COMMONEST = {
    "scan": ("port scan", "sweep of one port", "ARP sweep", "infected device"),
    "flood": ("SYN flood", "HTTP flood", "UDP flood"),
    "slow_dos": ("slow headers",),
    "brute_force": ("SSH guessing", "default passwords on many hosts"),
}


def least(most: float, alarms: Callable[[int], bool]) -> int | None:
    """The first size up to `most` that `alarms`."""
    sizes = [*(size for size in SIZES if size < most), int(most)]
    place = bisect.bisect(sizes, False, key=alarms)
    return sizes[place] if place < len(sizes) else None


def smallest(bundle: Bundle, name: str) -> int | None:
    family, shots, rate, *_ = ATTACKS[name]

    def is_caught(size: int) -> bool:
        play(scene := Stage(), name, *((size * SECONDS, size) if family == "flood" else (size, None)))
        return any(finding.family.name == family for finding in openings(bundle, packets_of(scene)))

    return least(rate if family == "flood" else shots, is_caught)


def worded(name: str, size: int | None) -> str:
    return f"{size:,} {UNITS[ATTACKS[name][0]]}" if size else "not caught"
