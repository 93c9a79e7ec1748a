import struct

import numpy as np
import pytest

from rimewatch.capture.live import blocks
from rimewatch.meter.layout import FRAME

SIZE = 148
KERNELS, FULL, TIMED_OUT = 0, 1, 33


def block(count=1, first=48, step=0, captured=4, start=96, status=1):
    header = struct.pack("8x3I28x", status, count, first)
    entry = struct.pack("6IH24x2s44x", step, 1_700_000_000, 123_456_789, captured, 60, 0, start, b"\x08\x00")
    return bytearray(header + entry + b"wxyz")


def indexed(block, link=1, size=None):
    index = np.zeros(4, FRAME)
    count, end = blocks.index_blocks(block, size or len(block), link, index)
    return index[:count].tolist(), end


def test_a_block_is_read_in_place_and_handed_back():
    ours = block()
    assert indexed(ours) == ([(1_700_000_000_123_456, 144, 4, 60, 1, 0)], 148)
    assert blocks.ready(ours, 0, SIZE, SIZE)[0] == SIZE and not blocks.is_empty(ours, 0)
    blocks.hand_back(ours, SIZE)
    assert blocks.ready(ours, 0, SIZE, SIZE)[0] == 0


def test_blocks_in_a_row_make_one_batch():
    rows, end = indexed(ours := block() + block(), size=SIZE)
    assert ([offset for _, offset, *_ in rows], end) == ([144, SIZE + 144], 2 * SIZE)
    blocks.hand_back(ours, SIZE)
    assert ours == 2 * block(status=KERNELS)


@pytest.mark.parametrize(
    ("statuses", "start", "taken", "waits"),
    [
        ([FULL, FULL, KERNELS, FULL, FULL], 0, 2, True),
        ([FULL, TIMED_OUT, KERNELS, KERNELS, KERNELS], 0, 2, True),
        ([TIMED_OUT, KERNELS, KERNELS, KERNELS, KERNELS], 0, 1, False),
        ([FULL, FULL, FULL, FULL, KERNELS], 0, 3, False),
        ([FULL, KERNELS, KERNELS, KERNELS, FULL], 4, 1, False),
    ],
)
def test_full_blocks_wait_for_more_until_the_batch_or_ring_ends(statuses, start, taken, waits):
    ring = bytearray().join(block(status=status) for status in statuses)
    assert blocks.ready(ring, start * SIZE, SIZE, 3 * SIZE) == (taken * SIZE, 1_700_000_000_123_456 * waits)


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
