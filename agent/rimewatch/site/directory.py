"""The one directory of the site's devices, which alerts, detectors and reports all ask."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any
from zlib import crc32

from msgspec.json import encode

from rimewatch.meter.app.link.dhcp import Discover, HostName, Lease, Offer
from rimewatch.meter.app.link.lldp import Chassis
from rimewatch.meter.app.link.ndp import RouterAdvert
from rimewatch.meter.app.names.local_names import LocalName
from rimewatch.meter.layout import NEVER, SECOND, Step, address
from rimewatch.recent import Recent
from rimewatch.site import roles
from rimewatch.site.classifier import Classifier, classify
from rimewatch.site.coverage import Coverage
from rimewatch.site.device import Device, Merged, Source
from rimewatch.site.gateways import Gateways
from rimewatch.site.hostnames import Hostnames
from rimewatch.site.identity import Identities
from rimewatch.site.kinds import BROWSES
from rimewatch.site.lookups import Lookups
from rimewatch.site.record import Changes, DeviceRecord, Notes, address_order, look_up
from rimewatch.site.senders import Senders
from rimewatch.site.settings import Known, KnownDevices
from rimewatch.site.table import MAX_DEVICES

GROUP_BIT = 1 << 40
FEW_STRAYS = 32  # more MACs than this that sent one packet and nothing else are a flood, and no devices
MAX_WAITING_NAMES = 256


class Directory(Lookups):
    def __init__(self) -> None:
        self._senders = Senders({port for _, port in roles.SERVED})
        self.identities = Identities(self._senders)
        super().__init__(self.identities)
        self.networks = self.identities.networks
        self.news: list[Any] = self.identities.news  # of the present step, in order; `device` declares the kinds
        self._known: dict[int | tuple[str, int | None], Known] = {}
        self._pending: list[Any] = []  # the step's events, the next one last
        self._waiting: Recent[int, HostName] = Recent(MAX_WAITING_NAMES)  # by the MAC of a client that is not known yet
        self.has_critical = False
        self.moved: list[Device] = []  # new in the present step, or at a new address or MAC
        self.hostnames = Hostnames()
        self._saved: dict[str, tuple[int, int]] = {}  # by id: when it was last seen, and a digest of its record
        self._touched: set[str] = set()  # those that changed, though they may not have sent anything
        self._merged: list[tuple[str, str]] = []
        self._takers: dict[type, list[Callable[[Any], None]]] = {
            HostName: [self._take_host_name],
            Discover: [self._take_discover],
            Lease: [self._take_lease],
            Offer: [self._take_offer],
            Chassis: [self._take_chassis],
            LocalName: [self._take_local_name],
            RouterAdvert: [self._take_advert],
        }
        Classifier(self)
        self.coverage, self.gateways = Coverage(self), Gateways(self)
        # These are called before any detector sees the step.
        self.after_step: list[Callable[[Step], None]] = [self.coverage.observe]

    @property
    def events(self) -> Iterable[type]:
        return self._takers.keys()

    def subscribe(self, kind: type, take: Callable[[Any], None]) -> None:
        """Have a parser's events passed on in order of time, each once its own packet's sender is known."""
        if take not in (takers := self._takers.setdefault(kind, [])):
            takers.append(take)

    def configure(self, known: KnownDevices, home_networks: Iterable[str]) -> None:
        self._known = {key: entry for entry in known for key in entry.keys()}  # noqa: SIM118
        self.has_critical = any(entry.critical for entry in known) or any(device.notes.critical for device in self)
        self.identities.networks.configure(home_networks)
        self.identities.changed.update(self)
        self._settle()

    def observe(self, step: Step) -> None:
        self.news.clear()
        if step.events:
            self._pending = step.of(*self._takers)[::-1]
        if len(step.packets) or len(step.snapshots.rows):
            self._senders.read(
                step.packets, step.snapshots.rows, self, self._pending[-1].time if self._pending else NEVER
            )
        if self._pending:
            self.catch_up(step.time + 1)
        self.moved = list(self.identities.changed)
        if self.moved:
            self._settle()
        if self.news:
            self._note_merges(self.news)
        for follow in self.after_step:
            follow(step)

    def __iter__(self) -> Iterator[Device]:
        return iter(self.identities.devices.values())

    def is_critical(self, segment: int, ip: str, mac: int = 0, time: int | None = None) -> bool:
        if not self.has_critical:
            return False
        device = self.find(segment, ip, mac, time)
        return any(each.critical for each in (self._known_at(segment, ip), device) if each)

    def identify(self, segment: int, ip: str, mac: int, time: int, now: int) -> tuple[str | None, str | None]:
        """The present name and the maker of a packet's sender, even if it forged a neighbour's address."""
        sender = self.identities.macs.get(mac)
        device = sender if sender and not sender.is_shared_at(time) else self.at(segment, ip, time)
        if device and device is sender and self.is_outside(ip):
            return None, None  # it may be a router that has not yet shown itself as one
        if device:
            return device.name_at(now), device.vendor
        entry = self._known_at(segment, ip)
        return (str(entry.name) if entry and entry.name else None), None

    def listed(self) -> list[Device]:
        """The devices to show people, in order of address."""
        real = [device for device in self if _is_real(device)]
        strays = [device for device in self if not _is_real(device)]
        return sorted(real + (strays if len(strays) <= FEW_STRAYS else []), key=address_order)

    def describe(self) -> list[dict[str, Any]]:
        return [self.record(device).describe() for device in self.listed()]

    def look_up(self, text: str) -> Device:
        """The device that a person means by a name, an address or a MAC. Otherwise InputError says why."""
        device: Device = self.identities.devices[look_up(map(self.record, self), text).id]
        return device

    def note(self, device: Device, notes: Notes) -> None:
        """Replace what the operator has said of a device."""
        device.notes, device.confirmed = notes, True
        self.has_critical |= notes.critical
        self.touch(device)

    def join(self, device: Device, mac: int, *, as_port: bool = False) -> None:
        """The operator says that this MAC is the device's: in place of the one that it had, or as a further one."""
        told = len(self.news)
        self.identities.successions.join(device, mac, as_port)
        self._note_merges(self.news[told:])
        self._settle()

    def part(self, device: Device, mac: int) -> None:
        """Undo `join`."""
        if mac in device.macs and len(device.macs) > 1:
            self.identities.split(device, mac, device.last_seen)
            self._settle()

    def _note_merges(self, news: list[Any]) -> None:
        if self._saved:
            self._merged += [(each.gone, each.device.id) for each in news if type(each) is Merged]

    def touch(self, device: Device) -> None:
        """Have a change saved that did not come of a packet from the device."""
        if device.id in self._saved:
            self._touched.add(device.id)

    def record(self, device: Device) -> DeviceRecord:
        return self.identities.record(device)

    def restore(self, records: Iterable[DeviceRecord], networks: Iterable[str] = ()) -> None:
        """Take in saved devices. Of one that is here already, the present picture stands."""
        self.identities.networks.restore(networks)
        for record in records:
            device = self.identities.restore(record)
            self.has_critical |= device.critical
            self.identities.successions.index(device)
        if self._known:
            self._settle()
        self.identities.changed.clear()

    def take_changes(self, seen_every_s: int = 600, *, everything: bool = False) -> Changes:
        """What has changed since the last call; at the first, everything.

        A device that has only gone on sending is given once in `seen_every_s`.
        """
        devices, records, period = self.identities.devices, [], seen_every_s * SECOND or 1
        for id, device in devices.items():
            seen, digest = (0, None) if everything else self._saved.get(id, (0, None))
            if device.confirmed and (device.last_seen != seen or digest is None or id in self._touched):
                record = self.identities.record(device)
                seen, record.last_seen = record.last_seen, record.last_seen // period
                self._saved[id] = seen, (fresh := crc32(encode(record)))
                if fresh != digest:
                    record.last_seen = seen
                    records.append((id, seen, encode(record)))
        merged, self._merged, self._touched = self._merged, [], set()
        gone = self._saved.keys() - devices.keys()
        for id in gone:
            del self._saved[id]
        return Changes(merged, sorted(gone.difference(id for id, _ in merged)), records)

    def counters(self) -> dict[str, int]:
        return {"devices_evicted": self.identities.evicted, "sightings_shed": self._senders.shed}

    def use(self) -> dict[str, int]:
        return {"used": len(self.identities.devices), "capacity": MAX_DEVICES}

    def serves(self, segment: int, mac: int, ip: str, proto: int, port: int) -> None:
        if (role := roles.SERVED.get((proto, port))) and (device := self.holder_behind(segment, ip, mac)):
            device.roles.add(role)
            self.touch(device)

    def browses(self, segment: int, mac: int, ip: str) -> None:
        if device := self.holder_behind(segment, ip, mac):
            device.guess = device.guess.with_(BROWSES)
            self.touch(device)

    def catch_up(self, time: int) -> int:
        """Take the events before `time`, so each follows the sighting of its own packet. Returns when the next is."""
        pending, takers = self._pending, self._takers
        while pending:
            if (due := pending[-1].time) >= time:
                return due
            event, self.identities.now = pending.pop(), due
            for take in takers[type(event)]:
                take(event)
        return NEVER

    def _take_host_name(self, event: HostName) -> None:
        if device := self.by_mac(event.mac):
            self._call(device, event.name, Source.DHCP, event.time)
            device.client_id = event.client_id or device.client_id
            self.identities.successions.consider(device, event.stamp, event.segment)
        else:  # behind a relay, and a device only once it has its lease
            self._waiting.put(event.mac, event)

    def _take_discover(self, event: Discover) -> None:
        if device := self.by_mac(event.mac):
            device.asked_at = event.time

    def _take_lease(self, event: Lease) -> None:
        if event.mac and not event.mac & GROUP_BIT:
            self.identities.leased(event, address(0, 0xFFFF << 32 | event.address))
            if waiting := self._waiting.pop(event.mac, None):
                self._take_host_name(waiting)

    def _take_offer(self, event: Offer) -> None:
        if server := self.holder_behind(event.segment, event.server, event.src_mac):
            server.roles.add("dhcp_server")

    def _take_chassis(self, event: Chassis) -> None:
        if event.src_mac in self.identities.macs:
            inside = event.address if event.address and not self.is_outside(event.address) else ""
            chassis = event.mac or event.name or event.src_mac
            device = self.identities.advertised(event, inside, chassis)
            self._call(device, event.name, Source.LLDP, event.time)
            device.roles.update(role for bit, role in roles.ADVERTISED.items() if event.capabilities & bit)

    def _take_local_name(self, event: LocalName) -> None:
        """Only what a device says of itself counts: reflectors and proxies speak for others."""
        device = self.find(event.segment, event.src_ip, event.src_mac)
        if device and event.address in device.addresses:
            if event.asked and not event.defended:
                self._call(device, event.name, Source.ANSWER, event.time)
                if device.source == Source.ANSWER and device.names and device.names[-1][1][:15] != event.name[:15]:
                    device.names = ()  # it answers for any name, so none is its own
            else:
                self._call(device, event.name, Source.MDNS if event.protocol == "mDNS" else Source.NETBIOS, event.time)
                self.identities.successions.consider(device, event.stamp, event.segment)

    def _take_advert(self, event: RouterAdvert) -> None:
        for prefix in event.prefixes:
            self.identities.networks.learn(prefix)
        if event.lifetime_s and (device := self.by_mac(event.src_mac)):
            device.roles.add("router")

    def _call(self, device: Device, name: str, source: Source, time: int) -> None:
        before = device.names, device.source
        device.call(name, source, time)
        if source > Source.ANSWER and (device.names, device.source) != before:
            classify(device, "name", name)

    def _settle(self) -> None:
        """Match new and moved devices with the configuration. An entry for a MAC comes before one for an address."""
        for device in self.identities.changed:
            device.known = self._known_as(device) if self._known else None
            if self._saved:
                self.touch(device)
        self.identities.changed.clear()

    def _known_as(self, device: Device) -> Known | None:
        entries = [self._known.get(mac) for mac in device.macs]
        for ip, holding in self.identities.holdings(device):
            entries += [self._known_at(segment, ip) for segment in holding.segments]
        return next(filter(None, entries), None)

    def _known_at(self, segment: int, ip: str) -> Known | None:
        return self._known.get((ip, segment & 0xFFF)) or self._known.get((ip, None))


def _is_real(device: Device) -> bool:
    return bool(device.confirmed or device.addresses or device.known)
