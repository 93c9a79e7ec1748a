"""The list of takes. A take is one scenario, in one variant, with one draw of its settings."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass

MODULES = ["scans", "floods", "slow_dos", "guessing", "spoofing", "plant", "outages", "office", "logins", "site"]
MODULES += ["tunnels", "servers", "everyday"]


@dataclass(frozen=True)
class Take:
    play: Callable
    variant: str | None
    side: str  # attack or benign
    label: str  # the family of an attack, or the kind of benign traffic
    seconds: tuple[int, int]
    stratum: tuple[int, int]
    snap: int
    collection: str
    packets: int  # the recording stops at this many

    @property
    def subtype(self):
        return "_".join(filter(None, [self.play.__name__, self.variant]))

    @property
    def name(self):
        return f"{self.subtype}-{self.stratum[0] + 1}"

    @property
    def description(self):
        return self.play.__doc__.splitlines()[0].rstrip(".")

    def perform(self, scene):
        """An attack scenario returns when its attack is done. A benign one returns once its clients are running."""
        self.play(scene, *filter(None, [self.variant]))
        scene.pause(scene.seconds if self.side == "benign" else 2)
        scene.finish()


_takes = []


def _scenario(side):
    def describe(label, seconds, variants=(None,), takes=2, snap=65535, collection="training", packets=60_000):
        def register(play):
            _takes.extend(
                Take(play, variant, side, label, seconds, (take, takes), snap, collection, packets)
                for variant in variants
                for take in range(takes)
            )
            return play

        return register

    return describe


attack, benign = _scenario("attack"), _scenario("benign")


def all_takes():
    for module in MODULES:
        importlib.import_module(f"tests.lab.scenarios.{module}")
    return {take.name: take for take in _takes}
