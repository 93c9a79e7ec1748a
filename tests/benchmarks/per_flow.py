"""The control of the model card: the shipped recipe, with CICFlowMeter's columns in place of the context."""

import json
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from rimewatch.meter.flow.catalogue import MEASUREMENTS
from rimewatch_trainer.captures.training import SHORTCUTS, train
from rimewatch_trainer.fit.options import TrainOptions
from rimewatch_trainer.fit.trials import Budget
from rimewatch_trainer.recipe import Member, load_recipe
from rimewatch_trainer.tables.options import TableOptions


def main(out, *manifests):
    recipe = load_recipe("captures")
    members = {name: Member(params=member.params) for name, member in recipe.captures.members.items()}
    recipe = replace(
        recipe,
        name="per-flow",
        features=["Protocol", *(it.name for it in MEASUREMENTS if not any(part in it.name for part in SHORTCUTS))],
        captures=replace(recipe.captures, members=members, variations=1),  # rows without context thin out far less
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        train(list(manifests), folder, recipe, TrainOptions(seed=0, budget=Budget(), table=TableOptions()))
        figures = json.loads((folder / "metrics.json").read_text())["incidents"]
    totals = {name: value for name, value in figures.items() if not name.startswith("by_")}
    out.write_text(json.dumps(totals, indent=2) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
