import struct

import numpy as np
import pytest

from rimewatch.capture.live import blocks
from rimewatch.meter.layout import FRAME


def block(count=1, first=48, step=0, captured=4, start=96):
    header = struct.pack("8x3I28x", 1, count, first)
    entry = struct.pack("6IH24x2s44x", step, 1_700_000_000, 123_456_789, captured, 60, 0, start, b"\x08\x00")
    return bytearray(header + entry + b"wxyz")


def indexed(block, link=1):
    index = np.zeros(4, FRAME)
    count, end = blocks.index_block(block, link, index)
    return index[:count].tolist(), end


def test_a_block_is_read_in_place_and_handed_back():
    ours = block()
    assert indexed(ours) == ([(1_700_000_000_123_456, 144, 4, 60, 1, 0)], 148)
    assert blocks.is_ready(ours) and not blocks.is_empty(ours)
    blocks.hand_back(ours)
    assert not blocks.is_ready(ours)


@pytest.mark.parametrize(
    "damage", [{"captured": 5}, {"first": 140}, {"start": 65535}, {"count": 2, "step": 2**32 - 1}, {"count": 5}]
)
def test_offsets_past_the_block_or_the_index_are_refused(damage):
    with pytest.raises(IndexError):
        indexed(block(**damage))


def test_a_cooked_header_is_written_only_where_the_kernel_left_room():
    [(_, offset, captured, *_)], _ = indexed(ours := block(), link=113)
    assert ours[offset : offset + captured] == bytes(14) + b"\x08\x00wxyz"
    with pytest.raises(IndexError):
        indexed(block(start=80), link=113)
