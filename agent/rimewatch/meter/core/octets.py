# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
"""Holds a batch's bytes for the bounds-checked readers in `octets.pxd`."""


class Octets:
    """Subclasses set `data` for the length of a batch."""
