"""The fuzz targets hold on their seeds and on damaged copies of them, without the sanitizer."""

import random

import pytest

from tests.fuzz.seeds import SEEDS
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_target_holds_on_seeds_and_their_mutants(name):
    chance = random.Random(1)
    for seed in SEEDS[name]():
        TARGETS[name](seed)
        for _ in range(10):
            mutant = bytearray(seed[: chance.randint(len(seed) // 2, len(seed))])
            for _ in range(3):
                mutant[chance.randrange(len(mutant))] = chance.randrange(256)
            TARGETS[name](bytes(mutant))
