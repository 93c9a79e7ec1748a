"""The maker behind a MAC, from the copy of the IEEE registry that pymanuf ships.

Importing that package would build a table of 59,000 entries. Its file is sorted, so we bisect that instead.
"""

import os
from bisect import bisect_left
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

LOCALLY_ADMINISTERED = 2 << 40
VRRP_AND_HSRP = (0x00005E0001, 0x00005E0002, 0x00000C07AC)  # followed by the group's number, in 8 bits ...
HSRP_2 = (0x00000C9FF, 0x000573A00)  # ... or in 12
GLBP = 0x0007B4000000 >> 18
PAGE = 512  # holds the rest of one line and the whole of the next
SUBDIVIDED = "IEEE Registration Authority"  # the owner of a block that is shared out in smaller ones


@cache
def _registry() -> Path:
    spec = find_spec("pymanuf")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'pymanuf'", name="pymanuf")
    return Path(spec.origin).with_name("manuf.txt")


@lru_cache(maxsize=512)
def _owner(block: str) -> str | None:
    with open(_registry(), "rb", buffering=0) as file:

        def entry_after(offset: int) -> list[bytes]:
            line = os.pread(file.fileno(), PAGE, offset).partition(b"\n")[2].partition(b"\n")[0]
            return line.split(b"\t")

        wanted, size = block.encode(), os.fstat(file.fileno()).st_size
        entry = entry_after(bisect_left(range(size), wanted, key=lambda offset: entry_after(offset)[0]))
    return entry[-1].decode(errors="replace").strip(" ,\r") if entry[0] == wanted else None


def is_virtual_router(mac: int) -> bool:
    return mac >> 8 in VRRP_AND_HSRP or mac >> 12 in HSRP_2 or mac >> 18 == GLBP


def are_siblings(one: int, other: int, apart: int) -> bool:
    """Neighbouring MACs from one maker are the ports of one machine. Made-up MACs say nothing."""
    return one >> 8 == other >> 8 and abs(one - other) <= apart and one >> 24 != 0 and not one & LOCALLY_ADMINISTERED


@lru_cache(maxsize=1024)
def _block_owner(block: int) -> str | None:
    return _owner(block.to_bytes(3).hex(":").upper())


def maker(mac: int) -> str | None:
    if not mac or mac & LOCALLY_ADMINISTERED:
        return None
    owner = _block_owner(mac >> 24)
    if owner not in (None, SUBDIVIDED):
        return owner
    for bits in (36, 28):
        first = mac >> (48 - bits) << (48 - bits)
        if owner := _owner(f"{first.to_bytes(6).hex(':').upper()}/{bits}"):
            return owner
    return None
