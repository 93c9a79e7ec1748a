"""Decides whether what a device did departs from its habits, and how gravely."""

from rimewatch.detect.baseline import habits
from rimewatch.detect.baseline.baseline import Profile
from rimewatch.detect.baseline.changes import Change
from rimewatch.detect.baseline.contacts import Contact
from rimewatch.detect.baseline.habits import COMMONS, LANDMARKS, TCP, UDP, is_outside, service_of, title_of
from rimewatch.detect.baseline.peers import Peer, Peers, services_with
from rimewatch.incidents.finding import Severity
from rimewatch.meter.flow.beacons import Beat
from rimewatch.meter.layout import SECOND
from rimewatch.ports import INDUSTRIAL
from rimewatch.recent import Recent, note
from rimewatch.text import size

LEAST_BYTES = 15_000  # a minute's traffic below this is never news
TIMES_USUAL, TIMES_PEAK = 20, 3
LEAST_PEERS = 20
PUBLIC_CLIENTS = 8  # a service with this many clients is there for anyone, unless it controls a plant
PUBLIC_NETWORKS = 2  # and one reached from this many outside networks is there for the internet
# How many minutes a device that talks to a cloud must keep at each of these, with no longer pause than LONGEST_PAUSE.
UPLOADING, FANNING_OUT, DIALLING = 15, 5, 5  # longer than a look at a camera, or a search for the nearest relay
LONGEST_PAUSE_MINUTES = 3
MINUTE = 60 * SECOND
MANY_NETWORKS, DIALLING_SPAN = 6, 10 * MINUTE
FILES = "tcp/445"


