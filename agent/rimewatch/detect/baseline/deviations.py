"""Decides whether what a device did departs from its habits, and how gravely."""

from dataclasses import dataclass

from rimewatch.detect.baseline import habits
from rimewatch.detect.baseline.baseline import Profile
from rimewatch.detect.baseline.beacons import Calls
from rimewatch.detect.baseline.changes import Change
from rimewatch.detect.baseline.contacts import Contact, ContactMeter
from rimewatch.detect.baseline.habits import COMMONS, TCP, UDP, is_outside, service_of, title_of
from rimewatch.detect.baseline.peers import Peer, Peers, services_with
from rimewatch.incidents.finding import Severity
from rimewatch.meter.layout import SECOND
from rimewatch.ports import INDUSTRIAL
from rimewatch.text import size

LEAST_BYTES = 15_000  # a minute's traffic below this is never news
TIMES_USUAL, TIMES_PEAK = 20, 3
LEAST_PEERS = 20
PUBLIC_CLIENTS = 8  # a service with this many clients is there for anyone, unless it controls a plant
PUBLIC_NETWORKS = 2  # and one reached from this many outside networks is there for the internet
# A doubtful peer is news after this many occasions over this long, and sooner if it is dialled by address over TCP.
PERSISTENT, PERSISTENT_BY_ADDRESS = (6, 280 * SECOND), (4, 170 * SECOND)
SHORTEST_GAP, LONGEST_GAP = 15 * SECOND, 900 * SECOND  # between two occasions; slower rhythms are left to `Calls`
MANY_DOUBTS = 6  # or once one service has this many nameless ones within DOUBT_SPAN
DOUBT_SPAN = 600 * SECOND
MAX_DOUBTS = 256  # services
UPLOAD_MINUTES, UPLOAD_GAP = 15, 180 * SECOND  # longer than a clip, or a look at a camera


@dataclass(slots=True)
class Run:
    """The occasions on which a device has lately done something doubtful."""

    began: int
    last: int
    count: int = 1


def severity_of(service: str, peer: Peer) -> Severity:
    return (3, 2, 1)[peer.outside + habits.is_sensitive(service)]


