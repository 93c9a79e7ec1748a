import random

import pymanuf
import pytest

from rimewatch.site.makers import SUBDIVIDED, maker


@pytest.mark.parametrize(
    ("mac", "expected"),
    [
        (0x001B1B17F882, "Siemens AG"),
        (0xB827EB000001, "Raspberry Pi Foundation"),
        (0x70B3D5001234, "SOREDI touch systems GmbH"),  # a block of 36 bits
        (0x021B1B17F882, None),  # locally administered
        (0, None),
    ],
)
def test_known_makers(mac, expected):
    assert maker(mac) == expected


def test_bisecting_the_file_agrees_with_the_package():
    rng = random.Random(1)
    prefixes = [0x000000, 0xFCFEC2, 0xFCFFAA, 0xFCFFFF, *[0x70B3D5, 0x0050C2, 0x0055DA] * 20]
    prefixes += [rng.randrange(0x2700) for _ in range(100)] + [rng.getrandbits(24) & 0xFCFFFF for _ in range(100)]
    for mac in (prefix << 24 | rng.getrandbits(24) for prefix in prefixes):
        theirs = pymanuf.lookup(mac.to_bytes(6).hex(":")).strip(" ,")
        assert maker(mac) == (None if theirs in ("unknown", SUBDIVIDED) else theirs)
