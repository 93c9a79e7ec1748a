"""A SYN flood from two million spoofed sources in 20 s, with two port scans hidden in it."""

import numpy as np

from tests.benchmarks.measure import openings, softflowd, table, times
from tests.benchmarks.traffic import FILE_HEADER, SYN, Traffic

FLOWS, SECONDS = 2_000_000, 20
VICTIM = "10.0.0.80"
SCANS = [("scan", "10.0.0.66", "10.0.0.20"), ("scan", "10.0.0.67", VICTIM)]


def write(path):
    traffic = Traffic(seed=1)
    sources = (11 << 24) + np.arange(FLOWS) * 1_000_003 % (113 << 24)  # all different, and spread from 11/8 to 123/8
    ports, seq = traffic.chance.integers(1024, 2**16, FLOWS), traffic.chance.integers(2**32, size=FLOWS)
    traffic.send(np.linspace(0, SECONDS, FLOWS), (sources, ports), (VICTIM, 80), SYN, seq=seq)
    for _, scanner, target in SCANS:
        traffic.scan(5, scanner, target)
    path.write_bytes(FILE_HEADER + traffic.records())


def run(bench):
    capture = bench.made("flood.pcap", write)
    with softflowd(capture) as peer:
        counting, ours = bench.paired([peer, bench.replay(capture)])
    cpu, mb, output, _ = ours
    stats, incidents = bench.stats(), openings(output)
    rate, floods = stats["packets"] / cpu, [target for family, _, target in incidents if family == "flood"]
    scans = sum(scan in incidents for scan in SCANS)
    figures = [f"{stats['packets']:,}", f"{round(rate, -3):,.0f}", f"{mb:.0f}", f"{stats['samples']:,}"]
    table(
        ["Packets", "Per CPU-second", "Peak MB", "Samples scored", "Floods", "Scans found", "Other incidents"],
        [[*figures, len(floods), f"{scans} of {len(SCANS)}", len(incidents) - len(floods) - scans]],
    )
    ratio = times(ours, counting)
    bench.require(ratio <= 1, f"the flood costs no more than softflowd's {counting.cpu:.2f} s: {ratio:.2f} times")
    bench.require(mb <= 150, "the flood takes at most 150 MB")
    bench.require(floods == [VICTIM], "the flood is one incident")
    bench.require(scans == len(SCANS), "the scans hidden in the flood are reported")
