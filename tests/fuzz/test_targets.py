"""The fuzz targets hold on their seeds and on damaged copies of them, without the sanitizer."""

import importlib
import random

import pytest

from tests.fuzz.seeds import SEEDS


@pytest.mark.parametrize("name", SEEDS)
def test_target_holds_on_seeds_and_their_mutants(name):
    target = importlib.import_module(f"tests.fuzz.{name}").target
    chance = random.Random(1)
    for seed in SEEDS[name]():
        target(seed)
        for _ in range(10):
            mutant = bytearray(seed[: chance.randint(len(seed) // 2, len(seed))])
            for _ in range(3):
                mutant[chance.randrange(len(mutant))] = chance.randrange(256)
            target(bytes(mutant))
