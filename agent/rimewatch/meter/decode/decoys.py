# cython: language_level=3, wraparound=False, initializedcheck=False, cdivision=True, auto_pickle=False
"""Tell a GRE flood from a GRE tunnel.

Mirai's GRE floods wrap well-formed UDP packets with random addresses and ports. Opened, they would point at hosts
that do not exist and hide both the sender and the victim. A real tunnel soon carries two packets that are related.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.stdlib import llabs
from cython.cimports.rimewatch.meter.decode.cursor import UDP
from cython.cimports.rimewatch.meter.decode.entries import Tunnel
from cython.cimports.rimewatch.meter.decode.recent import Recent, mix, source_key, target_key
from cython.cimports.rimewatch.meter.layout import Packet

PROOF = cython.declare(cython.int, 8)  # unrelated packets in a row that make a flood
REAL = cython.declare(cython.int, -1)
SILENCE = cython.declare(int64_t, 10_000_000)  # µs after which a tunnel is judged anew


class Decoys:
    def __init__(self, memory_bytes: float) -> None:
        self.tunnels = Recent(cython.sizeof(Tunnel), memory_bytes)

    def is_decoy(self, outer: cython.pointer[Packet], inner: cython.pointer[Packet]) -> cython.bint:
        """A tunnel earns trust by itself. The rest are judged by their target, since a flood has many sources."""
        target: uint64_t = target_key(self.tunnels, outer)
        if self.follow(mix(self.tunnels, source_key(self.tunnels, outer), target), outer, inner).strangers == REAL:
            return False
        untrusted: cython.pointer[Tunnel] = self.follow(target, outer, inner)
        untrusted.strangers = max(untrusted.strangers, 1)
        return untrusted.strangers == PROOF and inner.proto == UDP and inner.segment == outer.segment

    def follow(
        self, key: uint64_t, outer: cython.pointer[Packet], inner: cython.pointer[Packet]
    ) -> cython.pointer[Tunnel]:
        found: cython.p_void = self.tunnels.find(key)
        tunnel = cython.cast(cython.pointer[Tunnel], self.tunnels.keep(found, key))
        if not found or llabs(outer.stamp - tunnel.stamp) > SILENCE:
            tunnel.strangers = 1
        elif 0 < tunnel.strangers < PROOF:
            tunnel.strangers = tunnel.strangers + 1 if is_stranger(tunnel, outer, inner) else REAL
        tunnel.stamp, tunnel.src, tunnel.dst, tunnel.length = outer.stamp, inner.src_lo, inner.dst_lo, inner.length
        tunnel.src_port, tunnel.dst_port = inner.src_port, inner.dst_port
        return tunnel


@cython.cfunc
@cython.exceptval(check=False)
def is_stranger(
    last: cython.pointer[Tunnel], outer: cython.pointer[Packet], inner: cython.pointer[Packet]
) -> cython.bint:
    """A UDP packet of the same size as the last, between other ports, to another host or to the tunnel's own end."""
    return (
        inner.proto == UDP
        and inner.length == last.length
        and (inner.dst_lo not in (last.src, last.dst) or inner.dst_lo == outer.dst_lo)
        and inner.src_port != last.src_port
        and inner.dst_port != last.dst_port
    )
