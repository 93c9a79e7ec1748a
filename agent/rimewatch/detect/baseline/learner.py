"""Adds what devices do to their habits, and takes it out again if it turns out to have led into an incident."""

from rimewatch.detect.baseline import habits
from rimewatch.detect.baseline.baseline import MAX_DEVICES, Baseline, Habits, Profile
from rimewatch.detect.baseline.contacts import Contact
from rimewatch.detect.baseline.incident_overlap import Mask
from rimewatch.detect.baseline.journal import Journal
from rimewatch.detect.baseline.peers import Peer, Peers
from rimewatch.meter.layout import SECOND
from rimewatch.site.device import Device

MAX_HABITS = 16_000  # in all; past that, a device gets room only up to its ...
OWN_SHARE = 16  # ... so that no crowd can use up another's
RESIDENT_MINUTES = 1440  # active for this long, a device with a random MAC is no visitor
JUST_BEFORE = 300 * SECOND  # all that an attacker began in this time before its first finding is forgotten
LONG_BEFORE = 3600 * SECOND  # and in this time, its probes and its use of the service attacked


class Learner:
    def __init__(self, baseline: Baseline, peers: Peers) -> None:
        self._baseline, self._peers = baseline, peers
        self._journal = Journal()
        self.recount()

    def recount(self) -> None:
        baseline, peers = self._baseline, self._peers
        peers.profiles = {profile.id: profile for profile in baseline.devices}
        self._habits = sum(profile.habit_count() for profile in baseline.devices)
        self._visitors = {each.id: each for each in baseline.devices if peers.is_visitor(each.id)}  # the earliest first

    def admit(self, device: Device) -> Profile | None:
        """Its profile, begun now if need be. The earliest random MAC gives way, though to another only if it left."""
        baseline, profiles = self._baseline, self._peers.profiles
        if device.id in profiles or (baseline.full and len(profiles) >= MAX_DEVICES and not self._visitors):
            return profiles.get(device.id)
        is_visitor = habits.is_visitor(device)
        while len(profiles) >= MAX_DEVICES and self._visitors:
            visitor = next(iter(self._visitors.values()))
            if visitor.active_minutes >= RESIDENT_MINUTES:
                del self._visitors[visitor.id]
            elif is_visitor and baseline.observed_s - visitor.last_s < habits.LEAST_STAY_S:
                break
            else:
                self._drop(visitor)
        if len(profiles) >= MAX_DEVICES:
            baseline.full |= not is_visitor
        else:
            now = baseline.observed_s
            profiles[device.id] = profile = Profile(id=device.id, first_s=now, last_s=now, changed_s=now)
            baseline.devices.append(profile)
            self._peers.watch(device)
            if is_visitor:
                self._visitors[device.id] = profile
        return profiles.get(device.id)

    def uses(self, device: Profile, contact: Contact, server: Peer) -> None:
        if server.outside and device.browses:
            return
        service, before = habits.service_of(contact.proto, contact.dst_port), self._habits
        if domain := server.domain:
            self._add(device, device.uses, service, domain, contact)
        listed = device.uses.get(service, [])
        limit = habits.NAMED_NETWORKS if domain or service in habits.COMMONS else habits.MAX_NETWORKS
        if server.name not in listed:
            networks = list(filter(habits.is_network, listed)) if server.outside else []
            if domain and len(networks) == limit:  # the latest are those that it may have cached
                self._remove(device.uses, service, networks.pop(0))
            if len(networks) < limit:
                self._add(device, device.uses, service, server.name, contact, telling=not domain)
        if server.outside and self._habits > before and habits.turns_anywhere(device):
            named = sum(habits.is_domain(peer) for peers in device.uses.values() for peer in peers)
            device.hides_names = named < habits.VARIED_PEERS // 2
            self._journal.add(contact, self._restore, device, dict(device.uses))
            inside = {key: [p for p in peers if not habits.is_outside(p)] for key, peers in device.uses.items()}
            self._replace_uses(device, {key: peers for key, peers in inside.items() if peers})
            device.browses = True

    def offers(self, device: Profile, contact: Contact, client: Peer) -> None:
        service = habits.service_of(contact.proto, contact.dst_port)
        listed = device.offers.get(service, [])
        if not client.outside:
            self._add(device, device.offers, service, client.name, contact)
        elif sum(map(habits.is_network, listed)) < habits.ROAMING_NETWORKS:
            exact = habits.is_industrial(service)
            name = habits.host_network(client.address) if exact else client.name
            self._add(device, device.offers, service, name, contact)

    def minute(self, device: Profile, total: Contact | None) -> None:
        """Count a minute in which a device was active, and its totals unless they are tainted."""
        now = self._baseline.observed_s
        # The time before it was first heard counts as a pause, so that one that was off for days may be again.
        paused = now - device.last_s if device.active_minutes or device.relearn_s else now
        device.longest_pause_s = max(device.longest_pause_s, paused, 60)
        if not device.active_minutes and not device.uses and not device.offers:
            device.first_s = device.changed_s = now
        device.active_minutes += 1
        device.last_s = now
        if total is None:
            return
        share = 1 / device.active_minutes if device.usual_bytes else 1
        device.usual_bytes = round(device.usual_bytes ** (1 - share) * max(total.sent, 1) ** share, 3)
        if total.sent > device.peak_bytes:
            self._raise(device, "peak_bytes", total.sent, total)
        if total.peers > device.peak_peers:
            self._raise(device, "peak_peers", total.peers, total)

    def conclude(self, device: Profile) -> None:
        device.verdict = habits.verdict_on(device, self._peers.directory.by_id(device.id))
        if device.longest_pause_s:
            device.longest_pause_s = max(device.longest_pause_s, self._baseline.observed_s - device.last_s)

    def forget(self, mask: Mask, ports: set[int], wholly: bool) -> list[Contact]:
        """Undo what was learned from the run-up to an incident that opened on these ports, or only its own flows."""
        began = mask.incident.first.time

        def led_to_it(contact: Contact) -> bool:
            alike = mask.source and contact.opened and (not contact.talked or contact.dst_port in ports)
            if mask.target not in ("", contact.dst) or began - contact.time > (LONG_BEFORE if alike else JUST_BEFORE):
                return False
            return wholly or mask.covers(contact.src, contact.dst, contact.dst_port, contact.talked)

        undone = self._journal.undo(mask.source, led_to_it)
        source = self._peers.directory.at(mask.segment, mask.source, began) if wholly and mask.source else None
        profile = self._peers.profiles.get(source.id) if source and self._baseline.learning else None
        is_recent = profile and (self._baseline.observed_s - profile.first_s) * SECOND <= LONG_BEFORE
        if profile and is_recent and not profile.habit_count():  # all that is known of it is this incident
            self._drop(profile)
        return undone

    def _raise(self, device: Profile, peak: str, value: int, total: Contact) -> None:
        self._journal.add(total, _lower, device, peak, value, getattr(device, peak))
        setattr(device, peak, value)

    def _add(
        self, device: Profile, table: Habits, service: str, peer: str, contact: Contact, telling: bool = True
    ) -> None:
        listed = table.get(service, [])
        if peer in listed or len(listed) >= habits.MAX_PEERS:
            return
        crowded_out = self._habits >= MAX_HABITS and (len(table) >= OWN_SHARE or device.habit_count() >= OWN_SHARE)
        if crowded_out or (not listed and len(table) >= habits.MAX_SERVICES):
            if not device.overflowed:
                self._journal.add(contact, setattr, device, "overflowed", False)
            device.overflowed = True
            return
        if telling and service not in habits.COMMONS and not service.endswith("/high"):
            device.changed_s = self._baseline.observed_s
        table[service] = [*listed, peer]
        self._habits += 1
        self._journal.add(contact, self._remove, table, service, peer)

    def _remove(self, table: Habits, service: str, peer: str) -> None:
        self._habits -= peer in table.get(service, ())
        table[service] = [other for other in table.get(service, []) if other != peer]
        if not table[service]:
            del table[service]

    def _replace_uses(self, device: Profile, uses: Habits) -> None:
        self._habits -= device.habit_count()
        device.uses.clear()  # in place, as the journal points at it
        device.uses.update(uses)
        self._habits += device.habit_count()

    def _restore(self, device: Profile, uses: Habits) -> None:
        since = {service: [*dict.fromkeys(uses.get(service, []) + peers)] for service, peers in device.uses.items()}
        self._replace_uses(device, uses | since)
        device.browses = False

    def _drop(self, device: Profile) -> None:
        self._habits -= device.habit_count()
        self._baseline.devices[:] = [other for other in self._baseline.devices if other is not device]
        self._peers.profiles.pop(device.id, None)
        self._visitors.pop(device.id, None)


def _lower(device: Profile, peak: str, raised: int, before: int) -> None:
    if getattr(device, peak) == raised:
        setattr(device, peak, before)
