# cython: language_level=3, boundscheck=True, wraparound=False
"""Finds the frames in the blocks of a TPACKET_V3 ring. The offsets are those of <linux/if_packet.h>."""

from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint16_t, uint32_t
from cython.cimports.libc.string import memmove
from cython.cimports.rimewatch.capture.live.barrier import fence
from cython.cimports.rimewatch.meter.core.rows import first_row
from cython.cimports.rimewatch.meter.layout import Frame

BLOCK_STATUS = cython.declare(cython.int, 8)  # struct tpacket_block_desc
BLOCK_COUNT = cython.declare(cython.int, 12)
BLOCK_FIRST = cython.declare(cython.int, 16)

NEXT = cython.declare(cython.int, 0)  # struct tpacket3_hdr
SECONDS = cython.declare(cython.int, 4)
NANOSECONDS = cython.declare(cython.int, 8)
CAPTURED = cython.declare(cython.int, 12)
LENGTH = cython.declare(cython.int, 16)
STATUS = cython.declare(cython.int, 20)
START = cython.declare(cython.int, 24)
VLAN_TAG = cython.declare(cython.int, 32)
PROTOCOL = cython.declare(cython.int, 50)  # struct sockaddr_ll, which follows it
HARDWARE = cython.declare(cython.int, 56)
DIRECTION = cython.declare(cython.int, 58)
ADDRESS_LENGTH = cython.declare(cython.int, 59)
ADDRESS = cython.declare(cython.int, 60)

STATUS_USER = cython.declare(uint32_t, 1)
STATUS_VLAN_VALID = cython.declare(uint32_t, 1 << 4)
STATUS_TIMED_OUT = cython.declare(uint32_t, 1 << 5)
HARDWARE_LOOPBACK = cython.declare(uint16_t, 772)
OUTGOING = cython.declare(uint8_t, 4)
LINK_COOKED = cython.declare(uint16_t, 113)
COOKED_BYTES = cython.declare(cython.int, 16)


@cython.cfunc
@cython.inline
def _span(buffer: uint8_t[::1], at: int64_t, size: int64_t) -> cython.pointer[uint8_t]:
    """Where `size` bytes start, if they all lie within the buffer. Every raw access goes through here."""
    if at + size > buffer.shape[0]:
        raise IndexError("a frame runs past its buffer")
    return cython.address(buffer[at])


# The kernel aligns every field, and writes it in this machine's byte order.
@cython.cfunc
@cython.inline
def _u32(block: uint8_t[::1], at: int64_t) -> uint32_t:
    return cython.cast(cython.pointer[uint32_t], _span(block, at, 4))[0]


@cython.cfunc
@cython.inline
def _u16(block: uint8_t[::1], at: int64_t) -> uint16_t:
    return cython.cast(cython.pointer[uint16_t], _span(block, at, 2))[0]


@cython.cfunc
@cython.inline
def _stamp(block: uint8_t[::1], at: int64_t) -> int64_t:
    return cython.cast(int64_t, _u32(block, at + SECONDS)) * 1000000 + _u32(block, at + NANOSECONDS) // 1000


@cython.cfunc
def _write_cooked_header(block: uint8_t[::1], to: int64_t, at: int64_t) -> cython.int:
    """Stand in for a link header that the kernel removed, as tcpdump does. The kernel leaves room for it."""
    if to < at + ADDRESS + 8:
        raise IndexError("a frame has no room for its header")
    hardware: uint16_t = _u16(block, at + HARDWARE)
    block[to] = block[to + 4] = 0
    block[to + 1] = block[at + DIRECTION]
    block[to + 2] = hardware >> 8
    block[to + 3] = hardware & 0xFF
    block[to + 5] = block[at + ADDRESS_LENGTH]
    memmove(_span(block, to + 6, 8), _span(block, at + ADDRESS, 8), 8)
    memmove(_span(block, to + 14, 2), _span(block, at + PROTOCOL, 2), 2)
    return 0


def ready(memory: uint8_t[::1], start: int64_t, size: int64_t, most: int64_t) -> tuple[int, int]:
    """The bytes of the blocks that the kernel has handed over from `start` on, up to `most` or the ring's end.

    And the stamp of their first frame, or 0 if there is no point in waiting for more.
    """
    end: int64_t = start
    stop: int64_t = min(start + most, memory.shape[0])
    while end < stop and _u32(memory, end + BLOCK_STATUS) & STATUS_USER:
        end += size
    fence()
    if end in (start, stop) or _u32(memory, start + BLOCK_STATUS) & STATUS_TIMED_OUT:
        return end - start, 0
    return end - start, _stamp(memory, start + _u32(memory, start + BLOCK_FIRST))


def is_empty(memory: uint8_t[::1], start: int64_t) -> bool:
    """Whether the block that the kernel is filling has no frame yet."""
    return _u32(memory, start + BLOCK_COUNT) == 0


def index_blocks(blocks: uint8_t[::1], size: int64_t, link: uint16_t, rows: Any) -> tuple[int, int]:
    """Describe the frames of ready blocks where they lie. Return how many there are, and where the last one ends."""
    index = cython.cast(cython.pointer[Frame], first_row(rows, cython.sizeof(Frame)))
    count: int64_t = 0
    end: int64_t = 0
    start: int64_t
    for start in range(0, blocks.shape[0], size):
        if count + _u32(blocks, start + BLOCK_COUNT) > len(rows):
            raise IndexError("a block holds more frames than can fit in it")
        count += _index_block(blocks, start, link, index + count, cython.address(end))
    return count, end


@cython.cfunc
def _index_block(
    block: uint8_t[::1], at: int64_t, link: uint16_t, index: cython.pointer[Frame], last_end: cython.pointer[int64_t]
) -> int64_t:
    prefix: int64_t = COOKED_BYTES if link == LINK_COOKED else 0
    remaining: int64_t = _u32(block, at + BLOCK_COUNT)
    at += _u32(block, at + BLOCK_FIRST)
    count: int64_t = 0
    frame = cython.declare(Frame)
    while remaining:
        # Loopback shows each packet as it leaves, and again as it arrives.
        if block[at + DIRECTION] != OUTGOING or _u16(block, at + HARDWARE) != HARDWARE_LOOPBACK:
            start: int64_t = at + _u16(block, at + START)
            end: int64_t = start + _u32(block, at + CAPTURED)
            _span(block, at, end - at)
            if prefix:
                _write_cooked_header(block, start - prefix, at)
            frame.stamp = _stamp(block, at)
            frame.offset = start - prefix
            frame.captured = end - frame.offset
            frame.length = prefix + _u32(block, at + LENGTH)
            frame.link = link
            frame.vlan = _u32(block, at + VLAN_TAG) & 0xFFF if _u32(block, at + STATUS) & STATUS_VLAN_VALID else 0
            index[count], last_end[0] = frame, end
            count += 1
        at += _u32(block, at + NEXT)
        remaining -= 1
    return count


def hand_back(blocks: uint8_t[::1], size: int64_t) -> None:
    fence()
    start: int64_t
    for start in range(0, blocks.shape[0], size):
        # One store: the kernel may take the block back the moment that the word reads zero.
        cython.cast(cython.pointer[uint32_t], _span(blocks, start + BLOCK_STATUS, 4))[0] = 0
