"""Hands freed memory back to the kernel.

glibc keeps the holes that large, short-lived arrays leave between longer-lived objects, so without this a daemon's
resident size creeps up with every incident.
"""

import ctypes

_LIBC = ctypes.CDLL(None)


def trim() -> None:
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):  # other C libraries have none
        malloc_trim(0)
