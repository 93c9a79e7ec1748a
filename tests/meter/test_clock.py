"""The engine's clock under late stamps, joined files and a wall clock that steps."""

import random

import pytest
from scapy.layers.inet import IP, UDP

from rimewatch.meter.layout import SECOND
from rimewatch.meter.meter import Meter
from tests.support.captures import at, decoded
from tests.support.wrappings import ether

PACKET = bytes(ether() / IP(src="10.0.0.1", dst="10.0.0.2") / UDP(sport=1, dport=2))


def times(stamps, batch=10_000, live=False):
    """The clock at each packet, in seconds from the first."""
    meter = Meter((), snapshots=True, finished=False, memory_mb=4)
    if live:
        meter.expect_live_clock()
    data, packets = decoded([at(stamp, PACKET) for stamp in stamps], drop_copies=False)
    for start in range(0, len(packets), batch):
        list(meter.feed(data, packets[start : start + batch]))
    return ((packets["time"] - packets["time"][0]) / SECOND).tolist()


@pytest.mark.parametrize("share", [0.02, 0.1, 0.5])
@pytest.mark.parametrize("lateness", [(3, 3), (3600, 3600), (0, 30)])
def test_late_stamps_do_not_stretch_time(share, lateness):
    dice = random.Random(1)
    stamps = [n / 100 - dice.uniform(*lateness) * (n % 7 != 0 and dice.random() < share) for n in range(2000)]
    assert times(stamps)[-1] - times(stamps)[98] == pytest.approx(19, abs=0.2)  # the first few may pass for a step
    assert times(stamps, batch=7) == times(stamps)


def test_after_a_step_back_time_goes_on_at_its_pace():
    assert times([100, 101, 50, 55, 60, 99, 104]) == [0, 1, 1, 6, 11, 50, 55]


def test_a_step_back_is_still_followed_after_late_stamps():
    stamps = [100, 90, 101, *(n / 10 for n in range(1000))]
    assert times(stamps)[-1] == pytest.approx(100, abs=7)


@pytest.mark.parametrize("step", [3 * 3600, -3 * 3600, 30])
def test_a_live_step_takes_no_time(step):
    assert times([0, 1, step + 2, step + 3, 4, 9], live=True) == [0, 1, 1, 2, 2, 7]


def test_a_pause_in_a_file_is_believed():
    assert times([0, 1, 10_000]) == [0, 1, 10_000]
