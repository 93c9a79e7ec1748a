"""The fuzz targets hold on their seeds and on damaged copies of them, without the sanitizer."""

import importlib
import random

import pytest

from tests.fuzz import industrial
from tests.fuzz.seeds import SEEDS
from tests.support import more_industrial as more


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


def test_a_retransmission_that_was_captured_short_vouches_for_no_more_than_it_holds():
    start = more.slmp(0x1401, bytes(8))[0]
    turns = b"\0\x17" + start + b"\x88\x09" + start[:9] + b"\x04\0"
    industrial.target(bytes([industrial.PROTOCOLS.index("SLMP")]) + turns)
