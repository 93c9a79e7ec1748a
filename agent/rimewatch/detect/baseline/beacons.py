"""Contacts with the outside that last. They are learned, and a regular one that the site never had is `c2`."""

from collections.abc import Callable

from rimewatch.detect.baseline import habits
from rimewatch.detect.baseline.baseline import Baseline, Profile
from rimewatch.detect.baseline.changes import Change
from rimewatch.detect.baseline.habits import TCP, UDP, service_of
from rimewatch.detect.baseline.peers import Peer, Peers, is_accepted, services_with
from rimewatch.detect.baseline.sections import Section
from rimewatch.incidents.finding import Severity
from rimewatch.meter.flow.beacons import Beat
from rimewatch.meter.layout import SECOND
from rimewatch.recent import Recent
from rimewatch.text import span

PCS = "pcs"  # they share one set of habits, as their users share programs
HANDOVER_S = 120  # an old connection may linger this long beside the one that replaces it
CONSTANT_S = 300  # a service that was called for this long at a stretch may move to another server
SAME_PACE = 3  # a service that has moved is called at most this many times as often as before
CONTINUOUS_S = 25  # a flow that never pauses seems to have a period below this
# A cloud device's new peer is news after this many connections over this long; sooner if it is dialled by address.
PERSISTENT, PERSISTENT_BY_ADDRESS = (6, 280), (4, 170)
LONGEST_GAP_S = 900  # between those. Anything slower must be regular.
MAIL = {f"tcp/{port}" for port in (110, 143, 465, 587, 993, 995)}
CHAT = {"tcp/443", "udp/443", "tcp/5222", "tcp/6697"}
# PCs and phones keep these open to addresses that their programs are told: VPNs, STUN, push messages, encrypted DNS.
KEEP_ALIVES = {"udp/500", "udp/4500", "udp/3478", "udp/19302", "udp/high", "tcp/5223", "tcp/5228", "tcp/853"}


