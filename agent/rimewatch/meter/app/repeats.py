# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined"
"""Thins one kind of event: repeats are dropped, and no sender can use up the budget of the others."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.core.cache import Cache, mix
from cython.cimports.rimewatch.meter.core.shares import Shares
from cython.cimports.rimewatch.meter.layout import Packet


class Repeats:
    """It remembers `2 ** bits` subjects. The `budget` is that of `Shares`."""

    def __init__(self, bits: int = 11, **budget: float) -> None:
        self.passed, self.shares = Cache(bits), Shares(**budget)

    def is_news(self, packet: cython.pointer[Packet], subject: uint64_t, pause: int64_t) -> cython.bint:
        """Whether to pass on a subject, which is then not passed on again for `pause`."""
        sender: uint64_t = mix(mix(packet.segment + 1, packet.src_mac), 0)
        key: uint64_t = mix(sender, subject) | 1
        if self.passed.holds(key, packet.time - pause + 1):
            return False
        if not self.shares.affords(0, sender, packet.time):
            self.shed += 1
            return False
        self.passed.put(key, 0, packet.time)
        return True
