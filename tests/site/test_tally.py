import random
from collections import Counter

from rimewatch.site.tally import Tally


def test_it_counts_as_a_counter_does_while_it_grows():
    dice, tally, expected = random.Random(1), Tally(), Counter()
    keys = [dice.getrandbits(63) - (1 << 62) for _ in range(5000)]
    for key in dice.choices(keys, k=12_000):
        assert tally.add(key) == expected[key]
        expected[key] += 1
    assert [tally.count(key) for key in keys] == [expected[key] for key in keys]
    assert tally.size == len(expected)


def test_a_count_stops_at_its_most():
    tally = Tally()
    for _ in range(70_000):
        tally.add(7)
    assert (tally.count(7), tally.size) == (0xFFFF, 1)
