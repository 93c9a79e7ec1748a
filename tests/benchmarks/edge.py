"""Makes the edge tables of docs/training/methods.md. Every fit's figures are kept, so it can be resumed."""

import argparse
import operator
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from statistics import mean, median

import joblib
from msgspec.structs import replace

from rimewatch_trainer.export.checks import Cost, latency_us, run_onnx
from rimewatch_trainer.fit.predictor import Candidate, probe
from rimewatch_trainer.fit.ranks import signed_rank_p
from rimewatch_trainer.fit.training import train_and_test
from rimewatch_trainer.fit.trials import Budget, Journal, open_trials
from rimewatch_trainer.fit.tune.edge import EdgeObjective
from rimewatch_trainer.fit.tune.stage import tune
from rimewatch_trainer.metrics import score
from rimewatch_trainer.recipe import load_recipe
from rimewatch_trainer.tables.load import read_tables
from rimewatch_trainer.tables.options import TableOptions
from rimewatch_trainer.tables.splits import split
from tests.benchmarks.methods import CIC, DDOS2019, markdown

TABLES = [CIC, DDOS2019, "rt_iot2022"]
FIGURES = ("accuracy", "macro_f1", "false_positive_rate")
SEEDS = range(10, 20)  # of the race; lower ones were looked at in designing the objective
TIMINGS = 10  # of each model, in turn


class Runs:
    def __init__(self, shared: Path, out: Path, jobs: int) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self._read = cache(lambda table, **options: read_tables([shared / "tables" / table], TableOptions(**options)))
        self._budget = Budget(jobs=jobs, cache=out / "edge.scores")
        self._done: Journal[dict] = Journal(out / "edge.runs")

    def _once(self, key: str, run: Callable[[], dict]) -> dict:
        if key not in self._done.known:
            self._done.add(key, run())
            print(key, self._done.known[key], file=sys.stderr, flush=True)
        return self._done.known[key]

    def trained(self, table: str, seed: int) -> dict:
        """What `rimewatch train TABLE --seed SEED` gives."""
        return self._once(f"{table} {seed} bayes", lambda: self._train(table, seed))

    def searched(self, tuner: str, seed: int, rows: int, evaluations: int | None) -> dict:
        """The tuning stage alone, on the CIC sample's features that seed 0 selects."""
        key = f"search {rows} {seed} {tuner} {evaluations or ''}".strip()
        return self._once(key, lambda: self._search(tuner, seed, rows, evaluations))

    def _train(self, table: str, seed: int) -> dict:
        outcome = train_and_test(self._read(table), load_recipe("default"), seed, self._budget)
        fitted, test = outcome.fitted, outcome.test
        graphs = {"untuned": fitted.edge.untuned, "tuned": fitted.onnx}
        timings = [{name: latency_us(graph, probe(test)) for name, graph in graphs.items()} for _ in range(TIMINGS)]
        result = {"features": fitted.features, "loss": fitted.edge.loss, "cpu_seconds": outcome.cpu_seconds}
        for name, graph in graphs.items():
            figures = score(test, run_onnx(graph, test.values))
            cost = {"kb": len(graph) / 1000, "us": min(timing[name] for timing in timings)}
            result[name] = cost | {key: figures[key] for key in FIGURES}
        return result

    def _search(self, tuner: str, seed: int, rows: int, evaluations: int | None) -> dict:
        data, recipe = self._read(CIC, max_rows=rows).columns(self.trained(CIC, 0)["features"]), load_recipe("default")
        data, started = data.rows(split(data, seed)[0]), time.process_time()
        objective = EdgeObjective(data, recipe, seed, Cost(1, 1))  # there are no caps, so only ratios matter
        untuned = Candidate(tuple(data.features), recipe.prepare, recipe.model)
        settings = replace(recipe.tune, method=tuner, evaluations=evaluations or recipe.tune.evaluations)
        with open_trials(data, objective, seed, self._budget) as trials:
            tune(untuned, settings, trials, seed)
        losses = [objective.loss(point) for _, point in objective.each_best()]
        return {"losses": losses, "cpu_seconds": time.process_time() - started}


def against_untuned(runs: Runs) -> None:
    rows = []
    for table in TABLES:
        results = [runs.trained(table, seed) for seed in range(5)]
        for name in ("untuned", "tuned"):
            kb, accuracy, f1, wrong = (mean(result[name][key] for result in results) for key in ("kb", *FIGURES))
            latency = mean(result[name]["us"] / result["untuned"]["us"] for result in results)
            rows.append([table, name, f"{kb:,.0f}", f"{latency:.3f}", f"{accuracy:.2%}", f"{f1:.3f}", f"{wrong:.2%}"])
    markdown(["Data", "Model", "kB", "Latency", "Accuracy", "Macro-F1", "False positives"], rows)


def against_random(runs: Runs, most_rows: int, tuners: list[str], evaluations: int | None = None) -> None:
    by_seed = [
        {tuner: min(runs.searched(tuner, seed, most_rows, evaluations)["losses"]) for tuner in tuners} for seed in SEEDS
    ]
    control, rows = [costs["random"] for costs in by_seed], []
    for tuner in tuners:
        own = [costs[tuner] for costs in by_seed]
        won, lost = (sum(map(better, own, control)) for better in (operator.lt, operator.gt))
        race = ["", ""] if tuner == "random" else [f"{won} to {lost}", f"{signed_rank_p(own, control):.3f}"]
        rows.append([f"`{tuner}`", f"{mean(own):.3f}", f"{median(own):.3f}", *race])
    markdown(["Tuner", "Mean cost", "Median", "Seeds won to lost", "p"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder with tables/")
    parser.add_argument("out", type=Path, help="where runs are kept; delete it to measure again")
    parser.add_argument("--jobs", type=int, default=joblib.cpu_count(), help="cores for each run (default: all)")
    parser.add_argument("--race-rows", type=int, default=5000, help="for the tuners' race (default: %(default)s)")
    args = parser.parse_args()
    runs = Runs(args.shared, args.out, args.jobs)
    against_untuned(runs)
    against_random(runs, args.race_rows, ["random", "bayes", "rime"])
    against_random(runs, args.race_rows, ["random", "rime"], evaluations=60)


if __name__ == "__main__":
    main()
