"""Finds the profile of the device that the directory says a packet is from or for."""

from collections.abc import Iterable
from typing import NamedTuple

from rimewatch.detect.baseline.baseline import MAX_DEVICES, Baseline, Profile
from rimewatch.detect.baseline.prefilter import Focus
from rimewatch.meter.layout import mac as mac_text
from rimewatch.site.device import Device
from rimewatch.site.directory import Directory

MAX_ADDRESSES = 6  # of each IP version, for one device


def mac_number(text: str | None) -> int:
    return int(text.replace(":", ""), 16) if text else 0


class Host(NamedTuple):
    """One end of a contact."""

    address: str
    profile: Profile | None
    outside: bool = False
    device: Device | None = None  # given only where the baseline has not seen this address under this MAC


class Roster:
    def __init__(self, baseline: Baseline, newcomers: Iterable[Profile], directory: Directory, focus: Focus) -> None:
        self.directory, self._baseline, self._focus = directory, baseline, focus
        focus.clear(learning=baseline.learning)
        self.by_id: dict[str, Profile] = {}
        self._by_address: dict[str, list[Profile]] = {}
        self._by_frame: dict[tuple[str, int], Profile] = {}  # an address, and the MAC that its frames carry
        self._routers = set(map(mac_number, baseline.routers))
        self._glimpsed: set[str] | None = None
        for profile in (*baseline.devices, *newcomers):
            if profile.id not in self.by_id:
                self.add(profile)

    def known(self, segment: int, address: str, mac: int) -> Profile | None:
        """The device that has been seen with this address under this MAC."""
        profile = self._by_frame.get((address, mac))
        if profile and (profile.mac or _may_be_in(profile, segment)):
            return profile
        return None

    def host(self, segment: int, address: str, mac: int, near: bool, time: int) -> Host:
        known = self.known(segment, address, mac)
        if known and not self._baseline.learning:
            return Host(address, known)
        if not (known or near or address in self._by_address) and self.directory.is_outside(address):
            own = self.by_id.get(str(mac_text(mac))) if ":" in address and not self.is_router(mac) else None
            return Host(address, own, outside=own is None)  # a device's IPv6 prefix may be one that was never announced
        if mac in self._routers and not self.directory.is_router(mac):  # a replay's directory starts empty
            self.directory.note_router(mac)
        device = self.directory.find(segment, address, mac, time)
        if known:  # the directory may since have found that two entries are one, or that this MAC is a router's
            return Host(address, self._settled(known, device))
        if device and device.mac and mac in (device.mac, *device.ports):
            own, holder = self.by_id.get(device.id), self.holder(segment, address)
            if holder and not holder.mac and (own is None or self.is_router(mac)):  # learned from behind a router
                return Host(address, holder)
            return Host(address, own, device=device)
        profile = (device and device.mac and self.by_id.get(device.id)) or self.holder(segment, address)
        return Host(address, profile, device=device)

    def has_address(self, address: str) -> bool:
        return address in self._by_address

    def was_glimpsed(self, device: Device) -> bool:
        """Whether a device without a profile was there while the site was learned, if only as a peer or a router."""
        if self._glimpsed is None:
            tables = (table for each in self._baseline.devices for table in (each.uses, each.offers))
            peers = {peer for table in tables for peers in table.values() for peer in peers}
            self._glimpsed = {*self._baseline.glimpsed, *self._baseline.routers, *peers}
        return not self._glimpsed.isdisjoint((device.id, *device.addresses))

    def holders(self, segment: int, address: str) -> list[Profile]:
        return [profile for profile in self._by_address.get(address, ()) if _may_be_in(profile, segment)]

    def holder(self, segment: int, address: str) -> Profile | None:
        """The latest to have had the address in this VLAN, or else the only one on the site: routing changes VLANs."""
        if holders := self.holders(segment, address):
            return max(reversed(holders), key=lambda profile: profile.segment == segment)
        everywhere = self._by_address.get(address, ())
        return everywhere[0] if len(everywhere) == 1 and everywhere[0].mac else None

    def of(self, device: Device) -> Profile | None:
        hidden = not device.mac and device.address and self.holder(next(iter(device.segments), 0), device.address)
        return self.by_id.get(device.id) or hidden or None

    def is_router(self, mac: int) -> bool:
        return mac in self._routers or self.directory.is_router(mac)

    def routers(self) -> list[str]:
        self._routers.update(device.mac for device in self.directory if device.mac and "router" in device.roles)
        return sorted(str(mac_text(router)) for router in self._routers)[:MAX_DEVICES]

    def create(self, device: Device, segment: int, address: str | None) -> Profile:
        id = device.id
        while id in self.by_id:  # its address is in use in another VLAN
            id += "+"
        profile = Profile(
            id=id,
            name=device.name or "",
            verdict="too little seen",
            mac=mac_text(device.mac),
            via=mac_text(device.via),
            addresses=[address] if address else [],
            segment=segment,
        )
        self.add(profile)
        return profile

    def add(self, profile: Profile) -> None:
        self.by_id[profile.id] = profile
        for address in profile.addresses:
            self._index(profile, address)

    def remove(self, profile: Profile) -> None:
        self.by_id.pop(profile.id, None)
        for address in profile.addresses:
            self._unindex(profile, address)

    def give(self, profile: Profile, address: str) -> None:
        if address in profile.addresses:
            return
        alike = [other for other in profile.addresses if (":" in other) == (":" in address)]
        if len(alike) >= MAX_ADDRESSES:
            profile.addresses.remove(alike[0])
            self._unindex(profile, alike[0])
        profile.addresses.append(address)
        self._index(profile, address)

    def _settled(self, profile: Profile, device: Device | None) -> Profile:
        if device is None or device.id == profile.id or len(profile.addresses) > 1:
            return profile
        was_router, was_hidden = device.via and device.via == mac_number(profile.mac), device.mac and not profile.mac
        if not (was_router or was_hidden):
            return profile
        self.remove(profile)
        if twin := self.by_id.get(device.id):
            self.remove(twin)
        profile.mac, profile.via = mac_text(device.mac), mac_text(device.via)
        self.add(profile := self._baseline.rename(profile, device.id))
        return profile

    def _index(self, profile: Profile, address: str) -> None:
        self._by_address.setdefault(address, []).append(profile)
        mac = mac_number(profile.mac or profile.via)
        is_plain = self._by_frame.get((address, mac), profile) is profile and not profile.relearn_s
        self._by_frame[address, mac] = profile
        self._focus.add(
            address, mac, bool(profile.mac) and mac not in self._routers, profile.verdict if is_plain else None
        )

    def _unindex(self, profile: Profile, address: str) -> None:
        if others := [other for other in self._by_address.pop(address, ()) if other is not profile]:
            self._by_address[address] = others
        if self._by_frame.get(frame := (address, mac_number(profile.mac or profile.via))) is profile:
            del self._by_frame[frame]
            self._focus.add(*frame, False, None)


def _may_be_in(profile: Profile, segment: int) -> bool:
    """A mirror may tag only some frames, so an untagged one can belong to any VLAN."""
    return not segment or profile.segment in (0, segment)