class Deviations:
    """A device that never goes outside does the same all its life, so anything new is news.

    One that talks to a cloud is updated, looked at and sent to other servers. Of those things, only keeping at it is.
    """

    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._runs: Recent[tuple[str, str], tuple[int, int]] = Recent(2048)  # the latest minute, and how many so far
        self._dialled: Recent[tuple[str, str], dict[str, int]] = Recent(256)  # networks, by device and service

    def uses(self, device: Profile, contact: Contact | Beat, server: Peer) -> Change | None:
        """A beat stands for a contact that the device has kept at."""
        service = service_of(contact.proto, contact.dst_port)
        peers = device.uses.get(service, [])
        if server.among(peers) or len(peers) >= habits.MAX_PEERS:
            return None
        if _is_side_channel(device, contact, server) or self._is_another_visitor(service, peers, server):
            return None
        outside, goes_out = server.outside, habits.goes_outside(device)
        if (service in COMMONS and not outside) or (goes_out and (service in COMMONS or server.address in LANDMARKS)):
            return None
        if outside and habits.roams(peers):
            return None
        is_doubtful = isinstance(contact, Contact) and goes_out and _is_doubtful(device, contact, server)
        if is_doubtful and not self._dials_around(device, contact, server):
            return None
        label, title = self._peers.label(device, contact.src), title_of(contact.proto, contact.dst_port)
        if outside and not goes_out and not device.accepted:
            text = f"{label} made its first connection outside the site: to {server} on {title}"
        elif peers or f"uses {service}" in device.accepted:
            text = f"{label} turned to a new server, {server}, on {title}"
        else:
            text = f"{label} began to use {title}, which it never had, at {server}"
        severity = 2 if is_doubtful else _severity_of_use(device, service, server)
        return Change(device=device.id, kind="uses", service=service, peer=server.exact, severity=severity, text=text)

    def offers(self, device: Profile, contact: Contact, client: Peer) -> Change | None:
        service = service_of(contact.proto, contact.dst_port)
        clients = device.offers.get(service, [])
        if client.among(clients) or service in COMMONS or _is_side_channel(device, contact, client):
            return None
        if contact.proto == UDP and _is_negotiable(contact) and (not clients or habits.goes_outside(device)):
            return None  # more likely an answer, or a way through NAT, than a service
        if self._is_household_use(device, service, client):
            return None
        if not self._peers.is_steady(device) and not _is_telling(device, contact, client):
            return None
        if client.outside:
            least = habits.ROAMING_NETWORKS if habits.is_sensitive(service) else PUBLIC_NETWORKS
            public = sum(map(is_outside, clients)) >= least
        else:
            public = len(clients) >= PUBLIC_CLIENTS or self._is_another_visitor(service, clients, client)
        if (public and contact.dst_port not in INDUSTRIAL) or (len(clients) >= habits.MAX_PEERS and not client.outside):
            return None
        label, title = self._peers.label(device, contact.dst), title_of(contact.proto, contact.dst_port)
        if before := len(clients) + len(device.accepted.get(f"offers {service}", ())):
            text = f"{label} has a new client, {client}, on {title}; it had {before} before"
        else:
            text = f"{label} served {client} on {title}, which nobody had used"
        peer, severity = client.address if client.outside else client.name, _severity_of_offer(device, service, client)
        return Change(device=device.id, kind="offers", service=service, peer=peer, severity=severity, text=text)

    def volume(self, device: Profile, total: Contact, receiver: Peer) -> Change | None:
        if total.sent <= max(LEAST_BYTES, TIMES_USUAL * device.usual_bytes, TIMES_PEAK * device.peak_bytes):
            return None
        outside = receiver.outside
        is_stranger = outside and total.proto == TCP and not (receiver.domain or services_with(device, receiver))
        is_telling = is_stranger and not habits.dials_addresses(device)
        is_usual = habits.goes_outside(device) or not (outside or habits.is_in_plant(device))  # a file is fetched
        if is_usual and not is_telling and not self._keeps_at(device, "volume", total.time, UPLOADING):
            return None
        text = (
            f"{self._peers.label(device, total.src)} sent {size(total.sent)} in a minute, mostly to {total.dst}; "
            f"it usually sends {size(device.usual_bytes)}, and never sent more than {size(device.peak_bytes)}"
        )
        severity: Severity = 2 if is_telling or (outside and habits.stays_in_plant(device)) else 3
        return Change(device=device.id, kind="volume", amount=total.sent, severity=severity, text=text)

    def fan_out(self, device: Profile, total: Contact, outside: bool) -> Change | None:
        if total.peers <= max(LEAST_PEERS, TIMES_PEAK * device.peak_peers):
            return None
        goes_out = habits.goes_outside(device)
        if goes_out and not self._keeps_at(device, "fan_out", total.time, FANNING_OUT):
            return None
        label = self._peers.label(device, total.src)
        text = f"{label} turned to {total.peers} hosts in a minute; its most before was {device.peak_peers}"
        severity: Severity = 2 if outside and not goes_out else 3
        return Change(device=device.id, kind="fan_out", amount=total.peers, severity=severity, text=text)

    def _dials_around(self, device: Profile, contact: Contact | Beat, server: Peer) -> bool:
        """Whether it tries one new network after another by address, as a bot does that looks for its peers.

        One that picks this service's servers by address may search for the nearest, but not for long.
        """
        if contact.proto != TCP or not self._peers.is_dialled(server):
            return False
        service = service_of(contact.proto, contact.dst_port)
        dialled, peers = self._dialled.fetch((device.id, service), dict), device.uses.get(service, ())
        is_again, count = server.name in dialled, note(dialled, server.name, contact.time, DIALLING_SPAN)
        if peers and not any(map(habits.is_domain, peers)):
            return not is_again and self._keeps_at(device, service, contact.time, DIALLING)
        return count >= MANY_NETWORKS

    def looks_around(self, device: Profile, service: str, server: Peer) -> bool:
        """Routers, hubs and monitors try each device that joins, and a NAS syncs with each PC."""
        known, peers = self._peers.directory.by_id(device.id), device.uses.get(service, ())
        is_usual = len(peers) >= PUBLIC_CLIENTS or bool(peers and server.device and not server.profile)
        is_usual |= service in habits.CHATTER and self._peers.is_a_persons(server.name)
        return not habits.is_sensitive(service) and (is_usual or bool(known and known.has_role("router")))

    def _is_household_use(self, device: Profile, service: str, client: Peer) -> bool:
        """One of the site's PCs or phones prints, casts, opens a page, or uses what another of them has used."""
        is_open = service in habits.HOUSEHOLD or any(map(self._peers.is_a_persons, device.offers.get(service, ())))
        is_guarded = habits.is_sensitive(service) and service != FILES
        is_controller = any(map(habits.is_industrial, device.offers))
        return is_open and not (is_guarded or is_controller) and self._peers.is_a_persons(client.name)

    def _is_another_visitor(self, service: str, peers: list[str], peer: Peer) -> bool:
        """Phones change their MACs, so a service that one has used is open to all of them."""
        is_open = not habits.is_sensitive(service) and any(map(self._peers.is_visitor, peers))
        return is_open and habits.is_visitor(peer.device)

    def _keeps_at(self, device: Profile, what: str, time: int, minutes: int) -> bool:
        now = time // MINUTE
        last, count = self._runs.get((device.id, what), (now, 1))
        count = 1 if now - last > LONGEST_PAUSE_MINUTES else count + (now > last)
        return self._runs.put((device.id, what), (now, count))[1] >= minutes


def _severity_of_use(device: Profile, service: str, server: Peer) -> Severity:
    """Updates and new features bring servers that have names, and an owner may have a device save to a share."""
    if not server.outside:
        return 2 if habits.is_sensitive(service) and service != FILES else 3
    if habits.stays_in_plant(device):
        return 1 if habits.is_sensitive(service) else 2
    return 3 if (server.domain or service in COMMONS) and not habits.is_sensitive(service) else 2


def _severity_of_offer(device: Profile, service: str, client: Peer) -> Severity:
    """People log in to their own devices, and games and media servers open ports at the router by themselves."""
    if habits.is_industrial(service):
        return 1 if client.outside else 2
    is_for_owners = habits.is_sensitive(service) or service in habits.PRIVATE or habits.is_in_plant(device)
    return 2 if client.outside and is_for_owners else 3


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


def _is_negotiable(contact: Contact | Beat) -> bool:
    return contact.dst_port >= 1024 and contact.dst_port not in habits.TITLES


def _is_side_channel(device: Profile, contact: Contact | Beat, peer: Peer) -> bool:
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
