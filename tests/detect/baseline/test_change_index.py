import random
from collections import Counter

from rimewatch.detect.baseline.change_index import ChangeIndex
from rimewatch.detect.baseline.changes import Change


def test_the_mildest_and_oldest_change_of_the_device_that_has_most_gives_way():
    dice, index = random.Random(1), ChangeIndex([])
    for _ in range(6000):
        device, peer = str(int(dice.expovariate(0.2))), str(dice.randrange(30))
        index.add(Change(device=device, kind="uses", peer=peer, severity=dice.randint(1, 3), text=""))
        if len(changes := list(index.by_key.values())) > 40:
            shares = Counter(each.device for each in changes)
            assert index.expendable() == max(changes, key=lambda each: (shares[each.device], each.severity)).key
            assert index.remove(index.expendable() if dice.random() < 0.8 else dice.choice(changes).key)
    assert sorted(each.key for each in index.of("1")) == sorted(key for key in index.by_key if key[0] == "1")
