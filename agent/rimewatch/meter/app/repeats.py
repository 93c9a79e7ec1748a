# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined"
"""Thins one kind of event: repeats are dropped, and no sender can use up the budget of the others."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, afford, mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND
from cython.cimports.rimewatch.meter.layout import Packet

PER_SECOND = cython.declare(int64_t, 400)
PER_SENDER = cython.declare(uint64_t, 100)


class Repeats:
    def __init__(self, bits: int = 11) -> None:
        self.passed = Cache(bits)

    def is_news(self, packet: cython.pointer[Packet], subject: uint64_t, pause: int64_t) -> cython.bint:
        """Whether to pass on a subject, which is then not passed on again for `pause`."""
        sender: uint64_t = mix(mix(packet.segment + 1, packet.src_mac), 0)
        key: uint64_t = mix(sender, subject) | 1
        if self.passed.holds(key, packet.time - pause + 1):
            return False
        sender = sender >> 1 << 1
        share: cython.pointer[CacheEntry] = self.passed.slot(sender)
        if share.key != sender or packet.time - share.time >= SECOND:
            share.key, share.value, share.time = sender, 0, packet.time
        share.value += 1
        if share.value > PER_SENDER or not afford(cython.address(self.budget), packet.time, PER_SECOND):
            self.shed += 1
            return False
        self.passed.put(key, 0, packet.time)
        return True
