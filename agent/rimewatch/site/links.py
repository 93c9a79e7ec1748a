# cython: language_level=3, auto_pickle=False
# mypy: disable-error-code="has-type, attr-defined, index, assignment"
"""Names the two ends of what the meter has counted, and folds what is not worth a row of its own.

Each host answers for its own links, so a scan, a flood or a peer-to-peer node folds no other host's.
"""

from operator import attrgetter

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.core.address_text import address
from cython.cimports.rimewatch.site.device import Device
from cython.cimports.rimewatch.site.tally import Tally

from rimewatch.meter.flow.traffic import Counted
from rimewatch.site.directory import Directory
from rimewatch.site.link_counts import ANY, MANY, OUTSIDE, Counts, End, LinkHour
from rimewatch.times import HOUR

PROTOCOLS = {1: "icmp", 2: "igmp", 6: "tcp", 17: "udp", 47: "gre", 50: "esp", 58: "icmp", 132: "sctp"}
WITH_PORTS = (6, 17, 132)

# What one host may have in an hour.
PROBES = 24  # links that were never answered
SERVICES = 32  # with one other host
STRANGERS = 100  # links with hosts that are no devices of the site. Past this, only those that stand out are kept ...
NOTABLE = 250  # ... up to this many in all
BULKY = 1_000_000  # bytes that make a link stand out, as a domain or a write does
FOLDED_ROWS = 4  # that keep their peer, and as many that keep their port
UNOWNED = 2000  # links of all the hosts that are no devices, together
MOST_LINKS = 30_000


def is_personal(device: Device) -> bool:
    """A PC or a phone, unless it carries others' traffic."""
    return device.is_pc and not device.shared


@cython.final
@cython.no_gc
@cython.cclass
class Side:
    end: object
    address: str
    host: str
    device: Device
    is_known: cython.bint  # not a sender that may be forged
    is_outside: cython.bint
    is_group: cython.bint
    is_personal: cython.bint


@cython.cfunc
def new_side(kind: str, key: str, ip: str, device: Device | None) -> Side:
    side: Side = Side.__new__(Side)
    side.end, side.address, side.host, side.device = tuple.__new__(End, (kind, key)), ip, ip, device
    side.is_outside, side.is_group = kind == "outside", kind == "group"
    if device is not None:
        side.host, side.is_known = device.id, device.confirmed or device.known is not None
        side.is_personal = is_personal(device)
    return side


ALL_OUTSIDE = cython.declare(Side, new_side(OUTSIDE.kind, ANY, ANY, None))
ALL_OTHERS = cython.declare(Side, new_side(MANY.kind, ANY, ANY, None))


@cython.cfunc
def cut_down(side: Side, folds: cython.bint) -> Side:
    """Folded away, or else under the device's own address, since it may send from any number of forged ones."""
    if folds:
        return ALL_OUTSIDE if side.is_outside else ALL_OTHERS
    if side.device is None or side.address in side.device.addresses:
        return side
    return new_side("device", side.host, side.device.address or ANY, side.device)


@cython.final
@cython.no_gc
@cython.cclass
class Row:
    client: Side
    server: Side
    service: str
    counts: object
    bytes = cython.declare(int64_t, visibility="readonly")
    talked: cython.bint
    key: cython.Py_hash_t
    same: list  # the others with its key, if it stands for them
    # The quotas that it counts towards, as hashes. If its peer is a device that answers, its owner's is 0.
    pair: cython.Py_hash_t
    own: cython.Py_hash_t
    is_probe: cython.bint

    @cython.cfunc
    def is_clients(self) -> cython.bint:
        """Whether the client answers for it. A stranger's link with a device is that device's."""
        return self.client.is_known or not (self.server.is_known or self.client.address == ANY)

    @cython.cfunc
    def owner(self) -> Side:
        return self.client if self.is_clients() else self.server

    @cython.cfunc
    def peer(self) -> Side:
        return self.server if self.is_clients() else self.client

    @cython.cfunc
    def stands_out(self) -> cython.bint:
        is_named = self.peer().is_outside and self.peer().end.key != self.peer().address
        return self.talked and bool(is_named or self.bytes >= BULKY or self.counts.writes + self.counts.commands)

    @cython.cfunc
    def fold(self, owner: cython.bint, peer: cython.bint, port: cython.bint) -> cython.int:
        client, server = (owner, peer) if self.is_clients() else (peer, owner)
        self.client, self.server = cut_down(self.client, client), cut_down(self.server, server)
        if port and "/" in self.service:
            self.service = f"{self.service.partition('/')[0]}/{ANY}"
        return 0


