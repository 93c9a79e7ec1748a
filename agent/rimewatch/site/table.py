# cython: language_level=3, annotation_typing=False, auto_pickle=False
"""The devices, the MACs that they send from and the addresses that they hold. `identity` decides what goes in.

Each address has one holder in each network that uses it.
"""

import cython
from cython.cimports.rimewatch.site.device import Device

from rimewatch.meter.layout import SECOND
from rimewatch.site.device import LONG_AGO, Merged
from rimewatch.site.networks import Networks
from rimewatch.site.record import MAX_ADDRESSES, NO_NOTES, Address, DeviceRecord, mac_text
from rimewatch.site.senders import Senders

MAX_DEVICES = 6000
MAX_HOLDERS = 16  # networks that use one address
MAX_SEGMENTS = 16
MAX_PORTS = 64
DAY = 86400 * SECOND
UNTAGGED = (0,)


def with_segment(segments: tuple[int, ...], segment: int) -> tuple[int, ...]:
    if segment in segments:
        return segments
    return (*segments[1 - MAX_SEGMENTS :], segment) if segments or segment else UNTAGGED


class Holding:
    def __init__(self, device: Device, segments: tuple[int, ...], reach: int, time: int) -> None:
        self.device, self.segments, self.reach = device, segments, reach
        self.since = self.used = time
        self.former: tuple[tuple[int, Device], ...] = ()  # earlier holders, each after the time until which it held
        self.mac = device.mac  # which of the device's MACs last used the address
        self.keys = b""  # its entries among the senders


class DeviceTable:
    def __init__(self, senders: Senders) -> None:
        self.networks, self.senders = Networks(), senders
        self.devices: dict[str, Device] = {}  # by id
        self.macs: dict[int, Device] = {}
        self.by_address: dict[str, tuple[Holding, ...]] = {}
        self.news: list[object] = []
        self.changed: set[Device] = set()  # new, or at a new address
        self.evicted = self.now = 0

    @cython.locals(holding=Holding, fallback=Holding)
    def holding(self, segment: int, address: str) -> Holding | None:
        """An untagged frame may belong to any VLAN, but a VLAN's own holder comes first."""
        fallback = None
        for holding in self.by_address.get(address, ()):
            if segment in holding.segments:
                return holding
            if not fallback and (not segment or 0 in holding.segments):
                fallback = holding
        return fallback

    @cython.locals(held=Holding)
    def holdings(self, device: Device) -> list[tuple[str, Holding]]:
        found = []
        for address in device.addresses:
            for held in self.by_address.get(address, ()):
                if held.device is device:
                    found.append((address, held))
        return found

    def add(self, id: str, mac: int, via: int, stamp: int) -> Device:
        if len(self.devices) >= MAX_DEVICES:
            self._make_room(stamp)
        while id in self.devices:
            id += "~"
        device = self.devices[id] = Device(id, mac, via, stamp, self.senders)
        if mac:
            self.macs[mac] = device
        self.changed.add(device)
        return device

    def hold(self, device: Device, address: str, segment: int, reach: int, time: int) -> Holding:
        holding = Holding(device, with_segment((), segment), reach, time)
        self.by_address[address] = (*self.by_address.get(address, ())[1 - MAX_HOLDERS :], holding)
        self.give(device, address, holding)
        return holding

    def give(self, device: Device, address: str, holding: Holding) -> None:
        """Make it the device's latest address. The one before it goes on listing the address."""
        if address in device.addresses:
            device.addresses.remove(address)
        if len(device.addresses) >= MAX_ADDRESSES:
            alike = [other for other in device.addresses if (":" in other) == (":" in address)]
            if len(alike) >= MAX_ADDRESSES:
                used = {other: self.last_used(held) for other, held in self.holdings(device)}
                ages = [(used.get(each, 2 * LONG_AGO), place, each) for place, each in enumerate(alike)]
                self.release(device, min(ages)[2])
        device.addresses.append(address)
        self.changed.add(holding.device)
        self.changed.add(device)
        holding.device = device

    def release(self, device: Device, address: str) -> None:
        device.addresses.remove(address)
        if kept := [held for held in self.by_address.pop(address, ()) if held.device is not device]:
            self.by_address[address] = tuple(kept)

    def last_used(self, holding: Holding) -> int:
        return max(holding.used, self.senders.latest(holding.keys)[0] or LONG_AGO)

    @cython.locals(part=Device, whole=Device)
    def fold(self, part: Device, whole: Device) -> None:
        """Two entries have turned out to be one device. The MACs of `part` become ports of `whole`."""
        for address, holding in self.holdings(part):
            self.give(whole, address, holding)
        for port in part.macs:
            if len(whole.ports) < MAX_PORTS:
                self.macs[port], whole.ports = whole, (*whole.ports, port)
            else:
                del self.macs[port]
        whole.absorb(part)
        self.changed.add(whole)
        del self.devices[part.id]
        self.news.append(Merged(self.now, part.id, whole))

    @cython.locals(holding=Holding)
    def split(self, device: Device, mac: int, stamp: int) -> Device:
        """One of a device's MACs has turned out to be another device, which takes the addresses that it used."""
        other = self.add(str(mac_text(mac)), mac, 0, stamp)
        other.confirmed, other.segments, other.former_macs = True, device.segments, (mac,)
        other.names, other.source, other.guess = device.names, device.source, device.guess
        device.ports = tuple([each for each in device.ports if each != mac])
        device.former_macs = tuple([each for each in device.former_macs if each != mac])
        device.mac = device.former_macs[-1] if device.mac == mac else device.mac
        for address, holding in self.holdings(device):
            if holding.mac == mac:
                device.addresses.remove(address)
                self.give(other, address, holding)
        self.senders.remind(device.keys, 0)
        device.keys = b""
        self.changed.add(device)
        return other

    def record(self, device: Device) -> DeviceRecord:
        held = {address: Address(address, list(each.segments), each.reach) for address, each in self.holdings(device)}
        return device.record([held.get(address) or Address(address, [], 0) for address in device.addresses])

    @cython.locals(holding=Holding)
    def restore(self, record: DeviceRecord) -> Device:
        """Of a device or an address that is here already, the present picture stands."""
        for device in (self.devices.get(record.id), *map(self.macs.get, (record.mac, *record.former_macs))):
            if device:
                return device
        device = self.add(record.id, record.mac, record.via, record.first_seen)
        device.restore(record)
        for mac in device.macs:
            self.macs.setdefault(mac, device)
        for each in record.addresses:
            taken = [segment for held in self.by_address.get(each.address, ()) for segment in held.segments]
            if each.segments and each.segments[0] not in taken:
                holding = self.hold(device, each.address, 0, each.reach, LONG_AGO)
                holding.segments = tuple(each.segments)
            else:
                device.addresses.append(each.address)
        return device

    def forget(self, device: Device) -> None:
        del self.devices[device.id]
        for mac in device.macs:
            self.macs.pop(mac, None)
        for address in device.addresses[:]:
            self.release(device, address)
        self.senders.remind(device.keys, 0)

    def _make_room(self, stamp: int) -> None:
        """Lone packets go first, then the short-lived, and those that have been gone for weeks."""

        def worth(device: Device) -> tuple[bool, bool, float]:
            last, is_named = device.last_seen, device.known is not None or device.notes != NO_NOTES
            return is_named, device.confirmed, min(last - device.first_seen, DAY) - (stamp - last) / 30.0

        for device in sorted(self.devices.values(), key=worth)[: MAX_DEVICES // 8]:
            self.forget(device)
            self.evicted += 1
