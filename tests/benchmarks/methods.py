"""Makes the tables of docs/training/methods.md through the command line. It resumes from finished runs."""

import argparse
import csv
import json
import resource
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from statistics import mean

from rimewatch_trainer.fit.ranks import LEVEL, holm, signed_rank_p

CIC = "cicids2017_corrected"
IDS2018, DDOS2019 = "cse_cic_ids2018", "cic_ddos2019/balanced_500_per_class.csv.xz"
ACROSS = {"2017": "cicids2017/mlcve_random_sample.csv.xz", "2018": IDS2018, "2019": DDOS2019}
CONTROLS = Path(__file__).parent / "recipes"
TUNERS = ["random", "bayes", "rime", "pso", "hho", "ao", "fox", "gbo", "none"]
CAPTURES = ["scan/evilfingers-xscan", "flood/mabidm-hulk", "slow_dos/kihy-slowloris", "brute_force/westermo-ssh-1"]
FAMILIES = ("scan", "flood", "slow_dos", "brute_force")
BIRD = ["--binary", "--max-features=6"]

# Name, recipe, table, options, seeds and the paper's figure. Those on CIC are also run on captures.
RUNS = [
    ("default", "default", CIC, [], 5, ""),
    ("rose-box", "rose-box", CIC, [], 1, "99.991%, 65 features"),
    ("rime-rf", "rime-rf", CIC, [], 1, "93.38%, 15 features"),
    ("multi-ids", "multi-ids", CIC, [], 1, "99.997%, 137 pixels"),
    ("bird-taper", "bird-taper", CIC, [], 1, ""),
    (
        "bird-taper-paper",
        "bird-taper",
        "rt_iot2022",
        [*BIRD, "--keep-repeats", "--keep-ports"],
        3,
        "99.69%, 6 features",
    ),
    ("bird-taper-strict", "bird-taper", "rt_iot2022", BIRD, 3, ""),
    ("sgb", "sgb", CIC, [], 1, ""),
    ("sgb-unsw", "sgb", "unsw_nb15", ["--binary"], 1, "97.28%"),
    ("rose-box-2018", "rose-box", IDS2018, [], 1, "100%, 26 features"),
    ("rose-box-2019", "rose-box", DDOS2019, [], 1, "99.851%, 56 features"),
    ("bird-taper-iotid20", "bird-taper", "iotid20", ["--benign=0", "--max-features=7"], 1, "98.46%, 7 features"),
]


class Bench:
    def __init__(self, shared: Path, out: Path, jobs: list[str]) -> None:
        self.shared, self.out, self.jobs = shared, out, jobs
        out.mkdir(parents=True, exist_ok=True)

    def once(self, name: str, *arguments: object) -> dict:
        """Run `rimewatch` unless an earlier call did, and give its output and times."""
        record = self.out / f"{name}.run.json"
        if not record.exists():
            print("rimewatch", *arguments, file=sys.stderr, flush=True)
            wall, cpu = time.monotonic(), _children_cpu()
            command = [sys.executable, "-m", "rimewatch", *map(str, arguments)]
            output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
            spent = {"wall": time.monotonic() - wall, "cpu": _children_cpu() - cpu}
            record.write_text(json.dumps({"output": output} | spent))
        return json.loads(record.read_text())

    def train(self, name: str, recipe: str, table: str, options: list[str], seed: int) -> dict:
        bundle = self.out / f"{name}-{seed}"
        arguments = [self.shared / "tables" / table, "-o", bundle, f"--recipe={recipe}", f"--seed={seed}"]
        spent = self.once(bundle.name, "train", *arguments, *options, *self.jobs)
        return spent | json.loads((bundle / "metrics.json").read_text())

    def agreement(self, name: str) -> tuple[int, int]:
        """The flows whose verdict in `evaluate` is one that `replay` gives them, and all the flows."""
        same = total = 0
        for capture in (self.shared / "corpus" / "attack" / f"{path}.pcap.gz" for path in CAPTURES):
            stem, bundle = capture.name.split(".")[0], self.out / f"{name}-0"
            flows, live, table = (
                self.out / f"{it}.csv" for it in (stem, f"{name}-{stem}-live", f"{name}-{stem}-table")
            )
            self.once(stem, "flows", capture, "--drop-copies", "-o", flows)  # as `replay` does
            self.once(live.stem, "replay", capture, "--model", bundle, "--sample-log", live, "--json")
            self.once(table.stem, "evaluate", bundle, flows, "--verdicts", table)
            first = _verdicts(live, ("src_ip", "src_port"), ("dest_ip", "dest_port"))
            second = _verdicts(table, ("Src IP", "Src Port"), ("Dst IP", "Dst Port"))
            same, total = same + (first & second).total(), total + second.total()
        return same, total

    def race(self, name: str, *entrants: str) -> dict[str, list[dict]]:
        result = self.out / f"{name}.json"
        options = ["--max-rows=5000", "--seeds=10", "--evaluations=20", *self.jobs]
        self.once(name, "compare", self.shared / "tables" / CIC, "-o", result, *entrants, *options)
        return json.loads(result.read_text())["runs"]


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _verdicts(path: Path, *ends: tuple[str, str]) -> Counter:
    """The ends are unordered, since the sample log puts first whoever acted, and the table whom CICFlowMeter would."""
    with path.open() as file:
        return Counter(
            (frozenset((row[ip], row[port]) for ip, port in ends), row["verdict"]) for row in csv.DictReader(file)
        )


