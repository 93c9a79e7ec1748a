"""Decides whether what a device did departs from its habits, and how gravely."""

from dataclasses import dataclass

from rimewatch.detect.baseline import habits
from rimewatch.detect.baseline.baseline import Profile
from rimewatch.detect.baseline.changes import Change
from rimewatch.detect.baseline.contacts import Contact
from rimewatch.detect.baseline.habits import COMMONS, INDUSTRIAL, TCP, UDP, is_outside, service_of, title_of
from rimewatch.domains import is_provider
from rimewatch.incidents.finding import Severity
from rimewatch.meter.layout import SECOND
from rimewatch.text import size

LEAST_BYTES = 15_000  # a minute's traffic below this is never news
TIMES_USUAL, TIMES_PEAK = 20, 3
LEAST_PEERS = 20
PUBLIC_CLIENTS = 8  # a service with this many clients is there for anyone, unless it controls a plant
PUBLIC_NETWORKS = 2  # and one reached from this many outside networks is there for the internet
PERSISTENT = 100 * SECOND  # a doubtful peer is news once it was contacted three times over this long
MANY_DOUBTS = 6  # or once one service has this many of them within DOUBT_SPAN
DOUBT_SPAN = 600 * SECOND
MAX_DOUBTS = 256  # services


@dataclass(slots=True)
class Peer:
    """The other end of a contact."""

    address: str
    name: str  # as habits list it: a device's id, a local address or an outside network
    outside: bool = False
    domain: str | None = None  # the owner of `hostname`
    hostname: str = ""

    def among(self, peers: list[str], wide_domains: bool = False) -> bool:
        if not self.outside:
            return self.name in peers or self.address in peers
        if self.domain in peers or habits.host_network(self.address) in peers or self.address in peers:
            return True
        if wide_domains and any(self.hostname.endswith(f".{peer}") for peer in peers):
            return True
        return self.name in peers and not self._is_other_tenant(peers)

    def _is_other_tenant(self, peers: list[str]) -> bool:
        """Tenants of a cloud share its networks, so those do not vouch for one whose neighbour is known by name."""
        cloud = (self.domain or "").partition(".")[2]
        return any(peer.partition(".")[2] == cloud for peer in filter(habits.is_domain, peers)) and is_provider(cloud)

    @property
    def exact(self) -> str:
        """What an alert shows, and accepting it stores."""
        return (self.domain or self.address) if self.outside else self.name

    def __str__(self) -> str:
        return f"{self.address} ({self.domain})" if self.domain else self.address


def severity_of(service: str, peer: Peer) -> Severity:
    return (3, 2, 1)[peer.outside + habits.is_sensitive(service)]


def is_accepted(device: Profile, side: str, service: str, peer: Peer) -> bool:
    peers = device.accepted.get(f"{side} {service}", ())
    return peer.exact in peers or peer.address in peers or peer.name in peers


class Deviations:
    def __init__(self) -> None:
        self._doubts: dict[tuple[str, str], dict[str, tuple[int, int]]] = {}  # peer: (first time, contacts)

    def uses(self, device: Profile, contact: Contact, server: Peer) -> Change | None:
        service = service_of(contact.proto, contact.dst_port)
        peers = device.uses.get(service, [])
        if server.among(peers, device.wide_domains) or len(peers) >= habits.MAX_PEERS:
            return None
        if _is_side_channel(device, contact, server) or _is_another_visitor(service, peers, server):
            return None
        outside, goes_out = server.outside, habits.goes_outside(device)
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
        if outside and not goes_out and not device.accepted:
            text = f"{device.label} made its first connection outside the site: to {server} on {title}"
        elif peers or f"uses {service}" in device.accepted:
            text = f"{device.label} turned to a new server, {server}, on {title}"
        else:
            text = f"{device.label} began to use {title}, which it never had, at {server}"
        severity = severity_of(service, server)
        return Change(device=device.id, kind="uses", service=service, peer=server.exact, severity=severity, text=text)

    def offers(self, device: Profile, contact: Contact, client: Peer) -> Change | None:
        service = service_of(contact.proto, contact.dst_port)
        clients = device.offers.get(service, [])
        if client.among(clients) or service in COMMONS or _is_side_channel(device, contact, client):
            return None
        if contact.proto == UDP and not clients and _is_negotiable(contact):  # more likely an answer than a service
            return None
        if device.verdict != "steady" and not _is_telling(device, contact, client):
            return None
        if client.outside:
            least = habits.ROAMING_NETWORKS if habits.is_sensitive(service) else PUBLIC_NETWORKS
            public = sum(map(is_outside, clients)) >= least
        else:
            public = len(clients) >= PUBLIC_CLIENTS or _is_another_visitor(service, clients, client)
        if (public and contact.dst_port not in INDUSTRIAL) or (len(clients) >= habits.MAX_PEERS and not client.outside):
            return None
        title = title_of(contact.proto, contact.dst_port)
        if before := len(clients) + len(device.accepted.get(f"offers {service}", ())):
            text = f"{device.label} has a new client, {client.address}, on {title}; it had {before} before"
        else:
            text = f"{device.label} served {client.address} on {title}, which nobody had used"
        peer, severity = client.address if client.outside else client.name, severity_of(service, client)
        return Change(device=device.id, kind="offers", service=service, peer=peer, severity=severity, text=text)

    def volume(self, device: Profile, total: Contact, outside: bool) -> Change | None:
        if total.sent <= max(LEAST_BYTES, TIMES_USUAL * device.usual_bytes, TIMES_PEAK * device.peak_bytes):
            return None
        text = (
            f"{device.label} sent {size(total.sent)} in a minute, mostly to {total.dst}; "
            f"it usually sends {size(device.usual_bytes)}, and never sent more than {size(device.peak_bytes)}"
        )
        return Change(device=device.id, kind="volume", amount=total.sent, severity=2 if outside else 3, text=text)

    def fan_out(self, device: Profile, total: Contact, outside: bool) -> Change | None:
        if total.peers <= max(LEAST_PEERS, TIMES_PEAK * device.peak_peers):
            return None
        text = f"{device.label} turned to {total.peers} hosts in a minute; its most before was {device.peak_peers}"
        return Change(device=device.id, kind="fan_out", amount=total.peers, severity=2 if outside else 3, text=text)

    def _persists(self, device: Profile, service: str, server: Peer, now: int) -> bool:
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


def _services_with(device: Profile, peer: Peer) -> set[str]:
    return {
        service
        for table in (device.uses, device.offers)
        for service, peers in table.items()
        if peer.among(peers, device.wide_domains)
    }


def _is_telling(device: Profile, contact: Contact, client: Peer) -> bool:
    """Of a device without steady habits, only two things are: a service that is new to a PC, and an outside client."""
    service = service_of(contact.proto, contact.dst_port)
    if contact.proto != TCP and (contact.proto != UDP or _is_negotiable(contact)):
        return False
    if client.outside:
        return service != "tcp/high"
    is_new = service not in device.offers and service not in habits.CHATTER and service != "tcp/high"
    return device.verdict == "varied" and not device.overflowed and is_new


def _is_another_visitor(service: str, peers: list[str], peer: Peer) -> bool:
    """Phones change their MACs, so a service that one has used is open to all of them."""
    is_random = habits.has_random_mac
    return is_random(peer.name) and any(map(is_random, peers)) and not habits.is_sensitive(service)


def _is_negotiable(contact: Contact) -> bool:
    return contact.dst_port >= 1024 and contact.dst_port not in habits.TITLES


def _is_side_channel(device: Profile, contact: Contact, peer: Peer) -> bool:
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
