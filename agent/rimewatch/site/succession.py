"""Recognises a device under a new MAC: after a restart, a dock, a failover or a phone's nightly change.

Names can be forged, so this is never done for a controller or a router, and is undone if the old MAC turns out to live.
"""

import re
from typing import NamedTuple

from rimewatch.meter.layout import SECOND
from rimewatch.recent import Recent
from rimewatch.site.device import Device, Source, Succession, Twin
from rimewatch.site.makers import are_siblings
from rimewatch.site.networks import subnet
from rimewatch.site.senders import Reach
from rimewatch.site.table import MAX_DEVICES, DeviceTable

FRESH = 60 * SECOND  # a MAC that has not been recognised by then is a new device
RESTART = 2 * SECOND  # the least silence before a device comes back under another MAC
OVERLAP, PC_OVERLAP = 10 * SECOND, 60 * SECOND  # the old MAC may trail this long, as Wi-Fi does after docking ...
BOTH_LIVE = 600 * SECOND  # ... but if it sends later within this time, it never left
PORTS_APART = 4  # the MACs of one machine's ports differ by no more than this
MAX_MACS = 8
ANSWER = int(Source.ANSWER)
COMMON_NAME = re.compile(  # which many devices have as they come
    r"iphone|ipad|i?mac|macbook(-?air|-?pro)?|(apple-?)?watch|android|(galaxy|pixel|redmi|oneplus)-.*|localhost|linux"
    r"|ubuntu|debian|fedora|archlinux|kali|raspberrypi|openwrt|espressif|wlan0|lwip\d?|unknown|none|laptop|desktop|pc"
)


class Switch(NamedTuple):
    time: int
    stamp: int


class Successions:
    def __init__(self, table: DeviceTable) -> None:
        self._table = table
        self._namesakes: Recent[str | int, list[Device]] = Recent(MAX_DEVICES)  # by name, and by DHCP identifier
        self._switches: Recent[str, Switch] = Recent(1024)  # each device's latest change of MAC

    def index(self, device: Device) -> None:
        for key in device.client_id, _own_name(device):
            if key and device not in (alike := self._namesakes.fetch(key, list)):
                alike[:] = *alike[:2], device  # the earliest stay, so that no crowd can push a device out

    def consider(self, newcomer: Device, stamp: int, segment: int) -> Device:
        """Call when more is known of a device. Returns the one that it has turned out to be."""
        is_fresh = newcomer.confirmed and newcomer.mac and 0 <= stamp - newcomer.first_seen < FRESH
        if is_fresh and not newcomer.former_macs and not newcomer.shared:
            for device, basis in self._candidates(newcomer):
                if not _is_established(device, newcomer) or self._table.devices.get(device.id) is not device:
                    continue
                if -RESTART < device.last_seen - newcomer.first_seen < FRESH and not device.is_pc:
                    newcomer.former_macs = (newcomer.mac,)  # so that it is not considered again
                    self._table.news.append(Twin(self._table.now, stamp, segment, device, newcomer))
                    break
                if not (device.critical or device.has_role("plc")):
                    self._table.fold(newcomer, device)
                    self._switch(device, newcomer.mac, Switch(self._table.now, stamp), segment, basis)
                    return device
        self.index(newcomer)
        return newcomer

    def heard_former(self, device: Device, mac: int, stamp: int, segment: int) -> Device:
        """A frame has come from a MAC that the device had before. Returns whose it is."""
        table, switch = self._table, self._switches.get(device.id)
        if switch is None or stamp - switch.stamp > BOTH_LIVE:
            self._switch(device, mac, Switch(table.now, stamp), segment, "")
        elif stamp - switch.stamp < _overlap(device):
            table.senders.remind(device.keys, switch.time + _overlap(device))
        elif are_siblings(mac, device.mac, PORTS_APART) and not device.has_role("plc"):
            device.former_macs = tuple(each for each in device.former_macs if each != mac)
            device.ports += (mac,)
        else:
            earlier, later = sorted((mac, device.mac), key=device.former_macs.index)
            device.mac = earlier
            table.news.append(Twin(table.now, stamp, segment, device, table.split(device, later, switch.stamp)))
            del self._switches[device.id]
        return table.macs[mac]

    def join(self, device: Device, mac: int, as_port: bool) -> None:
        """The operator says that this MAC is the device's: a further one, or in place of the one that it had."""
        table = self._table
        if (other := table.macs.get(mac)) is not device:
            table.fold(other or table.add("new", mac, 0, device.first_seen), device)
            if not as_port:
                self._take_mac(device, mac)

    def _candidates(self, newcomer: Device) -> list[tuple[Device, str]]:
        name = _own_name(newcomer)
        found = [(each, "DHCP identifier")] if (each := self._alike(newcomer, newcomer.client_id)) else []
        for _, holding in self._table.holdings(newcomer):
            before = holding.former[-1][1] if holding.former else None
            if before and (newcomer.random_mac or are_siblings(newcomer.mac, before.mac, PORTS_APART)):
                if name and name == _own_name(before):
                    found.append((before, "name and address"))
                elif holding.reach <= Reach.VOUCHED and not (name and before.names):  # no DHCP server dealt it out
                    found.append((before, "address"))
        named = self._alike(newcomer, name)
        if named and not COMMON_NAME.fullmatch(name) and (newcomer.random_mac or named.random_mac or named.is_pc):
            found.append((named, "name"))
        return found

    def _alike(self, newcomer: Device, key: str | int) -> Device | None:
        """The one other device that goes by this, unless the two look like one maker's copies of one image."""
        alike = None
        for each in self._namesakes.get(key, ()):
            if each is not newcomer and key in (each.client_id, _own_name(each)) and each.id in self._table.devices:
                if alike:
                    return None
                alike = each
        if not alike or newcomer.mac >> 24 != alike.mac >> 24 or newcomer.random_mac:
            return alike
        # A PC may have two adapters from one maker, but each office or lab has its own "pc1".
        is_beside = newcomer.address and subnet(newcomer.address) in map(subnet, alike.addresses)
        return alike if alike.is_pc and is_beside else None

    def _switch(self, device: Device, mac: int, switch: Switch, segment: int, basis: str) -> None:
        self._table.news.append(Succession(*switch, segment, device, device.mac, mac, basis))
        self._take_mac(device, mac)
        self._switches.put(device.id, switch)
        self._table.senders.remind(device.keys, switch.time + _overlap(device))

    def _take_mac(self, device: Device, mac: int) -> None:
        had = list(dict.fromkeys(filter(None, (*device.former_macs, device.mac, mac))))
        if len(had) > MAX_MACS:
            self._table.macs.pop(had.pop(1), None)
        device.mac, device.former_macs = mac, tuple(had)
        device.ports = tuple(each for each in device.ports if each != mac)
        self._table.changed.add(device)


def _own_name(device: Device) -> str:
    return device.names[-1][1] if device.names and device.source > ANSWER else ""


def _overlap(device: Device) -> int:
    return PC_OVERLAP if device.is_pc else OVERLAP


def _is_established(device: Device, newcomer: Device) -> bool:
    """Whether it was here well before the newcomer. Who poses as a router is left to the spoofing watches."""
    if not (device.mac and device.confirmed) or device.shared or device.has_role("router"):
        return False
    return device.is_restored or newcomer.first_seen - device.first_seen >= FRESH
