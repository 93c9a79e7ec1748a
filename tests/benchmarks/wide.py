"""Each command that reads captures, on different kinds of network, as times softflowd's CPU."""

from tests.benchmarks.measure import RIMEWATCH, softflowd, table, times
from tests.benchmarks.workloads import WORKLOADS


def commands(bench, capture):
    baseline, replay = bench.work / "wide-baseline.json", bench.replay(capture)
    return {
        "`replay`": replay,
        "`--sample-log`": [*replay, "--sample-log", bench.work / "samples.csv"],
        "`--evidence`": [*replay, "--evidence", bench.work / "evidence"],
        "`learn`": [RIMEWATCH, "learn", capture, "-o", baseline],
        "`--baseline`": [*replay, "--baseline", baseline],
        "`flows`": [RIMEWATCH, "flows", capture, "-o", bench.work / "flows.csv"],
        "`devices`": [RIMEWATCH, "devices", capture],
        "`report`": [RIMEWATCH, "report", capture, "-o", bench.work / "report.html"],
    }


def run(bench):
    rows = []
    for name, write in WORKLOADS.items():
        capture = bench.made(name, lambda path, write=write: write(path, bench))
        ours = commands(bench, capture)
        with softflowd(capture) as peer:
            counting, *costs = bench.paired([peer, *ours.values()])
        cells = [f"{each.cpu:.2f} s" if counting.cpu < 0.05 else f"{times(each, counting):.1f}" for each in costs]
        rows.append([name, f"{counting.cpu:.2f} s", *cells, f"{costs[0].mb:.0f}"])
    table(["Capture", "softflowd", *ours, "MiB of `replay`"], rows)
