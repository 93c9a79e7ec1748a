"""Names the two ends of what the meter has counted, and folds what is not worth a row of its own.

Each host answers for its own links, so a scan, a flood or a peer-to-peer node folds no other host's.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from operator import itemgetter

from rimewatch.meter.flow.traffic import Counted
from rimewatch.meter.layout import address
from rimewatch.site.device import Device
from rimewatch.site.directory import Directory
from rimewatch.site.link_counts import ANY, MANY, OUTSIDE, Counts, End, LinkHour
from rimewatch.times import HOUR

PROTOCOLS = {1: "icmp", 2: "igmp", 6: "tcp", 17: "udp", 47: "gre", 50: "esp", 58: "icmp", 132: "sctp"}
WITH_PORTS = (6, 17, 132)
GROUP_BIT = 1 << 40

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


@dataclass(slots=True)
class Side:
    end: End
    address: str
    device: Device | None = None
    is_known: bool = field(init=False)  # not a sender that may be forged
    host: str = field(init=False)

    def __post_init__(self) -> None:
        self.is_known = self.device is not None and (self.device.confirmed or self.device.known is not None)
        self.host = self.device.id if self.device else self.address

    @property
    def folded(self) -> "Side":
        return Side(OUTSIDE if self.end.kind == "outside" else MANY, ANY)

    @property
    def usual(self) -> "Side":
        """Under the device's own address, since it may send from any number of forged ones."""
        if self.device is None or self.address in self.device.addresses:
            return self
        return Side(self.end, self.device.address or ANY, self.device)


@dataclass(slots=True)
class Row:
    client: Side
    server: Side
    service: str
    counts: Counts
    talked: bool

    @property
    def key(self) -> int:
        return hash((self.client.address, self.server.address, self.service))

    @property
    def is_clients(self) -> bool:
        """Whether the client answers for it. A stranger's link with a device is that device's."""
        return self.client.is_known or not (self.server.is_known or self.client.address == ANY)

    @property
    def owner(self) -> Side:
        return self.client if self.is_clients else self.server

    @property
    def peer(self) -> Side:
        return self.server if self.is_clients else self.client

    def quotas(self) -> list[tuple[object, int]]:
        """The counts that it adds to, each with its limit."""
        is_clients = self.is_clients
        owner, peer = (self.client, self.server) if is_clients else (self.server, self.client)
        is_probe = not self.talked and (not self.counts.bytes or not peer.is_known) and peer.end.kind != "group"
        pair, own = (self.client.host, self.server.host, is_probe), (owner.host, is_clients, is_probe)
        if is_probe:
            return [(pair, PROBES), (own, PROBES)]
        return [(pair, SERVICES)] if peer.is_known else [(pair, SERVICES), (own, STRANGERS)]

    @property
    def stands_out(self) -> bool:
        is_named = self.peer.end.kind == "outside" and self.peer.end.key != self.peer.address
        return self.talked and bool(is_named or self.counts.bytes >= BULKY or self.counts.writes + self.counts.commands)


