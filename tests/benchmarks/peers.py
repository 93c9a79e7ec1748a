"""Whole-process cost beside tcpdump, softflowd, NFStream and, if it is installed, Suricata, on a million packets."""

import shutil
import subprocess
import sys

from tests.benchmarks.measure import RIMEWATCH, cost, softflowd, table, times

NFSTREAM = (
    "import sys, nfstream;"
    "nfstream.NFStreamer(sys.argv[1], statistical_analysis=True, n_dissections=0, n_meters=1).to_csv(sys.argv[2])"
)


def nfstream_python(work):
    """NFStream lives in an environment of its own, so that its dependencies stay out of ours."""
    home = work / "nfstream"
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", "nfstream"], check=True)
        (home / "installed").touch()
    return home / "bin/python"


def run(bench):
    capture, csv, baseline = bench.capture(), bench.work / "flows.csv", bench.work / "baseline.json"
    cost([RIMEWATCH, "learn", capture, "-o", baseline])
    replay = bench.replay(capture)
    with softflowd(capture) as peer:
        commands = {
            "softflowd": peer,
            "`rimewatch replay` of a small capture": bench.replay(bench.capture(1000)),
            "`rimewatch replay`": replay,
            "with `--sample-log`": [*replay, "--sample-log", bench.work / "samples.csv"],
            "with `--baseline`": [*replay, "--baseline", baseline],
            "`rimewatch flows`": [RIMEWATCH, "flows", capture, "-o", csv],
            "`tcpdump -r … -w /dev/null`": ["tcpdump", "-n", "-r", capture, "-w", "/dev/null"],
        }
        if shutil.which("suricata"):
            options = "-l", bench.work, "-S", "/dev/null", "-k", "none", "--runmode", "single"
            commands["Suricata, with no rules"] = ["suricata", "-r", capture, *options]
        commands["NFStream"] = [nfstream_python(bench.work), "-c", NFSTREAM, capture, csv]
        costs = dict(zip(commands, bench.paired(commands.values()), strict=True))
    counting, start, plain, logged, judged, flows, *_, nfstream = costs.values()
    table(
        ["Program", "CPU seconds", "Times softflowd's", "MiB"],
        [[name, f"{it.cpu:.2f}", f"{times(it, counting):.2f}", f"{it.mb:.0f}"] for name, it in costs.items()],
    )
    print(f"Without start-up, `replay` takes {(plain.cpu - start.cpu) / counting.cpu:.2f} times softflowd's CPU.\n")
    bench.require(times(plain, counting) <= 2, "`replay` takes at most twice softflowd's CPU")
    bench.require(plain.mb <= 100, "`replay` takes at most 100 MB")
    bench.require(times(logged, plain) <= 1.25, f"the sample log adds at most 25%: {times(logged, plain) - 1:.0%}")
    bench.require(times(judged, plain) <= 1.15, f"a baseline adds at most 15%: {times(judged, plain) - 1:.0%}")
    bench.require(times(flows, nfstream) <= 0.1, "`flows` takes at most a tenth of NFStream's CPU")
