"""Play the scenarios, and write their captures and manifests."""

import csv
from collections.abc import Sequence
from pathlib import Path

from rimewatch_trainer.simulator import (  # noqa: F401  (register)
    beacons,
    borderline,
    bursts,
    fanout,
    floods,
    guessing,
    media,
    outages,
    plant,
    retries,
    scans,
    services,
    slow_dos,
    spraying,
    tunnels,
    web_scans,
)
from rimewatch_trainer.simulator.dice import Dice
from rimewatch_trainer.simulator.scenario import SCENARIOS, Scenario, addresses
from rimewatch_trainer.simulator.scene import Scene

COMMON = ("origin", "packets", "duration_s", "label_basis")
LABELS = ("attackers", "victims", "attack_start_s", "other_traffic", "bystanders")
COLUMNS = {"attack": ("file", "family", "subtype", *LABELS, *COMMON), "benign": ("file", "kind", *COMMON)}


def write_capture(scenario: Scenario, folder: Path, seed: int, variant: int) -> dict[str, object]:
    """Write one capture, and return its manifest row. It depends on no other scenario or variant."""
    key = f"{seed}/{scenario.name}/{variant}"
    scene = Scene(key, v6=Dice(f"{key}/v6").chance(scenario.v6_share))
    truth = scenario.play(scene)
    name = f"{scenario.name}-{variant}.pcap"
    times = scene.write(folder / name)
    row = {
        "file": name,
        "origin": "synthetic",
        "packets": len(times),
        "duration_s": f"{times[-1] - times[0]:.3f}",
        "label_basis": "model-labelled",
    }
    if truth is None:
        return row | {"kind": scenario.name}
    return row | {
        "family": scenario.family,
        "subtype": scenario.name,
        "attackers": truth.attackers,
        "victims": truth.victims,
        "attack_start_s": f"{max(0.0, -times[0] - 1e-6):.6f}",  # rounding must not put it after the first packet
        "other_traffic": "benign" if truth.bystanders else "none",
        "bystanders": addresses(truth.bystanders),
    }


def write_corpus(out: Path, seed: int, variants: int, scenarios: Sequence[Scenario] = SCENARIOS) -> None:
    for side, columns in COLUMNS.items():
        folder = out / side
        folder.mkdir(parents=True, exist_ok=True)
        chosen = [scenario for scenario in scenarios if (scenario.family == "benign") == (side == "benign")]
        rows = [write_capture(scenario, folder, seed, variant) for scenario in chosen for variant in range(variants)]
        with open(folder / "MANIFEST.csv", "w", newline="", encoding="utf-8") as manifest:
            writer = csv.DictWriter(manifest, columns)
            writer.writeheader()
            writer.writerows(rows)