class Links:
    def __init__(self, devices: Directory) -> None:
        self._devices = devices
        self.keeps_browsing = False
        self.folded = 0
        self._hour = -1
        self._kept: set[int] = set()  # the links that have a row in this hour ...
        self._regular: set[int] = set()  # ... and those that had one in the hour before
        self._used: Counter[object] = Counter()  # of each quota in this hour
        self._crowded: set[object] = set()  # the quotas that are exceeded in this hour ...
        self._were_crowded: set[object] = set()  # ... and were in the one before

    def rows(self, counted: list[Counted]) -> list[LinkHour]:
        by_hour: dict[int, list[Row]] = {}
        side = cache(self._side)
        for each in counted:
            row = self._row(each, side)
            by_hour.setdefault(row.counts.first // HOUR, []).append(row)
        merged: dict[object, LinkHour] = {}
        for hour, rows in sorted(by_hour.items()):
            self._fold(hour, rows)
            for row in rows:
                key = row.client.end, row.server.end, row.service, row.client.address, row.server.address
                if known := merged.get((hour, key)):
                    known.counts.add(row.counts)
                else:
                    merged[hour, key] = LinkHour(*key, row.counts)
        return list(merged.values())

    def _row(self, each: Counted, side: Callable[..., Side]) -> Row:
        client, server = (
            side(each.segment, each.client, each.client_mac),
            side(each.segment, each.server, each.server_mac),
        )
        client, server = self._beside(client, server), self._beside(server, client)
        service = PROTOCOLS.get(each.proto) or f"ip/{each.proto}"
        if each.proto in WITH_PORTS:
            service += f"/{ANY if each.port is None else each.port}"
        row = Row(client, server, service, Counts(*each.counts), each.talked)
        if not self.keeps_browsing:
            for own, other in (client, server), (server, client):
                if other.end.kind == "outside" and own.device and is_personal(own.device):
                    row.client, row.server = (own, other.folded) if own is client else (other.folded, own)
                    row.service = ANY
        return row

    def _side(self, segment: int, halves: tuple[int, int] | None, mac: int) -> Side:
        if not halves:
            return Side(MANY, ANY)
        ip = address(*halves)
        first = ip.partition("." if "." in ip else ":")[0]
        is_group = int(first) >= 224 if "." in ip else len(first) == 4 and first.startswith("ff")
        if is_group or (mac & GROUP_BIT and not self._devices.at(segment, ip)):
            return Side(End("group", ip), ip)
        device = self._devices.find(segment, ip, mac)
        if device and (device.mac == mac or ip in device.addresses):
            return Side(End("device", device.id), ip, device)
        if self._devices.is_outside(ip):
            return Side(End("outside", self._devices.hostnames.domain(ip) or ip), ip)
        return Side(End("address", ip), ip)

    def _beside(self, side: Side, peer: Side) -> Side:
        """On a site with public addresses, those near a device's own are inside."""
        if side.end.kind == "outside" and peer.device and not self._devices.is_outside(side.address, peer.address):
            return Side(End("address", side.address), side.address)
        return side

    def _fold(self, hour: int, rows: list[Row]) -> None:
        """A link keeps its row for the hour. A host over a quota folds all its new links, not just the last."""
        if hour != self._hour and hour != self._hour - 1:  # a flow may still bring the end of the hour before
            self._hour, self._regular, self._were_crowded = hour, self._kept, self._crowded
            self._kept, self._used, self._crowded = set(), Counter(), set()
        new: dict[int, list[Row]] = {}
        for row in rows:
            if (key := row.key) in self._regular and (row.talked or row.counts.bytes):
                self._kept.add(key)
            elif key not in self._kept:
                new.setdefault(key, []).append(row)
        asked = []
        for key, same in new.items():
            row = max(same, key=lambda row: (row.talked, row.counts.bytes)) if len(same) > 1 else same[0]
            asked.append((row.counts.bytes, key, same, row, quotas := row.quotas()))
            for quota, limit in quotas:
                if (used := self._used.get(quota, 0)) or len(self._used) < 3 * MOST_LINKS:
                    self._used[quota] = used + 1
                    if used >= limit:
                        self._crowded.add(quota)
        for _, key, same, row, quotas in sorted(asked, key=itemgetter(0), reverse=True):
            if folds := self._folds(row, quotas):
                self.folded += 1
                for each in same:
                    _fold_row(each, *folds)
            else:
                self._kept.add(key)

    def _folds(self, row: Row, quotas: list[tuple[object, int]]) -> tuple[bool, bool, bool] | None:
        """Whether to fold its owner, its peer and its port; or None if it gets a row."""
        if row.service == ANY:
            return None
        pair, *others = [quota in self._crowded or quota in self._were_crowded for quota, _ in quotas]
        if not row.owner.is_known and not self._allows(None, UNOWNED):
            return True, True, True
        if len(self._kept) >= MOST_LINKS:
            return False, True, True
        if not (pair or any(others)) or (row.stands_out and self._allows((row.owner.host, "notable"), NOTABLE)):
            return None
        if pair and self._allows((row.owner.host, "peers"), FOLDED_ROWS, row.peer.host):
            return False, False, True
        return False, True, not self._allows((row.owner.host, "ports"), FOLDED_ROWS, row.service)

    def _allows(self, quota: object, limit: int, value: str | None = None) -> bool:
        """Count one more if there is room. A `value` counts once, however often it comes."""
        if value is not None and (quota, value) in self._used:
            return True
        if self._used[quota] >= limit:
            return False
        self._used[quota] += 1
        if value is not None:
            self._used[quota, value] = 1
        return True


def _fold_row(row: Row, owner: bool, peer: bool, port: bool) -> None:
    client, server = (owner, peer) if row.is_clients else (peer, owner)
    row.client = row.client.folded if client else row.client.usual
    row.server = row.server.folded if server else row.server.usual
    if port and "/" in row.service:
        row.service = f"{row.service.partition('/')[0]}/{ANY}"
