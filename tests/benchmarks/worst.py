"""The traffic that costs most for each packet, with state, learning and evidence, against the benchmark capture."""

import json
import shutil
import subprocess
from statistics import median

from rimewatch.capture.files import read_batches
from rimewatch.engine import MEMORY_MB
from rimewatch.meter.layout import SECOND
from tests.benchmarks.measure import RIMEWATCH, cost, table
from tests.support import costly
from tests.support.captures import write_pcap

PACKETS = 50_000
MOST_TIMES = 10


def packets_of(capture):
    return [
        (stamp / SECOND, bytes(batch.frames.data[at : at + size]))
        for batch in read_batches([capture])
        for stamp, at, size, *_ in batch.frames.index.tolist()
    ]


def with_attacks(bench, name, packets):
    return bench.made(f"{name}.pcap", lambda path: write_pcap(path, costly.with_attacks(packets())))


def devised(bench, name, size=PACKETS):
    return with_attacks(bench, f"{name}-{size}", lambda: costly.noise(name, size))


def captures(bench):
    """By name, each with two attacks mixed in."""
    shared = {path.name.partition(".")[0]: path for path in sorted((bench.shared / "load").glob("*.pcap.gz"))}
    return {
        f"load/{name}": with_attacks(bench, f"load-{name}", lambda path=path: packets_of(path))
        for name, path in shared.items()
    } | {name: devised(bench, name) for name in costly.KINDS}


def modes(bench):
    """The options of a sensor that is still learning, and of one that has learned 1,700 of the hosts."""
    routine = bench.made("worst-routine.pcap", lambda path: write_pcap(path, costly.routine()))
    subprocess.run([RIMEWATCH, "learn", routine, "-o", learned := bench.work / "worst-site.json"], capture_output=True)
    return {"learning": [], "judging": ["--baseline", learned]}


def replay(bench, capture, options):
    """What a replay cost, and how many packets it read."""
    shutil.rmtree(state := bench.work / "worst-state", ignore_errors=True)
    listed = bench.made("worst-list.txt", lambda path: path.write_text("45.0.0.0/8\n"))
    lists = ["--indicators", listed] if capture.name.startswith(("listed", "mixture")) else []
    return cost([*bench.replay(capture), "--state", state, *lists, *options]), bench.stats()["packets"]


def measure(bench, files, options):
    """For each file, the microseconds a packet in each round, start-up apart; and its last run."""
    idle = bench.made("worst-idle.pcap", lambda path: write_pcap(path, costly.noise("new-links", 8)))
    each_us, last = {capture: [] for capture in files}, {}
    for _ in range(bench.rounds):
        start_up = median(replay(bench, idle, options)[0].cpu for _ in range(3))
        for capture in files:
            last[capture], packets = replay(bench, capture, options)
            each_us[capture].append((last[capture].cpu - start_up) / packets * 1e6)
    return each_us, last


def ratio(ours, others):
    return median(one / two for one, two in zip(ours, others, strict=True))


def require_none(bench, missed, target):
    bench.require(not missed, target + f" (not {', '.join(missed)})" * bool(missed))


def run(bench):
    files = {"The benchmark": bench.capture()} | captures(bench)
    rows, header = {name: [name] for name in files}, ["Traffic"]
    dear, large, hiding = [], [], []
    for mode, options in modes(bench).items():
        each_us, last = measure(bench, files.values(), options)
        header += [f"µs a packet, {mode}", "Times the benchmark's", "Memory"]
        for name, capture in files.items():
            times = ratio(each_us[capture], each_us[bench.capture()])
            rows[name] += [f"{median(each_us[capture]):.1f}", f"{times:.1f}", f"{last[capture].mb:.0f}"]
            untold = capture != bench.capture() and costly.untold(map(json.loads, last[capture].output.splitlines()))
            for missed, is_so in (dear, times > MOST_TIMES), (large, last[capture].mb > MEMORY_MB), (hiding, untold):
                missed += [f"{name} when {mode}"] * bool(is_so)
    table(header, rows.values())
    require_none(bench, dear, f"at most {MOST_TIMES} times the benchmark's CPU for each packet")
    require_none(bench, large, f"within {MEMORY_MB} MB")
    require_none(bench, hiding, "a stop and a scan are told singly")
