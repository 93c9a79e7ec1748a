# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
# mypy: disable-error-code="attr-defined, has-type, var-annotated"
"""Adds flows up into links, each a client, a server and a service, for the traffic history.

A packet only adds to its flow's tally. The link is looked up when the record ends, or the hour, or the history asks.
A host may start only so many new links in a while, and the rest are folded together. Known links always count.
"""

import cython
import msgspec
from cython.cimports.libc.stdint import int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.rimewatch.meter.app.dispatch import Dispatcher
from cython.cimports.rimewatch.meter.core.addresses import is_group
from cython.cimports.rimewatch.meter.core.cache import Cache, CacheEntry, mix
from cython.cimports.rimewatch.meter.core.protocol import SECOND, TCP, UDP
from cython.cimports.rimewatch.meter.core.rows import first_row
from cython.cimports.rimewatch.meter.core.table import PROBATION, Key, Slot, Table
from cython.cimports.rimewatch.meter.flow.connection import Connection
from cython.cimports.rimewatch.meter.flow.entries import HOUR
from cython.cimports.rimewatch.meter.flow.progress import MIDSTREAM, REPLY, SOLICITED, STRAY
from cython.cimports.rimewatch.meter.flow.traffic import LinkEntry, Tally
from cython.cimports.rimewatch.meter.layout import Packet

LAST_STAMP = cython.declare(int64_t, 2**32 * 10**6 - 1)  # a damaged capture can claim any time
WINDOW = cython.declare(int64_t, 600 * SECOND)
# New links in one window: without a real exchange, and with one.
PAIR_SHARE = cython.declare(uint64_t[2], [32, 256])
CLIENT_SHARE = cython.declare(uint64_t[2], [128, 2048])
SERVER_SHARE = cython.declare(uint64_t[2], [256, 4096])
ALL_SHARES = cython.declare(uint64_t[2], [4096, 16384])
FOLDED_PORTS = cython.declare(uint64_t, 4)  # that keep rows of their own past a share
MOVED = cython.declare(int64_t, 10 * SECOND)  # the pause after which another MAC means that an address has moved

FOLDED_CLIENT = cython.declare(uint32_t, 1 << 16)
FOLDED_SERVER = cython.declare(uint32_t, 1 << 17)
FOLDED_PORT = cython.declare(uint32_t, 1 << 18)


class Counted(msgspec.Struct, gc=False):
    """What a link carried within one hour, since it was last passed on. None stands for what was folded away."""

    segment: int
    client: tuple[int, int] | None
    server: tuple[int, int] | None
    client_mac: int
    server_mac: int
    proto: int
    port: int | None
    talked: bool
    counts: tuple[int, ...]  # the fields of `site.link_counts.Counts`


@cython.cfunc
@cython.exceptval(check=False)
def fold(key: cython.pointer[Key], parts: uint32_t) -> cython.void:
    key.ports |= parts
    if parts & FOLDED_CLIENT:
        key.a_hi = key.a_lo = 0
    if parts & FOLDED_SERVER:
        key.b_hi = key.b_lo = 0
    if parts & FOLDED_PORT:
        key.ports = key.ports >> 16 << 16


