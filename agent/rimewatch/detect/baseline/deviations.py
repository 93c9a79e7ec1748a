"""Decides whether what a steady device did is news."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from rimewatch.detect.baseline import habits
from rimewatch.detect.baseline.baseline import Device
from rimewatch.detect.baseline.contacts import Contact
from rimewatch.detect.baseline.habits import COMMONS, INDUSTRIAL, UDP, is_outside, service_of, title_of
from rimewatch.meter.layout import SECOND
from rimewatch.text import size

Kind = Literal["new_device", "uses", "offers", "volume", "fan_out"]

LEAST_BYTES = 15_000  # a minute's traffic below this is never news
TIMES_USUAL, TIMES_PEAK = 20, 3
LEAST_PEERS = 20
PUBLIC_CLIENTS = 8  # a service with this many clients is there for anyone, unless it controls a plant
PERSISTENT = 100 * SECOND  # a doubtful peer is news once it was contacted three times over this long
MANY_DOUBTS = 6  # or once one service has this many of them within DOUBT_SPAN
DOUBT_SPAN = 600 * SECOND
MAX_DOUBTS = 256  # services


class Change(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One broken habit. Two with the same device, kind and service are the same anomaly."""

    device: str
    kind: Kind
    service: str = ""
    peers: list[str] = []
    amount: int = 0
    text: str
    stamp: int = 0  # when it was last reported


@dataclass(slots=True)
class Peer:
    """The other end of a contact."""

    address: str
    name: str  # as habits list it: a device's id, a local address or an outside network
    domain: str | None = None
    former: str | None = None  # the device that had its address before

    def among(self, peers: list[str]) -> bool:
        return self.name in peers or self.address in peers or self.domain in peers or self.former in peers

    def __str__(self) -> str:
        return f"{self.address} ({self.domain})" if self.domain else self.address


class Deviations:
    def __init__(self) -> None:
        self._doubts: dict[tuple[str, str], dict[str, tuple[int, int]]] = {}  # peer: (first time, contacts)

    def uses(self, device: Device, contact: Contact, server: Peer) -> Change | None:
        service = service_of(contact.proto, contact.dst_port)
        peers = device.uses.get(service, [])
        if server.among(peers) or len(peers) >= habits.MAX_PEERS or _is_side_channel(device, contact, server):
            return None
        outside = is_outside(server.name)
        goes_out = any(any(map(is_outside, others)) for others in device.uses.values())
        if service in COMMONS and (goes_out or not outside):
            return None
        if outside and habits.roams(peers):
            return None
        # A provider may have moved the service, the maker may have opened another, and cloud devices send stray
        # datagrams to find a way through NAT. Of these, only keeping at it is news.
        doubtful = any(map(is_outside, peers)) or bool(server.domain and _services_with(device, server))
        doubtful = doubtful or (goes_out and contact.proto == UDP)
        if outside and doubtful and not self._persists(device, service, server, contact.time):
            return None
        title = title_of(contact.proto, contact.dst_port)
        if outside and not goes_out:
            text = f"{device.label} made its first connection outside the site: to {server} on {title}"
        elif peers:
            text = f"{device.label} turned to a new server, {server}, on {title}"
        else:
            text = f"{device.label} began to use {title}, which it never had, at {server}"
        return Change(device=device.id, kind="uses", service=service, peers=[server.domain or server.name], text=text)

    def offers(self, device: Device, contact: Contact, client: Peer) -> Change | None:
        service = service_of(contact.proto, contact.dst_port)
        clients = device.offers.get(service, [])
        if client.among(clients) or service in COMMONS or _is_side_channel(device, contact, client):
            return None
        if contact.proto == UDP and not clients and _is_negotiable(contact):  # more likely an answer than a service
            return None
        public = len(clients) >= PUBLIC_CLIENTS and contact.dst_port not in INDUSTRIAL
        if is_outside(client.name):
            public = sum(map(is_outside, clients)) >= 2
        if public or len(clients) >= habits.MAX_PEERS:
            return None
        title = title_of(contact.proto, contact.dst_port)
        if clients:
            text = f"{device.label} has a new client, {client}, on {title}; it had {len(clients)} before"
        else:
            text = f"{device.label} served {client} on {title}, which nobody had used"
        return Change(device=device.id, kind="offers", service=service, peers=[client.name], text=text)

    def minute(self, device: Device, total: Contact) -> Change | None:
        if total.sent > max(LEAST_BYTES, TIMES_USUAL * device.usual_bytes, TIMES_PEAK * device.peak_bytes):
            text = (
                f"{device.label} sent {size(total.sent)} in a minute, mostly to {total.dst}; "
                f"it usually sends {size(device.usual_bytes)}, and never sent more than {size(device.peak_bytes)}"
            )
            return Change(device=device.id, kind="volume", amount=total.sent, text=text)
        if total.peers > max(LEAST_PEERS, TIMES_PEAK * device.peak_peers):
            text = f"{device.label} turned to {total.peers} hosts in a minute; its most before was {device.peak_peers}"
            return Change(device=device.id, kind="fan_out", amount=total.peers, text=text)
        return None

    def _persists(self, device: Device, service: str, server: Peer, now: int) -> bool:
        doubts = self._doubts.pop((device.id, service), {})
        if len(self._doubts) >= MAX_DOUBTS:
            del self._doubts[next(iter(self._doubts))]
        self._doubts[device.id, service] = doubts
        name = server.domain or server.name
        first, contacts = doubts.pop(name, (now, 0))
        if len(doubts) >= MANY_DOUBTS:
            del doubts[next(iter(doubts))]
        doubts[name] = first, contacts + 1
        many = sum(now - since <= DOUBT_SPAN for since, _ in doubts.values()) >= MANY_DOUBTS
        return many or (contacts >= 2 and now - first >= PERSISTENT)


def _services_with(device: Device, peer: Peer) -> set[str]:
    return {service for table in (device.uses, device.offers) for service, peers in table.items() if peer.among(peers)}


def _is_negotiable(contact: Contact) -> bool:
    return contact.dst_port >= 1024 and contact.dst_port not in habits.TITLES


def _is_side_channel(device: Device, contact: Contact, peer: Peer) -> bool:
    """A passing port, a late answer or a ping, between two hosts that already know each other."""
    shared = _services_with(device, peer)
    if not shared:
        return False
    service = service_of(contact.proto, contact.dst_port)
    if service in shared or service in COMMONS or service.endswith("/high"):
        return True
    if contact.proto == UDP:
        return _is_negotiable(contact) or service_of(UDP, contact.src_port) in shared - {"udp/high"}
    high = sum(other.startswith("tcp/") and (len(other) > len("tcp/999")) for other in shared)
    return _is_negotiable(contact) and (high >= 3 or bool(shared & habits.NEGOTIATING))
