"""Keeps a daemon's resident size from creeping up with every incident.

glibc comes to put large, short-lived arrays among longer-lived objects, and keeps the holes that they leave.
Other C libraries lack these calls, and do neither.
"""

import ctypes

M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8
LARGE_BYTES = 128 << 10  # glibc's first threshold, which it raises unless one is set
_LIBC = ctypes.CDLL(None)


def keep_large_blocks_apart() -> None:
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)


def share_between_threads() -> None:
    """Otherwise each thread keeps as much as it ever needed."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(M_ARENA_MAX, 1)


def trim() -> None:
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