class Calls:
    """Its section has the shortest period in seconds, under `to DEVICE SERVICE NETWORK` and `on DEVICE SERVICE`."""

    def __init__(self, baseline: Baseline, section: Callable[[], Section], peers: Peers) -> None:
        self._baseline, self._section, self._peers = baseline, section, peers
        self._usual = {key.split(" ", 2)[-1] for key in baseline.sections.get("calls", ()) if key.startswith("to ")}
        self.old_server_heard: Recent[tuple[str, str], int] = Recent(4096)  # by device and service

    def learn(self, device: Profile, beat: Beat, server: Peer) -> None:
        section, service = self._section(), service_of(beat.proto, beat.dst_port)
        keys = [f"to {PCS if device.browses else device.id} {service} {server.name}"]
        is_constant = not device.browses and beat.lasted_s >= CONSTANT_S
        for key in keys + [f"on {device.id} {service}"] * is_constant:
            section.put(key, round(min(section.get(key, beat.period_s), beat.period_s)))
        if section.get(keys[0]) is not None:
            self._usual.add(f"{service} {server.name}")

    def judge(self, device: Profile, beat: Beat, server: Peer) -> Change | None:
        service, is_steady = service_of(beat.proto, beat.dst_port), self._peers.is_steady(device)
        if server.among(device.uses.get(service, [])):
            self.old_server_heard.put((device.id, service), beat.time)
        if not beat.regular or self._is_known(device, service, server):
            return None
        if service in habits.COMMONS and not (is_steady and self._is_disguise(device, service, server, beat)):
            return None
        if self._is_own_business(device, beat, server) if is_steady else not self._is_suspect(device, beat, server):
            return None
        verb = "connected to" if beat.reconnects and beat.talked else "sent to" if beat.talked else "tried to reach"
        pace = f"about every {span(beat.period_s)}" if beat.period_s >= 45 else "several times a minute"
        way = "by ping" if service == "icmp" else f"on {habits.title_of(beat.proto, beat.dst_port)}"
        text = (
            f"{self._peers.label(device, beat.src)} {verb} {server} {way} {pace} "
            f"for {span(beat.lasted_s)}; no device kept up such a contact while the site was learned"
        )
        text += "" if server.domain else ", and the sensor saw no name for that address"
        # A new program or firmware calls a server by name. So does a PC's messenger or VPN by address, but it stays on.
        is_everyday = bool(server.domain) or not (is_steady or beat.reconnects or beat.dst_port not in habits.WEB_PORTS)
        severity: Severity = 3 if is_everyday and not habits.stays_in_plant(device) else 2
        return Change(device=device.id, kind="calls", service=service, peer=server.exact, severity=severity, text=text)

    def keeps_connecting(self, device: Profile, beat: Beat, server: Peer) -> bool:
        """Whether it turns to this server too often for an update or a visit, and not in place of another."""
        occasions, lasting_s = (
            PERSISTENT_BY_ADDRESS if beat.proto == TCP and self._peers.is_dialled(server) else PERSISTENT
        )
        if beat.connections < occasions or not lasting_s <= beat.connecting_s <= LONGEST_GAP_S * beat.connections:
            return False
        is_accepted_peer = is_accepted(device, "uses", service_of(beat.proto, beat.dst_port), server)
        return not (is_accepted_peer or self._has_moved(device, beat, server))

    def _has_moved(self, device: Profile, beat: Beat, server: Peer) -> bool:
        """Whether a new server has taken the place of one that the device always called, and may have its name."""
        service = service_of(beat.proto, beat.dst_port)
        if server.domain and any(map(habits.is_domain, device.uses.get(service, ()))):
            return False
        usual_s = self._section().get(f"on {device.id} {service}")
        handed_over = beat.time - (max(beat.lasted_s, beat.connecting_s) - HANDOVER_S) * SECOND
        is_old_in_use = self.old_server_heard.get((device.id, service), 0) >= handed_over
        return usual_s is not None and beat.period_s * SAME_PACE >= usual_s and not is_old_in_use

    def _is_disguise(self, device: Profile, service: str, server: Peer, beat: Beat) -> bool:
        """Any host may turn to any server for the time, a name or a ping. Real NTP never gets this far."""
        if service == "udp/123":
            return True
        if server.domain or any(map(habits.is_outside, device.uses.get(service, ()))):
            return False
        return service == "icmp" or (beat.talked and not self._peers.is_resolver(server.address))

    def _is_known(self, device: Profile, service: str, server: Peer) -> bool:
        if is_accepted(device, "uses", service, server) or services_with(device, server):
            return True
        if server.address in habits.LANDMARKS or (server.domain and self._peers.is_known(server.domain)):
            return True
        if server.domain and self._peers.is_steady(device):  # a network does not vouch for a new name
            return False
        return f"{service} {server.name}" in self._usual

    def _is_own_business(self, device: Profile, beat: Beat, server: Peer) -> bool:
        service = service_of(beat.proto, beat.dst_port)
        peers = device.uses.get(service, [])
        if not beat.opened and habits.goes_outside(device):  # the name that it asked for was missed
            return bool(peers) or not beat.talked or service.endswith("/high")
        picks_servers = beat.proto == UDP or habits.roams(peers)  # as cameras pick relays
        if picks_servers and self._section().get(f"on {device.id} {service}") is not None:
            return True
        return self._has_moved(device, beat, server)

    def _is_suspect(self, device: Profile, beat: Beat, server: Peer) -> bool:
        """For a host that may turn anywhere, whose pages and programs keep connections open too."""
        service = service_of(beat.proto, beat.dst_port)
        if not beat.opened or service in KEEP_ALIVES:
            return False
        seen_s = device.last_s - device.first_s
        if seen_s < min(habits.LEAST_SPAN_S, self._baseline.observed_s / 4) and not device.browses:  # or it is new
            return beat.proto == TCP and beat.reconnects and not server.domain
        if beat.proto == UDP and not beat.reconnects and beat.period_s < CONTINUOUS_S:  # a call or a game
            return False
        if not (server.domain or (device.hides_names and beat.dst_port == 443)):
            return not (beat.browsed and beat.dst_port == 443)  # a browser may look names up where we cannot see
        if service in MAIL or (service in CHAT and not beat.reconnects):
            return False
        used_names = (device.browses and not device.hides_names) or habits.turns_anywhere(device)
        if server.domain and used_names and not self._baseline.domains:
            return False  # it browsed, and no name was kept that would tell a new one from those that it always used
        return not (beat.browsed and beat.dst_port in habits.WEB_PORTS)
