# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type"
"""Whose tunnels are believed, and whose tunnel lately carried a host's packets.

The sender of a tunnel writes all that is inside it, addresses and answers included. So a stranger's stays closed, and
is judged as that stranger's own traffic.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.core.addresses import is_host, is_private
from cython.cimports.rimewatch.meter.core.cache import Cache
from cython.cimports.rimewatch.meter.core.cache import mix as stir
from cython.cimports.rimewatch.meter.core.inside import Inside
from cython.cimports.rimewatch.meter.core.protocol import SECOND, UDP
from cython.cimports.rimewatch.meter.decode.carriers import Carrier
from cython.cimports.rimewatch.meter.decode.recent import Recent, mix, source_key, target_key
from cython.cimports.rimewatch.meter.layout import Packet

from rimewatch.meter.layout import address, halves

MEMORY = cython.declare(int64_t, 1200 * cython.cast(int64_t, SECOND))  # no finding comes later after its packet


class Carriers:
    def __init__(self, memory_bytes: float) -> None:
        self.recent = Recent(cython.sizeof(Carrier), memory_bytes)
        self.closed = Cache(8)

    def believe_only(self, site: Inside, senders: Inside) -> None:
        self.site, self.senders = site, senders

    def believes(self, outer: cython.pointer[Packet]) -> cython.bint:
        """A tunnel to a stranger stays closed too if the stranger sends one back, or half of it would seem a flood.

        So does what a service sends to a stranger, since an echo repeats what the stranger wrote.
        """
        if self.site is None:
            return True
        pair: uint64_t = stir(stir(1, outer.src_lo + outer.dst_lo), outer.src_hi + outer.dst_hi)
        if not self.is_trusted(outer.src_hi, outer.src_lo):
            self.closed.put(pair, 0, outer.stamp)
        elif self.is_trusted(outer.dst_hi, outer.dst_lo) or not (
            (outer.proto == UDP and outer.src_port < 1024) or self.closed.holds(pair, outer.stamp - MEMORY)
        ):
            return True
        self.disbelieved += 1
        return False

    def is_trusted(self, hi: uint64_t, lo: uint64_t) -> cython.bint:
        return (is_host(hi, lo) or is_private(hi, lo)) and (self.site.holds(hi, lo) or self.senders.is_listed(hi, lo))

    def note(self, packet: cython.pointer[Packet], hi: uint64_t, lo: uint64_t) -> cython.void:
        """The packet came in a tunnel from this address."""
        if self.site is None:
            return
        self.any_noted = True
        source: uint64_t = source_key(self.recent, packet)
        target: uint64_t = target_key(self.recent, packet)
        self.note_under(self.key_of(packet.segment, packet.src_mac, 0), hi, lo, packet.stamp)
        if packet.src_hi or packet.src_lo << 32:
            self.note_under(self.key_of(packet.segment, source, target), hi, lo, packet.stamp)
            self.note_under(self.key_of(packet.segment, source, 0), hi, lo, packet.stamp)
            self.note_under(self.key_of(packet.segment, target, 0), hi, lo, packet.stamp)

    def note_under(self, key: uint64_t, hi: uint64_t, lo: uint64_t, stamp: int64_t) -> cython.void:
        found: cython.p_void = self.recent.find(key)
        carrier = cython.cast(cython.pointer[Carrier], self.recent.keep(found, key))
        if not found or not 0 <= stamp - carrier.since <= carrier.latest - carrier.since + MEMORY:
            carrier.since = stamp
        carrier.hi, carrier.lo, carrier.latest = hi, lo, stamp

    def key_of(self, segment: uint64_t, one: uint64_t, other: uint64_t) -> uint64_t:
        return mix(self.recent, one + other, segment)

    def sender(self, segment: int, src_ip: str, dest_ip: str, src_mac: str | None, crowd: bool, stamp: int) -> str:
        """Whose tunnel carried the packets of this pair, or else of this source; empty if none did.

        The sources of a `crowd` pass through the table too fast, so its target stands in for them.
        """
        if not self.any_noted:
            return ""
        ends = [halves(each) for each in (src_ip, dest_ip)]
        source: uint64_t = mix(self.recent, ends[0][0], ends[0][1])
        target: uint64_t = mix(self.recent, ends[1][0], ends[1][1])
        keys = [self.key_of(segment, source, target), self.key_of(segment, source, 0)]
        if src_mac and not is_host(ends[0][0], ends[0][1]):
            keys = [self.key_of(segment, int(src_mac.replace(":", ""), 16), 0)]
        for key in [*keys, self.key_of(segment, target, 0)] if crowd else keys:
            carrier = cython.cast(cython.pointer[Carrier], self.recent.find(key))
            if carrier != cython.NULL and carrier.since <= stamp <= carrier.latest + MEMORY:
                return address(carrier.hi, carrier.lo)
        return ""
