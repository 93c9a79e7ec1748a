import io
import sys

import pytest

from rimewatch.capture import playback
from rimewatch.capture.batch import Batch
from rimewatch.capture.playback import paced, progress, why_nothing
from rimewatch.errors import InputError
from rimewatch.meter.layout import SECOND
from tests.support.captures import START, at, frames


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


def play(batches, speed):
    """When each packet was delivered, and the (time, capture's seconds) of each tick between them."""
    clock, deliveries, ticks = Clock(), [], []
    for batch, stamp in paced([Batch(frames([at(s, b"x") for s in batch])) for batch in batches], speed, clock):
        if stamp is not None:
            ticks.append((clock.now, stamp / SECOND - START))
        else:
            deliveries += [clock.now] * len(batch.index)
    return deliveries, ticks


def test_packets_come_at_their_time_and_the_clock_moves_in_silences():
    deliveries, ticks = play([[0, 0, 1], [9, 10]], speed=2)
    assert deliveries == pytest.approx([0, 0, 0.5, 4.5, 5], abs=0.002)
    assert len(ticks) > 40
    assert all(seconds == pytest.approx(2 * now, abs=0.001) for now, seconds in ticks)


def test_clock_steps_are_not_waited_for():
    deliveries, _ = play([[0, 1, 10**7, 10**7 + 1], [-500, -499, -499.5, -498]], speed=1)
    assert deliveries == pytest.approx([0, 1, 1, 2, 2, 3, 3, 4], abs=0.002)


@pytest.mark.parametrize("speed", [0, -1, float("nan"), float("inf")])
def test_an_impossible_speed_is_refused(speed):
    with pytest.raises(InputError, match="--speed"):
        paced([], speed)


def test_progress_shows_only_on_a_terminal_and_clears_itself(monkeypatch):
    clock, terminal = Clock(), io.StringIO()
    monkeypatch.setattr(playback, "time", clock)
    monkeypatch.setattr(sys, "stderr", terminal)
    with progress() as on_read:
        assert on_read is None
    terminal.isatty = lambda: True
    with progress() as on_read:
        on_read(10**6, 4 * 10**8)
        clock.sleep(2)
        on_read(10**8, 4 * 10**8)
    assert terminal.getvalue() == "\x1b[K25% of 400 MB, 6 s left\r\x1b[K"


@pytest.mark.parametrize(
    ("packets", "skipped", "flows", "words"),
    [
        (0, {}, 0, "holds no packets"),
        (9, {"not_ip": 2, "encrypted": 7}, 0, "none of the 9 packets could be metered: 7 encrypted Wi-Fi"),
        (9, {}, 0, "are ARP"),
        (9, {"truncated": 8}, 1, "longer snap length"),
    ],
)
def test_why_nothing_names_the_cause(packets, skipped, flows, words):
    assert words in why_nothing({"packets": packets, "skipped": skipped, "flows": flows})


def test_ordinary_skips_need_no_explanation():
    assert why_nothing({"packets": 99, "skipped": {"not_ip": 60, "duplicate": 19, "malformed": 1}, "flows": 3}) is None
