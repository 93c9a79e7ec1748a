# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
"""A position in one frame, and the packet being made from it. Its fields are in `cursor.pxd`."""

from cython.cimports.rimewatch.meter.core.octets import Octets


class Cursor(Octets):
    """Each header's function checks with `has` that its bytes are there, reads them, and moves `at` past them."""
