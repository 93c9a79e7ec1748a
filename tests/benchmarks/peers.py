"""Whole-process cost beside tcpdump, softflowd and NFStream, on a million packets."""

import socket
import subprocess
import sys

from tests.benchmarks.measure import RIMEWATCH, cost, table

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
    capture, csv = bench.capture(), bench.work / "flows.csv"
    with socket.socket(type=socket.SOCK_DGRAM) as collector:  # softflowd wants somewhere to export to
        collector.bind(("127.0.0.1", 0))
        export = ["-n", f"127.0.0.1:{collector.getsockname()[1]}", "-v", "9", "-6"]
        commands = {
            "`tcpdump -r … -w /dev/null`": ["tcpdump", "-n", "-r", capture, "-w", "/dev/null"],
            "softflowd": ["softflowd", "-d", "-r", capture, "-c", "none", *export],
            "`rimewatch replay`": bench.replay(capture),
            "`rimewatch flows`": [RIMEWATCH, "flows", capture, "-o", csv],
        }
        costs = dict(zip(commands, bench.cheapest(commands.values()), strict=True))
    costs["NFStream"] = cost([nfstream_python(bench.work), "-c", NFSTREAM, capture, csv])
    _, softflowd, replay, flows, nfstream = costs.values()
    packets = bench.stats()["packets"]
    table(
        ["Program", "CPU seconds", "Times softflowd's", "Packets per CPU-second", "Peak MB"],
        [
            [name, f"{cpu:.2f}", f"{cpu / softflowd.cpu:.2f}", f"{round(packets / cpu, -3):,.0f}", f"{mb:.0f}"]
            for name, (cpu, mb, _) in costs.items()
        ],
    )
    bench.require(replay.cpu <= 3 * softflowd.cpu, "`replay` takes at most 3 times softflowd's CPU")
    bench.require(packets / replay.cpu >= 200_000, "`replay` handles 200,000 packets per CPU-second")
    bench.require(replay.mb <= 100, "`replay` takes at most 100 MB")
    bench.require(flows.cpu <= nfstream.cpu / 10, "`flows` takes at most a tenth of NFStream's CPU")