@cython.final
@cython.cclass
class Links:
    keeps_browsing = cython.declare(cython.bint, visibility="public")
    folded = cython.declare(int64_t, visibility="readonly")
    _devices: object
    _sides: dict  # within one call of `rows`
    _hour: int64_t
    _kept: Tally  # the links that have a row in this hour ...
    _regular: Tally  # ... and those that had one in the hour before
    _used: Tally  # of each quota in this hour ...
    _used_before: Tally  # ... and in the one before

    def __init__(self, devices: Directory) -> None:
        self._devices, self._hour, self._sides = devices, -1, {}
        self._kept, self._regular, self._used, self._used_before = Tally(), Tally(), Tally(), Tally()

    def rows(self, counted: list[Counted]) -> list[LinkHour]:
        """It empties `counted` as it goes, to spare memory."""
        by_hour: dict = {}
        counted.reverse()
        while counted:
            row: Row = self._row(counted.pop())
            by_hour.setdefault(row.counts.first // HOUR, []).append(row)
        self._sides.clear()
        links: list = []
        for hour, rows in sorted(by_hour.items()):
            self._fold(hour, rows)
            merged: dict = {}
            rows.reverse()
            while rows:
                row = rows.pop()
                key = row.client.end, row.server.end, row.service, row.client.address, row.server.address
                if (known := merged.setdefault(hash(key), row.counts)) is row.counts:
                    links.append(tuple.__new__(LinkHour, (*key, known)))
                else:
                    known.add(row.counts)
        return links

    @cython.cfunc
    def _row(self, each: object) -> Row:
        row: Row = Row.__new__(Row)
        client = self._side(each.segment, each.client, each.client_mac)
        server = self._side(each.segment, each.server, each.server_mac)
        row.client, row.server = self._beside(client, server), self._beside(server, client)
        row.counts, row.talked = Counts(*each.counts), each.talked
        row.bytes = row.counts.to_server + row.counts.to_client
        row.service = PROTOCOLS.get(each.proto) or f"ip/{each.proto}"
        if not self.keeps_browsing and row.server.is_outside and row.client.is_personal:
            row.server, row.service = ALL_OUTSIDE, ANY
        elif not self.keeps_browsing and row.client.is_outside and row.server.is_personal:
            row.client, row.service = ALL_OUTSIDE, ANY
        elif each.proto in WITH_PORTS:
            row.service = f"{row.service}/{ANY if each.port is None else each.port}"
        row.key = hash((row.client.address, row.server.address, row.service))
        return row

    @cython.cfunc
    def _side(self, segment: object, halves: object, mac: object) -> Side:
        if not halves:
            return ALL_OTHERS
        if (side := self._sides.get(key := (segment, halves, mac))) is None:
            side = self._sides[key] = self._name(segment, halves[0], halves[1], mac)
        return side

    @cython.cfunc
    def _name(self, segment: object, hi: uint64_t, lo: uint64_t, mac: uint64_t) -> Side:
        ip = address(hi, lo)
        is_group = hi >> 56 == 0xFF or (not hi and lo >> 29 == 0x7FFFF)
        if is_group or (mac >> 40 & 1 and not self._devices.at(segment, ip)):
            return new_side("group", ip, ip, None)
        device: Device | None = self._devices.find(segment, ip, mac)
        if device is not None and (device.mac == mac or ip in device.addresses):
            return new_side("device", device.id, ip, device)
        if self._devices.is_outside(ip):
            return new_side("outside", self._devices.hostnames.domain(ip) or ip, ip, None)
        return new_side("address", ip, ip, None)

    @cython.cfunc
    def _beside(self, side: Side, peer: Side) -> Side:
        """On a site with public addresses, those near a device's own are inside."""
        if side.is_outside and peer.device is not None and not self._devices.is_outside(side.address, peer.address):
            return new_side("address", side.address, side.address, None)
        return side

    @cython.cfunc
    def _fold(self, hour: int64_t, rows: list) -> cython.int:
        """A link keeps its row for the hour. A host over a quota folds all its new links, not just the last."""
        if hour != self._hour and hour != self._hour - 1:  # a flow may still bring the end of the hour before
            self._hour, self._regular, self._used_before = hour, self._kept, self._used
            self._kept, self._used = Tally(), Tally()
        new: dict = {}  # for each key, the row that counts for most
        row: Row
        other: Row
        for row in rows:
            if self._regular.count(row.key) and (row.talked or row.bytes):
                self._kept.add(row.key)
            elif not self._kept.count(row.key) and (other := new.setdefault(row.key, row)) is not row:
                same, other.same = other.same or [], None
                if (row.talked, row.bytes) <= (other.talked, other.bytes):
                    row, other = other, row
                same.append(other)
                new[row.key], row.same = row, same
        for row in new.values():
            self._charge(row)
        for row in sorted(new.values(), key=attrgetter("bytes"), reverse=True):
            if folds := self._folds(row):
                self.folded += 1
                for other in (row, *(row.same or ())):
                    other.fold(folds[0], folds[1], folds[2])
            else:
                self._kept.add(row.key)
        return 0

    @cython.cfunc
    def _charge(self, row: Row) -> cython.int:
        peer = row.peer()
        row.is_probe = not row.talked and (not row.bytes or not peer.is_known) and not peer.is_group
        row.pair = self._count(hash((row.client.host, row.server.host, row.is_probe)))
        if row.is_probe or not peer.is_known:
            row.own = self._count(hash((row.owner().host, row.is_clients(), row.is_probe)))
        return 0

    @cython.cfunc
    def _count(self, quota: cython.Py_hash_t) -> cython.Py_hash_t:
        if self._used.size < 3 * MOST_LINKS or self._used.count(quota):
            self._used.add(quota)
        return quota

    @cython.cfunc
    def _is_crowded(self, quota: cython.Py_hash_t, limit: cython.int) -> cython.bint:
        return max(self._used.count(quota), self._used_before.count(quota)) > limit

    @cython.cfunc
    def _folds(self, row: Row) -> tuple | None:
        """Whether to fold its owner, its peer and its port; or None if it gets a row."""
        if row.service == ANY:
            return None
        pair, owner = self._is_crowded(row.pair, PROBES if row.is_probe else SERVICES), row.owner()
        own = row.own != 0 and self._is_crowded(row.own, PROBES if row.is_probe else STRANGERS)
        if not owner.is_known and not self._allows("unowned", UNOWNED, None):
            return True, True, True
        if self._kept.size >= MOST_LINKS:
            return False, True, True
        if not (pair or own) or (row.stands_out() and self._allows((owner.host, "notable"), NOTABLE, None)):
            return None
        if pair and self._allows((owner.host, "peers"), FOLDED_ROWS, row.peer().host):
            return False, False, True
        return False, True, not self._allows((owner.host, "ports"), FOLDED_ROWS, row.service)

    @cython.cfunc
    def _allows(self, quota: object, limit: cython.int, value: str | None) -> cython.bint:
        """Count one more if there is room. A `value` counts once, however often it comes."""
        if value is not None and self._used.count(hash((quota, value))):
            return True
        if self._used.count(hash(quota)) >= limit:
            return False
        self._used.add(hash(quota))
        if value is not None:
            self._used.add(hash((quota, value)))
        return True
