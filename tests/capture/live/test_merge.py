import numpy as np

from rimewatch.capture.live.merge import MAX_HELD_BYTES, Merger
from rimewatch.meter.layout import FRAME, Frames


def frames(text, stamps):
    return Frames(text, np.array([(stamp, at, 1, 1, 1, 0) for at, stamp in enumerate(stamps)], FRAME))


def read(frames):
    return bytes(frames.data[offset] for offset in frames.index["offset"])


def test_frames_wait_for_the_horizon():
    merger = Merger()
    merger.add(frames(b"ace", [10, 30, 50]))
    merger.add(frames(b"bd", [20, 40]))
    assert read(merger.release(horizon=30, now=60)) == b"abc"
    assert read(merger.release(horizon=35, now=60)) == b""
    assert read(merger.release(horizon=50, now=60)) == b"de"
    assert not merger


def test_frames_from_before_the_clock_was_set_back_come_first_and_at_once():
    merger = Merger()
    merger.add(frames(b"ad", [9000, 20]))
    merger.add(frames(b"bc", [9001, 10]))
    assert read(merger.release(horizon=30, now=40)) == b"abcd"


def test_what_is_held_is_bounded():
    merger = Merger()
    merger.add(frames(b"a" * (MAX_HELD_BYTES + 1), [50]))
    assert read(merger.release(horizon=0, now=60)) == b"a"