class Traffic:
    def __init__(self, budget_bytes: float, parsers: Dispatcher) -> None:
        self.links, self.parsers, self.counted = Table(cython.sizeof(LinkEntry), budget_bytes), parsers, []
        self.pairs, self.clients, self.servers = Cache(11), Cache(11), Cache(11)

    def take(self) -> list[Counted]:
        """Everything that has been booked since the last call."""
        place: cython.Py_ssize_t
        for place in range(self.links.touched):
            link: cython.pointer[LinkEntry] = cython.cast(cython.pointer[LinkEntry], self.links.entries) + place
            if link.last:
                if link.talked or link.passed_on:
                    self.links.establish(cython.address(link.slot))
                self.pass_on(link)
        counted, self.counted = self.counted, []
        return counted

    def add_repeats(self, packets: object) -> None:
        """Count the copies of broadcasts, which no flow sees. Hosts do send them twice, and a loop fills a LAN so."""
        first = cython.cast(cython.pointer[Packet], first_row(packets, cython.sizeof(Packet)))
        connection = cython.declare(Connection)
        tally = cython.declare(Tally)
        memset(cython.address(connection), 0, cython.sizeof(Connection))
        memset(cython.address(tally), 0, cython.sizeof(Tally))
        number: cython.Py_ssize_t
        for number in range(len(packets)):  # type: ignore[arg-type]
            p: cython.pointer[Packet] = first + number
            if p.proto == UDP and p.fragment != 2:
                key: Key = Key(p.src_hi, p.src_lo, p.dst_hi, p.dst_lo, p.dst_port, UDP, p.segment)
                connection.identity.src_mac, connection.identity.dst_mac = p.src_mac, p.dst_mac
                self.begin_hour(cython.address(tally), p.stamp)
                tally.bytes[0] = p.length
                self.book(cython.address(tally), cython.address(key), cython.address(connection), self.now)

    def begin_hour(self, tally: cython.pointer[Tally], stamp: int64_t) -> int64_t:
        """Start a tally that has just been booked. Returns the stamp, brought into range."""
        tally.first = tally.last = stamp = min(max(stamp, 1), LAST_STAMP)
        tally.hour_end = stamp - stamp % HOUR + HOUR
        return stamp

    def book(
        self,
        tally: cython.pointer[Tally],
        key: cython.pointer[Key],
        connection: cython.pointer[Connection],
        now: int64_t,
    ) -> cython.int:
        """Move a flow's tally, and the requests that its parser has counted, to its link."""
        self.now = now
        client: cython.int = self.client_end(key, connection)
        end: cython.int
        kind: cython.int
        for end in range(2):  # in BACnet and the like, both ends make requests
            is_actor: cython.bint = end == connection.identity.actor
            asked: cython.pointer[uint32_t] = connection.session.asked[is_actor]
            if end != client and not (asked[0] or asked[1] or asked[2]):
                continue
            wanted: Key = Key(key.a_hi, key.a_lo, key.b_hi, key.b_lo, key.ports & 0xFFFF, key.proto, key.segment)
            if end:
                wanted = Key(key.b_hi, key.b_lo, key.a_hi, key.a_lo, key.ports >> 16, key.proto, key.segment)
            link: cython.pointer[LinkEntry] = self.entry_for(cython.address(wanted), connection.progress.talked)
            own_mac: uint64_t = connection.identity.src_mac if is_actor else connection.identity.dst_mac
            other_mac: uint64_t = connection.identity.dst_mac if is_actor else connection.identity.src_mac
            moved: cython.bint = (own_mac != link.client_mac or other_mac != link.server_mac) and (
                tally.first > link.last + MOVED
            )
            if link.last and (moved or link.last // HOUR != tally.last // HOUR):
                self.pass_on(link)
            link.first = min(link.first, tally.first) if link.last else tally.first
            link.last, link.client_mac, link.server_mac = max(link.last, tally.last), own_mac, other_mac
            link.talked |= connection.progress.talked
            for kind in range(3):
                link.asked[kind] += asked[kind]
                asked[kind] = 0
            if end == client:
                link.to_server += tally.bytes[end]
                link.to_client += tally.bytes[1 - end]
                link.connections += tally.opened
        memset(tally, 0, cython.sizeof(Tally))
        return 0

    def client_end(self, key: cython.pointer[Key], connection: cython.pointer[Connection]) -> cython.int:
        """The end that acted, unless its first packet was an answer or came from the middle of a connection."""
        actor: cython.int = connection.identity.actor
        opening: cython.int = connection.progress.opening
        if opening in (REPLY, SOLICITED):
            target: cython.pointer[Key] = cython.address(connection.links.key)
            return actor if is_group(target.b_hi, target.b_lo, connection.identity.dst_mac) else 1 - actor
        if key.proto != TCP or not (opening == MIDSTREAM or (opening == STRAY and connection.progress.talked)):
            return actor
        first_is_known: cython.bint = self.parsers.by_port[key.ports >> 16] != 0
        if first_is_known != (self.parsers.by_port[key.ports & 0xFFFF] != 0):
            return first_is_known
        return key.ports >> 16 < key.ports & 0xFFFF

    def entry_for(self, key: cython.pointer[Key], talked: cython.bint) -> cython.pointer[LinkEntry]:
        """The link's own entry if it has one or may have one, or else one for many. `key` is folded to match."""
        found: cython.pointer[Slot] = self.links.find(key)
        if found:
            return cython.cast(cython.pointer[LinkEntry], found)
        if self.now - self.window >= WINDOW:
            self.window, self.made[0], self.made[1] = self.now, 0, 0
        client: uint64_t = mix(mix(self.window + talked, key.a_hi), key.a_lo)
        server: uint64_t = mix(mix(self.window + talked, key.b_hi), key.b_lo)
        of_pair: cython.pointer[CacheEntry] = self.share(self.pairs, mix(client, server))
        of_client: cython.pointer[CacheEntry] = self.share(self.clients, client)
        of_server: cython.pointer[CacheEntry] = self.share(self.servers, server)
        wanted: uint32_t = key.ports
        if of_pair.value >= PAIR_SHARE[talked]:
            fold(key, FOLDED_PORT)
            found = self.links.find(key)
        if not found and of_client.value >= CLIENT_SHARE[talked]:
            found = self.find_folded(key, FOLDED_SERVER, of_client.value - CLIENT_SHARE[talked])
        elif not found and of_server.value >= SERVER_SHARE[talked]:
            found = self.find_folded(key, FOLDED_CLIENT, of_server.value - SERVER_SHARE[talked])
        if not found and self.made[talked] >= ALL_SHARES[talked]:
            fold(key, FOLDED_CLIENT | FOLDED_SERVER | FOLDED_PORT)
            key.segment = 0
            found = self.links.find(key)
        self.folded += key.ports != wanted
        if not found:
            self.made[talked] += 1
            of_pair.value += 1
            of_client.value += not key.ports & FOLDED_CLIENT
            of_server.value += not key.ports & FOLDED_SERVER
            oldest: cython.pointer[LinkEntry] = cython.cast(cython.pointer[LinkEntry], self.links.victim())
            if oldest and oldest.last:
                self.pass_on(oldest)
            found = self.links.insert(key, PROBATION)
        return cython.cast(cython.pointer[LinkEntry], found)

    def share(self, shares: Cache, key: uint64_t) -> cython.pointer[CacheEntry]:
        """How many new links have been counted under a key."""
        entry: cython.pointer[CacheEntry] = shares.slot(key)
        if entry.key != key:
            entry.key, entry.value = key, 0
        entry.time = entry.value + self.window  # so that the many with no link give way to the few with plenty
        return entry

    def find_folded(self, key: cython.pointer[Key], end: uint32_t, excess: uint64_t) -> cython.pointer[Slot]:
        fold(key, end)
        found: cython.pointer[Slot] = self.links.find(key)
        if found or excess < FOLDED_PORTS:
            return found
        fold(key, FOLDED_PORT)
        return self.links.find(key)

    def pass_on(self, link: cython.pointer[LinkEntry]) -> cython.int:
        key: cython.pointer[Key] = cython.address(link.slot.key)
        times = link.first // SECOND, link.last // SECOND
        asked = link.asked[0], link.asked[1], link.asked[2]
        self.counted.append(
            Counted(
                key.segment,
                None if key.ports & FOLDED_CLIENT else (key.a_hi, key.a_lo),
                None if key.ports & FOLDED_SERVER else (key.b_hi, key.b_lo),
                link.client_mac,
                link.server_mac,
                key.proto,
                None if key.ports & FOLDED_PORT else key.ports & 0xFFFF,
                bool(link.talked),
                (*times, link.connections, link.to_server, link.to_client, *asked),
            )
        )
        link.last = link.to_server = link.to_client = link.connections = 0
        link.asked[0] = link.asked[1] = link.asked[2] = 0
        link.passed_on = True
        return 0
