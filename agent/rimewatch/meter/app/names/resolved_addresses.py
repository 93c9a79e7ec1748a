# cython: language_level=3, cdivision=True, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type"
"""The addresses that have lately had a name. A host that goes to one is not searching blindly."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND
from cython.cimports.rimewatch.meter.core.span import Span, after, be32, be64, starts, u8

MEMORY = cython.declare(int64_t, 86400 * cython.cast(int64_t, SECOND))  # programs keep an address far past its TTL
IPV4 = cython.declare(uint64_t, 0xFFFF << 32)
CLAIMED = cython.declare(uint64_t, 1)  # the name is from a TLS or HTTP client, and not from DNS


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def key_of(hi: uint64_t, lo: uint64_t) -> uint64_t:
    return mix(mix(1, hi), lo)


class Named:
    def __init__(self) -> None:
        self.addresses = Cache(14)

    def add(self, address: Span, name: uint64_t, now: int64_t) -> cython.int:
        """`name` is a 32-bit digest of the name that was asked for."""
        if address.size == 4:
            self.addresses.put(key_of(0, IPV4 | be32(address, 0)), name << 32, now)
        else:
            self.addresses.put(key_of(be64(address, 0), be64(address, 8)), name << 32, now)
        return 0

    def name_of(self, hi: uint64_t, lo: uint64_t, now: int64_t) -> uint64_t:
        """The digest of the name that last led to the address, or 0."""
        return self.addresses.slot(key_of(hi, lo)).value >> 32 if self.has(hi, lo, now) else 0

    def add_reverse(self, name: Span, now: int64_t) -> cython.int:
        """Take the address from a name in in-addr.arpa or ip6.arpa, whose labels start at its low end."""
        halves = cython.declare(uint64_t[2], [0, 0])
        place: cython.int
        i: cython.int
        value: uint64_t
        if starts(after(name, 64), b"\x03ip6\x04arpa"):
            for place in range(32):
                digit: cython.int = u8(name, 2 * place + 1)
                value = (digit & 15) + 9 * (digit >> 6 & 1)
                halves[place // 16] |= value << 4 * (place % 16)
            self.addresses.put(key_of(halves[1], halves[0]), 0, now)
            return 0
        for place in range(4):
            value = 0
            for i in range(min(u8(name, 0), 3)):
                value = 10 * value + (u8(name, 1 + i) & 15)
            halves[0] |= (value & 255) << 8 * place
            name = after(name, 1 + u8(name, 0))
        if starts(name, b"\x07in-addr\x04arpa"):
            self.addresses.put(key_of(0, IPV4 | halves[0]), 0, now)
        return 0

    def add_claimed(self, hi: uint64_t, lo: uint64_t, now: int64_t) -> cython.void:
        self.addresses.put(key_of(hi, lo), CLAIMED, now)

    def by_dns(self, hi: uint64_t, lo: uint64_t, now: int64_t) -> cython.bint:
        found: cython.pointer[CacheEntry] = self.addresses.slot(key_of(hi, lo))
        return found.key == key_of(hi, lo) and found.time >= now - MEMORY and found.value != CLAIMED

    def has(self, hi: uint64_t, lo: uint64_t, now: int64_t) -> cython.bint:
        return self.addresses.holds(key_of(hi, lo), now - MEMORY)