def markdown(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)


def recipes(bench: Bench) -> bool:
    results = {name: [bench.train(name, *how, seed) for seed in range(seeds)] for name, *how, seeds, _ in RUNS}
    figures, costs, agreed = [], [], True
    for name, recipe, table, options, seeds, paper in RUNS:
        runs = results[name]
        accuracy, f1, wrong = (
            mean(run["test"][key] for run in runs) for key in ("accuracy", "macro_f1", "false_positive_rate")
        )
        features = mean(len(run["features"]) for run in runs)
        ours = [f"{accuracy:.2%}", f"{f1:.3f}", f"{wrong:.2%}", f"{features:.3g}"]
        figures.append([f"`{recipe}`", paper, *ours, " ".join([table, *options]), str(seeds)])
        if table == CIC:
            same, total = bench.agreement(name)
            agreed &= same == total > 0
            run, cost = runs[0], runs[0]["cost"]
            size = [f"{cost['model_bytes'] / 1000:,.0f}", f"{cost['cpu_us_per_sample']:.0f}"]
            costs.append([f"`{recipe}`", f"{run['cpu']:.0f}", f"{run['wall']:.0f}", *size, f"{same:,} of {total:,}"])
    ours = ["Accuracy", "Macro-F1", "False positives", "Features"]
    markdown(["Recipe", "Paper", *ours, "Data", "Seeds"], figures)
    markdown(["Recipe", "CPU s", "Wall s", "Model kB", "CPU µs a flow", "Same verdict in replay and evaluate"], costs)
    return agreed


def across(bench: Bench) -> None:
    """Each set's own figures are of its test fifth, and the others' of all their rows."""
    rows = []
    for year, table in ACROSS.items():
        options = ["--binary", *["--drop=Protocol"] * (year != "2017")]  # which that file lacks
        own, cells = bench.train(f"across-{year}", "default", table, options, 0)["test"], []
        for other, path in ACROSS.items():
            arguments = bench.out / f"across-{year}-0", bench.shared / "tables" / path, "--json"
            it = own if other == year else json.loads(bench.once(f"{year}-{other}", "evaluate", *arguments)["output"])
            cells.append(f"{it['detection_rate']:.1%}, {it['false_positive_rate']:.1%}")
        rows.append([year, *cells])
    markdown(["Trained on: detected, false positives", *ACROSS], rows)


def on_packets(bench: Bench) -> None:
    """The `default` model of each deployable table, alone, on both corpora."""
    rows, corpora = [], [bench.shared / "corpus", bench.shared / "corpus-b"]
    for name, table in {"default": CIC, **{f"packets-{year}": table for year, table in ACROSS.items()}}.items():
        rehearsal = bench.train(name, "default", table, [], 0)["rehearsal"]
        found = json.loads(
            bench.once(f"{name}-corpora", "evaluate", bench.out / f"{name}-0", *corpora, "--json")["output"]
        )
        caught = [f"{it['caught']} of {it['attacks']}" for it in map(found["by_family"].get, FAMILIES)]
        played = " of ".join(str(sum(counts)) for counts in zip(*rehearsal["caught"].values(), strict=True))
        rows.append([table, played, *caught, f"{found['benign_with_alarm']} of {found['benign']}"])
    markdown(["Trained on", "Rehearsal", *FAMILIES, "Benign captures that alarm"], rows)


def against_control(runs: dict[str, list[dict]]) -> None:
    """The first entrant is the control."""
    scores = {name.split("+")[-1]: [run["macro_f1"] for run in own] for name, own in runs.items()}
    (control, baseline), *others = scores.items()
    corrected = holm([signed_rank_p(own, baseline) for _, own in others])
    rows = [[f"`{control}` (control)", f"{mean(baseline):.3f}", "", "", ""]]
    for (name, own), p in zip(others, corrected, strict=True):
        wins = sum(mine > theirs for mine, theirs in zip(own, baseline, strict=True))
        verdict = "not shown" if p >= LEVEL else "yes" if mean(own) > mean(baseline) else "no, worse"
        rows.append([f"`{name}`", f"{mean(own):.3f}", f"{wins} of {len(own)}", f"{p:.2f}", verdict])
    markdown(["Entrant", "Test macro-F1", "Seeds won", "p (Holm)", "Beats the control?"], rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder with tables/ and corpus/")
    parser.add_argument("out", type=Path, help="where runs are kept; delete it to measure again")
    parser.add_argument("--jobs", type=int, help="cores for each run (default: all)")
    args = parser.parse_args()
    bench = Bench(args.shared, args.out, [f"--jobs={args.jobs}"] if args.jobs else [])
    on_packets(bench)
    across(bench)
    agreed = recipes(bench)
    against_control(bench.race("images", *(f"--recipe={CONTROLS / it}.yaml" for it in ("columns", "tab2img", "gaf"))))
    against_control(bench.race("tuners", f"--recipe={CONTROLS / 'tuned.yaml'}", *(f"--tuner={it}" for it in TUNERS)))
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
