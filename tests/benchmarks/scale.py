"""Ten times the packets: ten times as many devices, over the same twenty minutes."""

from rimewatch.engine import MEMORY_MB
from tests.benchmarks.measure import table, times

SIZES = (1_000_000, 10_000_000)


def run(bench):
    small, large = costs = bench.paired([bench.replay(bench.capture(size)) for size in SIZES])
    table(
        ["Packets", "CPU seconds", "Times the first", "Peak MB"],
        [
            [f"{size:,}", f"{each.cpu:.2f}", f"{times(each, small):.1f}", f"{each.mb:.0f}"]
            for size, each in zip(SIZES, costs, strict=True)
        ],
    )
    bench.require(times(large, small) <= 11, "ten times the packets cost at most eleven times the CPU")
    bench.require(large.mb <= MEMORY_MB, f"memory stays under the default cap of {MEMORY_MB} MB")
