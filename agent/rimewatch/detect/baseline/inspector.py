"""Looks at each contact, beat and minute of a device, and has it learned or judged."""

from rimewatch.detect.baseline import habits
from rimewatch.detect.baseline.baseline import Baseline, Exposure, Profile
from rimewatch.detect.baseline.beacons import Calls
from rimewatch.detect.baseline.changes import Change
from rimewatch.detect.baseline.contacts import Contact, ContactMeter
from rimewatch.detect.baseline.deviations import Deviations
from rimewatch.detect.baseline.incident_overlap import Masks
from rimewatch.detect.baseline.learner import Learner
from rimewatch.detect.baseline.peers import Peer, Peers, is_accepted
from rimewatch.detect.baseline.presence import ACQUAINTANCE
from rimewatch.detect.baseline.reporter import Reporter
from rimewatch.meter.flow.beacons import Beat
from rimewatch.recent import Recent

FIRST_DAY_S = 86400
MAX_EXPOSURES = 64
MAX_CONSOLE_USERS = 64


class Inspector:
    def __init__(
        self, baseline: Baseline, peers: Peers, reporter: Reporter, masks: Masks, meter: ContactMeter, calls: Calls
    ) -> None:
        self.learner = Learner(baseline, peers)
        self.judges_early = False  # after a device's first day, its first contact with the outside is news
        self._baseline, self._peers, self._reporter = baseline, peers, reporter
        self._masks, self._meter, self._calls = masks, meter, calls
        self._usual_contacts: Recent[tuple[str, str], Contact] = Recent(4096)  # the latest, by device and service
        self._deviations = Deviations(peers)
        self._console_users: Recent[frozenset[str], None] = Recent(MAX_CONSOLE_USERS)  # each with the sensor's address

    def contact(self, contact: Contact) -> bool:
        """False if it must wait, since one end is a newcomer that may yet be recognised."""
        masks, learning = self._masks, self._baseline.learning
        suspect = contact.src in masks.involved or contact.dst in masks.involved
        if suspect:
            self._meter.postpone(contact)
            if (learning and masks.taints(contact)) or masks.covers(contact, hostile=not learning):
                if learning and not masks.accuses(contact.src):  # a monitor is one of the site's devices
                    self._end(contact, contact.src, contact.src_mac, contact.dst)
                return True
        client = self._end(contact, contact.src, contact.src_mac, contact.dst)
        server = self._end(contact, contact.dst, contact.dst_mac, contact.src)
        if not learning and self._reporter.now - contact.time < ACQUAINTANCE:
            strangers = [end.device for end in (client, server) if end.device and end.name == end.device.id]
            if any(abs(contact.stamp - each.first_seen) < ACQUAINTANCE and not each.is_restored for each in strangers):
                return False
        if not client.outside and self._peers.directory.coverage.is_own_service(contact.dst, contact.dst_port):
            self._console_users.put(frozenset((contact.src, contact.dst)), None)
            return True
        user, provider = client.profile, server.profile
        if user and server.outside and (user.browses or (user.verdict == "varied" and not self._learns(user))):
            self._meter.skip_outside(contact)
        elif learning or (user and user.relearn_s) or (provider and provider.relearn_s):
            if not (suspect and masks.taints(contact)):
                self._learn(contact, client, server)
        elif contact.opened:
            self._judge(contact, client, server)
        return True

    def beat(self, beat: Beat) -> None:
        """Learn or judge a contact with the outside that lasts."""
        client = self._peers.at(beat.segment, source := beat.src, beat.src_mac, beat.time, target := beat.dst)
        server = self._peers.at(beat.segment, target, beat.dst_mac, beat.time, source)
        if not (client.device and server.outside):
            return
        device = client.profile or Profile(id=client.name)
        if self._learns(device):
            if not (self._masks.covers(beat) or self._masks.taints(beat) or self._is_first_outing(device)):
                self._calls.learn(device, beat, server)
            return
        change = self._calls.judge(device, beat, server)
        if not change and self._peers.is_steady(device) and self._calls.keeps_connecting(device, beat, server):
            change = self._deviations.uses(device, beat, server)
        if change:
            self._report(change, beat)

    def minute(self, total: Contact) -> None:
        masks, source, mac = self._masks, total.src, total.src_mac
        known = self._peers.directory.find(total.segment, source, mac, total.time)
        device = self._peers.profile_of(known, total.segment, source) if known else None
        if not (device and known) or (known.mac not in (mac, 0) and mac not in (*known.macs, known.via)):
            return  # or a router on a stick would have its packets counted twice
        suspect = source in masks.involved or total.dst in masks.involved
        volume, peers = suspect and masks.explains_volume(total), suspect and masks.explains_peers(total)
        volume = volume or (bool(self._console_users) and frozenset((source, total.dst)) in self._console_users)
        if self._learns(device):
            self.learner.minute(device, None if volume or peers or (suspect and masks.taints(total)) else total)
        elif self._peers.is_steady(device):
            receiver = self._peers.at(total.segment, total.dst, total.dst_mac, total.time, total.src)
            change = None if volume else self._deviations.volume(device, total, receiver)
            if change := change or (None if peers else self._deviations.fan_out(device, total, receiver.outside)):
                self._reporter.report(change, total)

    def _learns(self, device: Profile) -> bool:
        return self._baseline.learning or bool(device.relearn_s)

    def _end(self, contact: Contact, address: str, mac: int, other: str) -> Peer:
        end = self._peers.at(contact.segment, address, mac, contact.time, other)
        is_proven = end.device and (contact.talked or (address == contact.src and end.device.confirmed))
        if end.device and is_proven and end.profile is None and self._baseline.learning:
            end.profile = self.learner.admit(end.device)
        elif end.device and end.profile and not self._baseline.learning:  # until then, all of a device is passed on
            self._peers.watch(end.device, address)
        return end

    def _learn(self, contact: Contact, client: Peer, server: Peer) -> None:
        """If only one end is being learned, the other takes on the habit too."""
        if user := client.profile:
            if server.outside and self._is_first_outing(user):
                self._judge_use(contact, user, server)
            else:
                self.learner.uses(user, contact, server)
        if (provider := server.profile) and contact.talked:
            self.learner.offers(provider, contact, client)
            if client.outside and contact.opened:
                self._note_exposure(provider, contact)

    def _is_first_outing(self, device: Profile) -> bool:
        if not (self.judges_early and self._baseline.learning and device.last_s - device.first_s >= FIRST_DAY_S):
            return False
        accepted = any(key.startswith("uses") for key in device.accepted)
        return not (accepted or habits.goes_outside(device) or self._peers.is_personal(device.id))

    def _note_exposure(self, device: Profile, contact: Contact) -> None:
        service, exposures = habits.service_of(contact.proto, contact.dst_port), self._baseline.exposures
        if not (habits.is_sensitive(service) or service in habits.PRIVATE) or len(exposures) >= MAX_EXPOSURES:
            return
        if all((each.device, each.service) != (device.id, service) for each in exposures):
            label, title = self._peers.label(device, contact.dst), habits.title_of(contact.proto, contact.dst_port)
            text = f"{label} answers the outside on {title}: {contact.src} used it while the site was learned"
            exposures.append(Exposure(device=device.id, service=service, text=text))
            change = Change(device=device.id, kind="exposure", service=service, text=text)
            change.severity = 2 if habits.is_industrial(service) or service in habits.TELNET else 3  # it may be meant
            self._reporter.report(change, contact)

    def _judge(self, contact: Contact, client: Peer, server: Peer) -> None:
        user, service = client.profile, habits.service_of(contact.proto, contact.dst_port)
        provider = server.profile or (Profile(id=server.name) if server.device else None)
        if provider and is_accepted(provider, "offers", service, client):
            return
        if user and is_accepted(user, "uses", service, server):
            return
        servers = user.uses.get(service, []) if user and not server.outside else []
        if not server.among(servers) and self._peers.was_at(servers, server.address):
            return  # it looks for a server of its own where that used to be
        if user and not server.outside and self._deviations.looks_around(user, service, server):
            return
        if user and server.outside and service in user.uses:
            self._follow_old_server(user, service, contact, server)
        if user and self._peers.is_steady(user) and self._judge_use(contact, user, server):
            return
        if provider and contact.talked and (change := self._deviations.offers(provider, contact, client)):
            is_settling_in = client.device and not client.profile and change.severity > 2  # part of its arrival
            self._report(change, contact, f"newcomer {client.name}" if is_settling_in else None)

    def _follow_old_server(self, user: Profile, service: str, contact: Contact, server: Peer) -> None:
        """Once a new server shows, whether the old one is still called tells a move from an addition."""
        if server.among(user.uses[service]):
            self._usual_contacts.put((user.id, service), contact)
            if contact.flows:
                self._calls.old_server_heard.put((user.id, service), contact.time)
        elif usual := self._usual_contacts.get((user.id, service)):
            self._meter.follow(usual)

    def _judge_use(self, contact: Contact, user: Profile, server: Peer) -> bool:
        if contact.opened and (change := self._deviations.uses(user, contact, server)):
            self._report(change, contact)
            return True
        return False

    def _report(self, change: Change, contact: Contact | Beat, key: str | None = None) -> None:
        if not self._reporter.affords(change):
            if isinstance(contact, Contact):
                self._meter.postpone(contact)
        elif self._masks.covers(contact):
            self._reporter.note(change, contact)
        elif self._reporter.report(change, contact, key) and isinstance(contact, Contact):
            self._meter.follow(contact)
