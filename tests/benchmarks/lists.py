"""The benchmark capture with a list of a million addresses, networks and domains, and with none."""

import random

from tests.benchmarks.measure import table, times

ENTRIES = 1_000_000


def write(path):
    dice = random.Random(0)
    with path.open("w") as file:
        for number in range(ENTRIES):
            address = ".".join(map(str, dice.randbytes(4)))
            kinds = f"{address}/24", address, f"{dice.getrandbits(48):x}.{dice.choice(['com', 'net', 'org'])}"
            print(kinds[0] if number % 100 == 0 else kinds[1 + number % 2], file=file)


def run(bench):
    replay = bench.replay(bench.capture())
    listed, bare = bench.paired([[*replay, "--indicators", bench.made("list.txt", write)], replay])
    rows = [[name, f"{each.cpu:.2f}", f"{each.mb:.0f}"] for name, each in (("A million", listed), ("None", bare))]
    table(["Entries", "CPU, s", "Memory, MB"], rows)
    bench.require(times(listed, bare) <= 1.05, f"{times(listed, bare):.2f} times the CPU, of at most 1.05")
    bench.require(listed.mb - bare.mb < 20, f"{listed.mb - bare.mb:.0f} MB more, of under 20")
