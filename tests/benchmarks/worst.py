"""The traffic that costs most for each packet, with state, learning and evidence, against the benchmark capture."""

import json
import shutil
from statistics import median

from rimewatch.capture.files import read_batches
from rimewatch.engine import MEMORY_MB
from rimewatch.meter.layout import SECOND
from tests.benchmarks.measure import cost, table
from tests.support import costly
from tests.support.captures import write_pcap

PACKETS, LONGER = 50_000, 4
MOST_TIMES, MOST_GROWTH = 10, 1.2


def packets_of(capture):
    return [
        (stamp / SECOND, bytes(batch.frames.data[at : at + size]))
        for batch in read_batches([capture])
        for stamp, at, size, *_ in batch.frames.index.tolist()
    ]


def captures(bench):
    """Each kind's name, its capture with two attacks mixed in, and a longer one if we can make that."""

    def made(name, packets):
        return bench.made(f"{name}.pcap", lambda path: write_pcap(path, costly.with_attacks(packets())))

    for path in sorted((bench.shared / "load").glob("*.pcap.gz")):
        name = path.name.partition(".")[0]
        yield f"`load/{name}`", made(f"load-{name}", lambda path=path: packets_of(path)), None
    for name in costly.KINDS:
        sizes = PACKETS, LONGER * PACKETS
        yield name, *(made(f"{name}-{size}", lambda name=name, size=size: costly.noise(name, size)) for size in sizes)


def replay(bench, capture):
    """What a replay cost, and how many packets it read."""
    shutil.rmtree(state := bench.work / "worst-state", ignore_errors=True)
    listed = bench.made("worst-list.txt", lambda path: path.write_text("45.0.0.0/8\n"))
    options = ["--indicators", listed] if capture.name.startswith("listed") else []
    return cost([*bench.replay(capture), "--state", state, *options]), bench.stats()["packets"]


def run(bench):
    idle = bench.made("worst-idle.pcap", lambda path: write_pcap(path, costly.noise("new-links", 8)))
    kinds = list(captures(bench))
    files = [bench.capture(), *(capture for _, *pair in kinds for capture in pair if capture)]
    each_us, last = {capture: [] for capture in files}, {}
    for _ in range(bench.rounds):
        start_up = median(replay(bench, idle)[0].cpu for _ in range(3))
        for capture in files:
            last[capture], packets = replay(bench, capture)
            each_us[capture].append((last[capture].cpu - start_up) / packets * 1e6)

    def ratio(capture, other):
        return median(one / two for one, two in zip(each_us[capture], each_us[other], strict=True))

    rows, dear, large, growing, hiding = [], [], [], [], []
    for name, capture, longer in kinds:
        times, growth = ratio(capture, files[0]), ratio(longer, capture) if longer else 0
        mb = max(last[each].mb for each in (capture, longer) if each)
        untold = costly.untold(map(json.loads, last[capture].output.splitlines()))
        rows.append(
            [name, f"{median(each_us[capture]):.1f}", f"{times:.1f}", f"{growth:.2f}" * bool(longer), f"{mb:.0f}"]
        )
        for missed, is_so in (
            (dear, times > MOST_TIMES),
            (large, mb > MEMORY_MB),
            (growing, growth > MOST_GROWTH),
            (hiding, untold),
        ):
            missed += [name] * bool(is_so)
    rows.append(["The benchmark", f"{median(each_us[files[0]]):.1f}", 1, "", f"{last[files[0]].mb:.0f}"])
    table(["Traffic", "µs a packet", "Times the benchmark's", f"In a file {LONGER} times as long", "Memory"], rows)
    for missed, target in (
        (dear, f"at most {MOST_TIMES} times the benchmark's CPU for each packet"),
        (large, f"within {MEMORY_MB} MB"),
        (growing, "linear growth"),
        (hiding, "a stop and a scan are told singly"),
    ):
        bench.require(not missed, target + f" (not {', '.join(missed)})" * bool(missed))
