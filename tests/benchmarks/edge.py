"""Makes the tables of docs/methods.md on tuning for the edge. Every fit's figures are kept, so it can be resumed."""

import argparse
import sys
from functools import cache
from pathlib import Path
from statistics import mean

import joblib
from msgspec.structs import replace

from rimewatch_trainer.export.checks import latency_us, run_onnx
from rimewatch_trainer.fit.predictor import probe
from rimewatch_trainer.fit.ranks import signed_rank_p
from rimewatch_trainer.fit.training import train_and_test
from rimewatch_trainer.fit.trials import Budget, Journal
from rimewatch_trainer.metrics import score
from rimewatch_trainer.recipe import Select, load_recipe
from rimewatch_trainer.tables.load import read_tables
from tests.benchmarks.methods import CIC, markdown

TABLES = [CIC, "cic_ddos2019/balanced_500_per_class.csv.xz", "rt_iot2022"]
FIGURES = ("accuracy", "macro_f1", "false_positive_rate")
TIMINGS = 10  # of each model, in turn


class Runs:
    def __init__(self, shared: Path, out: Path, jobs: int) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self._read = cache(lambda table: read_tables([shared / "tables" / table]))
        self._budget = Budget(jobs=jobs, cache=out / "edge.scores")
        self._done: Journal[dict] = Journal(out / "edge.runs")

    def get(self, table: str, seed: int, tuner: str = "bayes") -> dict:
        """What `rimewatch train TABLE --seed SEED --tuner TUNER` gives."""
        key = f"{table} {seed} {tuner}"
        if key not in self._done.known:
            self._done.add(key, self._run(table, seed, tuner))
            print(key, self._done.known[key], file=sys.stderr, flush=True)
        return self._done.known[key]

    def _run(self, table: str, seed: int, tuner: str) -> dict:
        recipe = load_recipe("default")
        if tuner != recipe.tune.method:  # selection does not depend on the tuner, and is not run again
            features = self.get(table, seed)["features"]
            recipe = replace(recipe, features=features, select=Select(), tune=replace(recipe.tune, method=tuner))
        outcome = train_and_test(self._read(table), recipe, seed, self._budget)
        fitted, test = outcome.fitted, outcome.test
        graphs = {"untuned": fitted.edge.untuned, "tuned": fitted.onnx}
        timings = [{name: latency_us(graph, probe(test)) for name, graph in graphs.items()} for _ in range(TIMINGS)]
        result = {"features": fitted.features, "loss": fitted.edge.loss, "cpu_seconds": outcome.cpu_seconds}
        result["losses"] = [1 - trial.score for trial in fitted.history if trial.stage.startswith("tuning")]
        for name, graph in graphs.items():
            figures = score(test, run_onnx(graph, test.values))
            cost = {"kb": len(graph) / 1000, "us": min(timing[name] for timing in timings)}
            result[name] = cost | {key: figures[key] for key in FIGURES}
        return result


def _cells(models: list[dict]) -> list[str]:
    kb, us, accuracy, f1, wrong = (mean(model[key] for model in models) for key in ("kb", "us", *FIGURES))
    return [f"{kb:,.0f}", f"{us:.1f}", f"{accuracy:.2%}", f"{f1:.3f}", f"{wrong:.2%}"]


def against_untuned(runs: Runs) -> None:
    rows = []
    for table in TABLES:
        results = [runs.get(table, seed) for seed in range(5)]
        rows += [[table, name, *_cells([result[name] for result in results])] for name in ("untuned", "tuned")]
    markdown(["Data", "Model", "kB", "µs a flow", "Accuracy", "Macro-F1", "False positives"], rows)


def against_random(runs: Runs) -> None:
    by_seed = [{tuner: runs.get(CIC, seed, tuner) for tuner in ("random", "bayes", "rime")} for seed in range(10)]
    control, rows = [results["random"]["loss"] for results in by_seed], []
    for tuner in by_seed[0]:
        losses = [results[tuner]["loss"] for results in by_seed]
        wins = sum(mine < theirs for mine, theirs in zip(losses, control, strict=True))
        race = ["", ""] if tuner == "random" else [str(wins), f"{signed_rank_p(losses, control):.3f}"]
        rows.append([f"`{tuner}`", f"{mean(losses):.3f}", *race, *_cells([it[tuner]["tuned"] for it in by_seed])])
    markdown(["Tuner", "Cost", "Seeds won", "p", "kB", "µs a flow", "Accuracy", "Macro-F1", "False positives"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder with tables/")
    parser.add_argument("out", type=Path, help="where runs are kept; delete it to measure again")
    parser.add_argument("--jobs", type=int, default=joblib.cpu_count(), help="cores for each run (default: all)")
    args = parser.parse_args()
    runs = Runs(args.shared, args.out, args.jobs)
    against_untuned(runs)
    against_random(runs)


if __name__ == "__main__":
    main()
