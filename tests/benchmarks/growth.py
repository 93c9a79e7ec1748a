"""Each devised kind of hostile traffic in a file four times as long, which must cost no more for each packet."""

import json
from statistics import median

from rimewatch.engine import MEMORY_MB
from tests.benchmarks.measure import table
from tests.benchmarks.worst import PACKETS, devised, measure, modes, ratio, require_none
from tests.support import costly

LONGER, MOST_GROWTH = 4, 1.2


def run(bench):
    pairs = {name: (devised(bench, name), devised(bench, name, LONGER * PACKETS)) for name in costly.KINDS}
    rows, header = {name: [name] for name in pairs}, ["Traffic"]
    growing, large, hiding = [], [], []
    for mode, options in modes(bench).items():
        each_us, last = measure(bench, [capture for pair in pairs.values() for capture in pair], options)
        header += [f"µs a packet, {mode}", "Times the short file's", "Memory"]
        for name, (short, long) in pairs.items():
            growth, mb = ratio(each_us[long], each_us[short]), last[long].mb
            rows[name] += [f"{median(each_us[long]):.1f}", f"{growth:.2f}", f"{mb:.0f}"]
            untold = costly.untold(map(json.loads, last[long].output.splitlines()))
            for missed, is_so in (growing, growth > MOST_GROWTH), (large, mb > MEMORY_MB), (hiding, untold):
                missed += [f"{name} when {mode}"] * bool(is_so)
    table(header, rows.values())
    require_none(bench, growing, "linear growth")
    require_none(bench, large, f"within {MEMORY_MB} MB")
    require_none(bench, hiding, "a stop and a scan are told singly")
