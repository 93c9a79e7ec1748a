"""Contacts with the outside that last. They are learned, and a regular one that the site never had is `c2`."""

from collections.abc import Callable

from rimewatch.detect.baseline import habits
from rimewatch.detect.baseline.baseline import Baseline, Profile
from rimewatch.detect.baseline.beat import Beat
from rimewatch.detect.baseline.changes import Change
from rimewatch.detect.baseline.contacts import Contact
from rimewatch.detect.baseline.habits import TCP, UDP, service_of
from rimewatch.detect.baseline.peers import Peer, Peers, is_accepted, services_with
from rimewatch.detect.baseline.rhythms import Rhythms
from rimewatch.detect.baseline.sections import Section
from rimewatch.meter.layout import SECOND
from rimewatch.text import span

PCS = "pcs"  # they share one set of habits, as their users share programs
HANDOVER = 120 * SECOND  # an old connection may linger this long beside the one that replaces it
SAME_PACE = 3  # a service that has moved is called at most this many times as often as before
CONTINUOUS_S = 25  # a flow that never pauses seems to have a period below this
MAIL = {f"tcp/{port}" for port in (110, 143, 465, 587, 993, 995)}
CHAT = {"tcp/443", "udp/443", "tcp/5222", "tcp/6697"}
# Devices ping these resolvers to see whether they are online.
LANDMARKS = {"8.8.8.8", "8.8.4.4", "1.1.1.1", "1.0.0.1", "9.9.9.9", "114.114.114.114", "223.5.5.5", "208.67.222.222"}
# PCs and phones keep these open to addresses that their programs are told: VPNs, STUN, push messages, encrypted DNS.
KEEP_ALIVES = {"udp/500", "udp/4500", "udp/3478", "udp/19302", "udp/high", "tcp/5223", "tcp/5228", "tcp/853"}


class Calls:
    """Its section has the shortest period in seconds, under `to DEVICE SERVICE NETWORK` and `on DEVICE SERVICE`."""

    def __init__(self, baseline: Baseline, section: Callable[[], Section], rhythms: Rhythms, peers: Peers) -> None:
        self._baseline, self._section, self._rhythms, self._peers = baseline, section, rhythms, peers

    def learns(self, device: Profile) -> bool:
        return bool(self._baseline.learning or device.relearn_s)

    def learn(self, device: Profile, beat: Beat) -> None:
        section, service = self._section(), service_of(beat.proto, beat.dst_port)
        keys = [f"to {PCS if device.browses else device.id} {service} {habits.network_of(beat.dst)}"]
        for key in keys if device.browses else [*keys, f"on {device.id} {service}"]:
            section.put(key, round(min(section.get(key, beat.period_s), beat.period_s)))

    def judge(self, device: Profile, beat: Beat, is_pc: bool) -> Change | None:
        service, server = service_of(beat.proto, beat.dst_port), self._peers.outside(beat.dst, beat.time)
        is_steady = device.verdict == "steady" and not is_pc
        if service in habits.COMMONS and not (is_steady and self._is_disguise(device, service, server, beat)):
            return None
        if self._is_known(device, service, server):
            return None
        if is_steady:
            if self._is_own_business(device, service, beat):
                return None
        elif not self._is_suspect(device, service, server, beat):
            return None
        verb = "connected to" if beat.reconnects and beat.talked else "sent to" if beat.talked else "tried to reach"
        pace = f"about every {span(beat.period_s)}" if beat.period_s >= 45 else "several times a minute"
        way = "by ping" if service == "icmp" else f"on {habits.title_of(beat.proto, beat.dst_port)}"
        text = (
            f"{self._peers.label(device, beat.src)} {verb} {server} {way} {pace} "
            f"for {span(beat.lasted_s)}; no device kept up such a contact while the site was learned"
        )
        text += "" if server.domain else ", and no look-up that the sensor saw gave that address"
        return Change(device=device.id, kind="calls", service=service, peer=server.exact, severity=2, text=text)

    def has_moved(self, device: Profile, contact: Contact | Beat, since: int, period_s: float) -> bool:
        """Whether a new server has taken the place of one that the device always called, and may have its name."""
        service = service_of(contact.proto, contact.dst_port)
        peers = device.uses.get(service, [])
        if self._peers.outside(contact.dst, contact.time).domain and any(map(habits.is_domain, peers)):
            return False
        usual_s = self._section().get(f"on {device.id} {service}")
        if usual_s is None or period_s * SAME_PACE < usual_s:
            return False
        others = [
            other
            for address in {contact.src, *getattr(self._peers.directory.by_id(device.id), "addresses", ())}
            for other in self._rhythms.peers_since(address, contact.proto, contact.dst_port, since + HANDOVER)
        ]
        return not any(self._peers.outside(other, contact.time).among(peers) for other in others)

    def _is_disguise(self, device: Profile, service: str, server: Peer, beat: Beat) -> bool:
        """Any host may turn to any server for the time, a name or a ping. Real NTP never gets this far."""
        if service == "udp/123":
            return True
        if server.domain or server.address in LANDMARKS or any(map(habits.is_outside, device.uses.get(service, ()))):
            return False
        return service == "icmp" or (beat.talked and not self._peers.is_resolver(server.address))

    def _is_known(self, device: Profile, service: str, server: Peer) -> bool:
        if is_accepted(device, "uses", service, server) or services_with(device, server):
            return True
        if server.domain and self._peers.is_known(server.domain):
            return True
        if server.domain and device.verdict == "steady":  # a network does not vouch for a new name
            return False
        ending = f" {service} {server.name}"
        return any(key.endswith(ending) for key in self._section().values)

    def _is_own_business(self, device: Profile, service: str, beat: Beat) -> bool:
        peers = device.uses.get(service, [])
        if not beat.opened and habits.goes_outside(device):  # the name that it asked for was missed
            return bool(peers) or not beat.talked or service.endswith("/high")
        picks_servers = beat.proto == UDP or habits.roams(peers)  # as cameras pick relays
        if picks_servers and self._section().get(f"on {device.id} {service}") is not None:
            return True
        return self.has_moved(device, beat, beat.time - beat.lasted_s * SECOND, beat.period_s)

    def _is_suspect(self, device: Profile, service: str, server: Peer, beat: Beat) -> bool:
        """For a host that may turn anywhere, whose pages and programs keep connections open too."""
        if not beat.opened or service in KEEP_ALIVES:
            return False
        seen_s = device.last_s - device.first_s
        if seen_s < min(habits.LEAST_SPAN_S, self._baseline.observed_s / 4) and not device.browses:  # or it is new
            return beat.proto == TCP and beat.reconnects and not server.domain
        if beat.proto == UDP and not beat.reconnects and beat.period_s < CONTINUOUS_S:  # a call or a game
            return False
        is_unnamed = not (server.domain or (device.hides_names and beat.dst_port == 443))
        if is_unnamed:
            return not (
                beat.browsed and beat.dst_port == 443
            )  # a browser may look names up where the sensor cannot see
        if not self._baseline.domains:  # nothing tells a new name from one that the site has always used
            return False
        if service in MAIL or (service in CHAT and not beat.reconnects):
            return False
        return not (beat.browsed and beat.dst_port in habits.WEB_PORTS)