class Deviations:
    """A device that never goes outside does the same all its life, so anything new is news.

    One that talks to a cloud is updated, looked at and sent to other servers. Of those things, only keeping at it is.
    """

    def __init__(self, meter: ContactMeter, calls: Calls, peers: Peers) -> None:
        self._meter, self._calls, self._peers = meter, calls, peers
        self._doubts: dict[tuple[str, str], dict[str, Run]] = {}  # by device and service, and then by peer
        self._uploads: dict[str, Run] = {}

    def uses(self, device: Profile, contact: Contact, server: Peer) -> Change | None:
        label = self._peers.label(device, contact.src)
        service = service_of(contact.proto, contact.dst_port)
        peers = device.uses.get(service, [])
        if server.among(peers) or len(peers) >= habits.MAX_PEERS:
            return None
        if _is_side_channel(device, contact, server) or self._is_another_visitor(service, peers, server):
            return None
        outside, goes_out = server.outside, habits.goes_outside(device)
        if service in COMMONS and (goes_out or not outside):
            return None
        if outside and habits.roams(peers):
            return None
        if goes_out and _is_doubtful(device, contact, server) and not self._persists(device, contact, server):
            return None
        title = title_of(contact.proto, contact.dst_port)
        if outside and not goes_out and not device.accepted:
            text = f"{label} made its first connection outside the site: to {server} on {title}"
        elif peers or f"uses {service}" in device.accepted:
            text = f"{label} turned to a new server, {server}, on {title}"
        else:
            text = f"{label} began to use {title}, which it never had, at {server}"
        severity = severity_of(service, server)
        return Change(device=device.id, kind="uses", service=service, peer=server.exact, severity=severity, text=text)

    def offers(self, device: Profile, contact: Contact, client: Peer) -> Change | None:
        label = self._peers.label(device, contact.dst)
        service = service_of(contact.proto, contact.dst_port)
        clients = device.offers.get(service, [])
        if client.among(clients) or service in COMMONS or _is_side_channel(device, contact, client):
            return None
        if contact.proto == UDP and _is_negotiable(contact) and (not clients or habits.goes_outside(device)):
            return None  # more likely an answer, or a way through NAT, than a service
        if device.verdict != "steady" and not _is_telling(device, contact, client):
            return None
        if client.outside:
            least = habits.ROAMING_NETWORKS if habits.is_sensitive(service) else PUBLIC_NETWORKS
            public = sum(map(is_outside, clients)) >= least
        else:
            public = len(clients) >= PUBLIC_CLIENTS or self._is_another_visitor(service, clients, client)
        if (public and contact.dst_port not in INDUSTRIAL) or (len(clients) >= habits.MAX_PEERS and not client.outside):
            return None
        title = title_of(contact.proto, contact.dst_port)
        if before := len(clients) + len(device.accepted.get(f"offers {service}", ())):
            text = f"{label} has a new client, {client.address}, on {title}; it had {before} before"
        else:
            text = f"{label} served {client.address} on {title}, which nobody had used"
        peer, severity = client.address if client.outside else client.name, severity_of(service, client)
        return Change(device=device.id, kind="offers", service=service, peer=peer, severity=severity, text=text)

    def volume(self, device: Profile, total: Contact, receiver: Peer) -> Change | None:
        if total.sent <= max(LEAST_BYTES, TIMES_USUAL * device.usual_bytes, TIMES_PEAK * device.peak_bytes):
            return None
        outside = receiver.outside
        is_stranger = outside and total.proto == TCP and not (receiver.domain or services_with(device, receiver))
        is_telling = is_stranger and not habits.dials_addresses(device)
        if habits.goes_outside(device) and not is_telling and not self._keeps_uploading(device, total.time):
            return None
        text = (
            f"{self._peers.label(device, total.src)} sent {size(total.sent)} in a minute, mostly to {total.dst}; "
            f"it usually sends {size(device.usual_bytes)}, and never sent more than {size(device.peak_bytes)}"
        )
        return Change(device=device.id, kind="volume", amount=total.sent, severity=2 if outside else 3, text=text)

    def fan_out(self, device: Profile, total: Contact, outside: bool) -> Change | None:
        if total.peers <= max(LEAST_PEERS, TIMES_PEAK * device.peak_peers):
            return None
        label = self._peers.label(device, total.src)
        text = f"{label} turned to {total.peers} hosts in a minute; its most before was {device.peak_peers}"
        return Change(device=device.id, kind="fan_out", amount=total.peers, severity=2 if outside else 3, text=text)

    def _persists(self, device: Profile, contact: Contact, server: Peer) -> bool:
        key, now = (device.id, service_of(contact.proto, contact.dst_port)), contact.time
        doubts = self._doubts[key] = self._doubts.pop(key, {})
        if len(self._doubts) > MAX_DOUBTS:
            del self._doubts[next(iter(self._doubts))]
        run = doubts.pop(name := server.domain or server.name, None)
        if run is None or now - run.last > LONGEST_GAP:
            run = Run(now, now)
        elif contact.flows and now - run.last >= SHORTEST_GAP:
            run.last, run.count = now, run.count + 1
        doubts[name] = run
        if len(doubts) > 2 * MANY_DOUBTS:
            del doubts[next(iter(doubts))]
        is_dialled = contact.proto == TCP and server.outside and not server.domain
        lately = sum(habits.is_network(peer) and now - each.began <= DOUBT_SPAN for peer, each in doubts.items())
        if is_dialled and lately >= MANY_DOUBTS:
            return True
        occasions, lasting = PERSISTENT_BY_ADDRESS if is_dialled else PERSISTENT
        if run.count < occasions or run.last - run.began < lasting:
            if contact.flows:
                self._meter.follow(contact)
            return False
        period_s = (run.last - run.began) / (run.count - 1) / SECOND
        return not (server.outside and self._calls.has_moved(device, contact, run.began, period_s))

    def _is_another_visitor(self, service: str, peers: list[str], peer: Peer) -> bool:
        """Phones change their MACs, so a service that one has used is open to all of them."""
        is_open = not habits.is_sensitive(service) and any(map(self._peers.is_visitor, peers))
        return is_open and habits.is_visitor(peer.device)

    def _keeps_uploading(self, device: Profile, now: int) -> bool:
        run = self._uploads.get(device.id)
        if run is None or now - run.last > UPLOAD_GAP:
            run = self._uploads[device.id] = Run(now, now, 0)
        run.last, run.count = now, run.count + 1
        return run.count >= UPLOAD_MINUTES


def _is_doubtful(device: Profile, contact: Contact, server: Peer) -> bool:
    """Whether a device that talks to a cloud may do this now and then."""
    service = service_of(contact.proto, contact.dst_port)
    if not server.outside:  # it looks for players and lamps, on whatever port they announce
        return _is_negotiable(contact) and not habits.is_sensitive(service) and service not in habits.PRIVATE
    if any(map(is_outside, device.uses.get(service, ()))):
        return True
    if habits.is_sensitive(service):
        return False
    is_usual = contact.proto == UDP or contact.dst_port in habits.WEB_PORTS
    return bool(is_usual or server.domain or services_with(device, server) or habits.dials_addresses(device))


def _is_telling(device: Profile, contact: Contact, client: Peer) -> bool:
    """Of a device without steady habits, only two things are: a service that is new to a PC, and an outside client."""
    service = service_of(contact.proto, contact.dst_port)
    if contact.proto != TCP and (contact.proto != UDP or _is_negotiable(contact)):
        return False
    if client.outside:
        return service != "tcp/high"
    is_new = service not in device.offers and service not in habits.CHATTER and service != "tcp/high"
    return device.verdict == "varied" and not device.overflowed and is_new


def _is_negotiable(contact: Contact) -> bool:
    return contact.dst_port >= 1024 and contact.dst_port not in habits.TITLES


def _is_side_channel(device: Profile, contact: Contact, peer: Peer) -> bool:
    """A passing port, a late answer or a ping, between two hosts that already know each other."""
    shared = services_with(device, peer)
    if not shared:
        return False
    service = service_of(contact.proto, contact.dst_port)
    if service in shared or service in COMMONS or service.endswith("/high"):
        return True
    if contact.proto == UDP:
        return _is_negotiable(contact) or service_of(UDP, contact.src_port) in shared - {"udp/high"}
    high = sum(other.startswith("tcp/") and (len(other) > len("tcp/999")) for other in shared)
    return _is_negotiable(contact) and (high >= 3 or bool(shared & habits.NEGOTIATING))
