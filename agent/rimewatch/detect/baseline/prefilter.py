# cython: language_level=3, cdivision=True, auto_pickle=False
# mypy: disable-error-code="valid-type, attr-defined, has-type, index"
"""Which snapshots a baseline could learn from or find fault with. The rest never reach Python."""

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.detect.baseline.prefilter import host_key
from cython.cimports.rimewatch.meter.core.address_text import parse
from cython.cimports.rimewatch.meter.core.addresses import is_private
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.layout import Sample

from rimewatch.meter import layout

REQUEST = cython.declare(cython.int, layout.Opening.REQUEST)
# What is of interest about one end of a connection. Each takes in those before it.
NOTHING = cython.declare(cython.int, 0)
OUTSIDE_CLIENTS = cython.declare(cython.int, 1)
CLIENTS = cython.declare(cython.int, 2)
HABITS = cython.declare(cython.int, 3)
ALL = cython.declare(cython.int, 4)
LEVELS: dict = {"too little seen": OUTSIDE_CLIENTS, "varied": CLIENTS, "steady": HABITS}


def address_key(address: str) -> uint64_t:
    halves = cython.declare(uint64_t[2])
    if not address:
        return 1
    try:
        parse(address, halves, halves + 1)
    except ValueError:  # a slip in a file edited by hand matches nothing
        return 1
    return host_key(halves[0], halves[1])


class Focus:
    """The tables err only towards passing a snapshot on. `strangers` is whether unknown hosts are being learned."""

    def clear(self) -> None:
        self.known = Cache(14)
        memset(self.marks, 0, cython.sizeof(self.marks))
        memset(self.counted, 0, cython.sizeof(self.counted))

    def add(self, address: str, mac: uint64_t, own_mac: cython.bint, verdict: str | None) -> None:
        """A device uses this address under this MAC. With no verdict, all that it does is passed on."""
        host: uint64_t = address_key(address)
        level: cython.int = LEVELS.get(verdict, ALL)
        self.known.put(mix(host, mac), level, 0)
        self.counted[host >> 51] |= (level >= HABITS) << (host >> 48 & 7)
        self.mark(host)
        if own_mac:
            self.mark(mix(2, mac))

    def wants(self, row: cython.pointer[cython.const[Sample]]) -> cython.bint:
        client: cython.int = self.interest(row.src_hi, row.src_lo, row.src_mac)
        if client == ALL or (client == HABITS and row.opening == REQUEST):
            return True
        if not row.talked:
            return False
        server: cython.int = self.interest(row.dst_hi, row.dst_lo, row.dst_mac)
        if server == OUTSIDE_CLIENTS and is_private(row.src_hi, row.src_lo):
            return False
        return server == ALL or (server != NOTHING and row.opening == REQUEST)

    def interest(self, hi: uint64_t, lo: uint64_t, mac: uint64_t) -> cython.int:
        host: uint64_t = host_key(hi, lo)
        entry: cython.pointer[CacheEntry] = self.known.slot(mix(host, mac))
        if entry.key == mix(host, mac):
            return entry.value
        if self.strangers or self.is_marked(host) or self.is_marked(mix(2, mac)):
            return ALL
        return OUTSIDE_CLIENTS if is_private(hi, lo) else NOTHING

    def is_marked(self, key: uint64_t) -> cython.bint:
        return self.marks[key >> 49] >> (key >> 46 & 7) & 1

    def mark(self, key: uint64_t) -> cython.void:
        self.marks[key >> 49] |= 1 << (key >> 46 & 7)
