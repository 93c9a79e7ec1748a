"""`rimewatch train` on flow tables, with benign captures to say what it takes to open an incident."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rimewatch.detect.model.bundle import Scores
from rimewatch.errors import InputError
from rimewatch.text import counted
from rimewatch_trainer.captures.flows import benign_captures
from rimewatch_trainer.captures.thresholds import quietened
from rimewatch_trainer.fit.options import TrainOptions
from rimewatch_trainer.fit.training import train_and_test, write_results
from rimewatch_trainer.recipe import Recipe
from rimewatch_trainer.tables.load import read_tables

log = logging.getLogger(__name__)


def train_on_tables(
    paths: Sequence[Path],
    out: Path,
    recipe: Recipe,
    options: TrainOptions,
    benign: Sequence[Path] = (),
    scores: Scores = "flows",
) -> dict[str, Any]:
    """Write the bundle, and return its metrics."""
    captures = benign_captures(benign)
    data = read_tables(paths, options.table, options.seed)
    if captures and not data.deployable:
        raise InputError(f"{benign[0]}: a model of this table cannot score captures, as it is not deployable")
    outcome = train_and_test(data, recipe, options.seed, options.budget, curve=True)
    if captures:
        log.info("setting thresholds on %s", counted(len(captures), "benign capture"))
    quieten = partial(quietened, captures=captures, jobs=options.budget.jobs) if captures else None
    return write_results(out, outcome, recipe, options, scores, quieten)
