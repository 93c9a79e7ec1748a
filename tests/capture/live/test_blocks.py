import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rimewatch.capture.live import blocks
from rimewatch.meter.layout import FRAME


def block(count=1, first=48, step=0, captured=4, start=80):
    header = struct.pack("8x3I28x", 1, count, first)
    entry = struct.pack("6IH54x", step, 1_700_000_000, 123_456_789, captured, 60, 0, start)
    return bytearray(header + entry + b"wxyz")


def empty(block, link=1, room=64):
    data, index = np.zeros(room, np.uint8), np.zeros(4, FRAME)
    used, count = blocks.empty_block(block, link, data, 0, index, 0)
    return bytes(data[:used]), index[:count].tolist()


def test_a_block_is_read_and_handed_back():
    ours = block()
    assert blocks.is_ready(ours)
    assert empty(ours) == (b"wxyz", [(1_700_000_000_123_456, 0, 4, 60, 1, 0)])
    assert not blocks.is_ready(ours)


@pytest.mark.parametrize("damage", [{"captured": 5}, {"first": 130}, {"start": 65535}, {"count": 2, "step": 2**32 - 1}])
def test_offsets_past_the_block_are_refused(damage):
    with pytest.raises(IndexError):
        empty(block(**damage))


@given(st.sampled_from([1, 113]), st.integers(0, 19))
def test_a_frame_is_never_written_past_its_buffer(link, room):
    if room < (20 if link == 113 else 4):
        with pytest.raises(IndexError):
            empty(block(), link, room)
    else:
        assert empty(block(), link, room)[0] == b"wxyz"
