"""Adds what devices do to their habits, and takes it out again if it turns out to have led into an incident."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rimewatch.detect.baseline import habits
from rimewatch.detect.baseline.baseline import MAX_DEVICES, Baseline, Device
from rimewatch.detect.baseline.contacts import Contact
from rimewatch.detect.baseline.directory import Directory
from rimewatch.detect.baseline.masks import ends_of
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.layout import SECOND

MAX_HABITS = 16_000  # in all; with MAX_DEVICES this bounds the memory
JOURNAL = 1024
JUST_BEFORE = 300 * SECOND  # all that an attacker began in this time before its first finding is forgotten
LONG_BEFORE = 3600 * SECOND  # and in this time, its probes and its use of the service attacked


class Entry(NamedTuple):
    contact: Contact
    undo: Callable[[], object]


class Learner:
    def __init__(self, baseline: Baseline, directory: Directory) -> None:
        self._baseline, self._directory = baseline, directory
        self._journal: deque[Entry] = deque(maxlen=JOURNAL)
        self._habits = sum(
            len(peers) for device in baseline.devices for peers in (*device.uses.values(), *device.offers.values())
        )

    def has_room(self) -> bool:
        self._baseline.full |= len(self._baseline.devices) >= MAX_DEVICES
        return len(self._baseline.devices) < MAX_DEVICES

    def admit(self, device: Device, contact: Contact) -> None:
        device.first_s = device.last_s = device.changed_s = self._baseline.observed_s
        self._baseline.devices.append(device)
        self._journal.append(Entry(contact, partial(self._dismiss, device)))

    def uses(self, device: Device, contact: Contact, peer: str, domain: str | None) -> None:
        service = habits.service_of(contact.proto, contact.dst_port)
        if domain:
            self._add(device, device.uses, service, domain, contact)
        listed = device.uses.get(service, [])
        limit = habits.NAMED_NETWORKS if domain or service in habits.COMMONS else habits.MAX_NETWORKS
        if peer not in listed and (not habits.is_network(peer) or sum(map(habits.is_network, listed)) < limit):
            self._add(device, device.uses, service, peer, contact, telling=not domain)

    def offers(self, device: Device, contact: Contact, client: str) -> None:
        service = habits.service_of(contact.proto, contact.dst_port)
        listed = device.offers.get(service, [])
        if not habits.is_network(client) or sum(map(habits.is_network, listed)) < habits.ROAMING_NETWORKS:
            self._add(device, device.offers, service, client, contact)

    def minute(self, device: Device, total: Contact | None) -> None:
        """Count a minute in which a device was active, and its totals unless they are tainted."""
        if not device.active_minutes and not device.uses and not device.offers:
            device.first_s = device.changed_s = self._baseline.observed_s
        device.active_minutes += 1
        device.last_s = self._baseline.observed_s
        if total is None:
            return
        share = 1 / device.active_minutes if device.usual_bytes else 1
        device.usual_bytes = round(device.usual_bytes ** (1 - share) * max(total.sent, 1) ** share, 3)
        for peak, value in (("peak_bytes", total.sent), ("peak_peers", total.peers)):
            if value > getattr(device, peak):
                self._journal.append(Entry(total, partial(_lower, device, peak, value, getattr(device, peak))))
                setattr(device, peak, value)

    def forget(self, incident: Incident, ports: set[int]) -> None:
        """Undo what was learned from the run-up to an incident, which opened on these ports."""
        segment, source, destination = ends_of(incident)
        kept: list[Entry] = []
        for entry in reversed(self._journal):
            contact = entry.contact
            involved = contact.segment == segment and source in ("", contact.src) and destination in ("", contact.dst)
            alike = source and contact.opened and (not contact.talked or contact.dst_port in ports)
            if involved and incident.first.time - contact.time <= (LONG_BEFORE if alike else JUST_BEFORE):
                entry.undo()
            else:
                kept.append(entry)
        self._journal = deque(reversed(kept), maxlen=JOURNAL)

    def _add(
        self,
        device: Device,
        table: dict[str, list[str]],
        service: str,
        peer: str,
        contact: Contact,
        telling: bool = True,
    ) -> None:
        listed = table.get(service, [])
        if peer in listed or len(listed) >= habits.MAX_PEERS:
            return
        if self._habits >= MAX_HABITS or (not listed and len(table) >= habits.MAX_SERVICES):
            self._journal.append(Entry(contact, partial(setattr, device, "overflowed", device.overflowed)))
            device.overflowed = True
            return
        if telling and service not in habits.COMMONS and not service.endswith("/high"):
            device.changed_s = self._baseline.observed_s
        table[service] = [*listed, peer]
        self._habits += 1
        self._journal.append(Entry(contact, partial(self._remove, table, service, peer)))

    def _remove(self, table: dict[str, list[str]], service: str, peer: str) -> None:
        self._habits -= 1
        table[service] = [other for other in table.get(service, []) if other != peer]
        if not table[service]:
            del table[service]

    def _dismiss(self, device: Device) -> None:
        if not device.uses and not device.offers:
            self._baseline.devices[:] = [other for other in self._baseline.devices if other is not device]
            self._directory.remove(device)


def _lower(device: Device, peak: str, raised: int, before: int) -> None:
    if getattr(device, peak) == raised:
        setattr(device, peak, before)
