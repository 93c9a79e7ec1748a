# cython: language_level=3
"""A stand-in for any entry of the context that has been evicted. `entries.pxd` lays them out."""

import cython
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.meter.flow.entries import AnyEntry

BLANK = cython.declare(AnyEntry)


def blank() -> cython.p_void:
    return memset(cython.address(BLANK), 0, cython.sizeof(AnyEntry))
