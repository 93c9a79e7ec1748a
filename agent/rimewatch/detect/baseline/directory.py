"""Which device is behind an address. A device is followed by its MAC, unless that is a router's."""

from collections import Counter

from rimewatch.detect.baseline.baseline import Baseline, Device
from rimewatch.detect.baseline.habits import subnet_of
from rimewatch.meter.layout import SECOND, mac

MAX_ADDRESSES = 4  # of each IP version, for one device
MAX_MOVES = 3  # a MAC that takes more addresses in an hour stands for several hosts, as a Wi-Fi extender's does
MAX_VOUCHED = 4096
MAX_ROUTERS = 2048


def _number(text: str | None) -> int:
    return int(text.replace(":", ""), 16) if text else 0


class Directory:
    def __init__(self) -> None:
        self.settled = False  # learning is over, so a MAC with one device is known to be no router
        self.routers: set[int] = set()
        self._moves: Counter[int] = Counter()  # by MAC, to IPv4 addresses, in this hour
        self._hour = 0
        self._steady_marks: set[str | int] | None = None
        self.by_id: dict[str, Device] = {}
        self.former: dict[tuple[int, str], str] = {}  # address: the id of the device that had it before
        self._by_address: dict[tuple[int, str], tuple[Device, int]] = {}  # with the device's MAC
        self._by_mac: dict[tuple[int, int], Device] = {}
        self.vouched: dict[tuple[int, str], int] = {}  # address: the MAC that ARP or DHCP gave for it

    def load(self, baseline: Baseline, newcomers: list[Device]) -> None:
        self.routers = set(map(_number, baseline.routers))
        self.by_id, self._by_address, self._by_mac = {}, {}, {}
        self._steady_marks = None
        for device in (*baseline.devices, *newcomers):
            if device.id not in self.by_id:
                self._index(device)

    def tidy(self, now: int) -> None:
        if now // (3600 * SECOND) != self._hour:
            self._hour, self._moves = now // (3600 * SECOND), Counter()
        if len(self.vouched) > MAX_VOUCHED:
            self.vouched = dict(list(self.vouched.items())[-MAX_VOUCHED // 2 :])

    def steady_marks(self) -> set[str | int]:
        """The addresses and MACs of the steady devices: the same object, until they change."""
        if self._steady_marks is None:
            steady = [device for device in self.by_id.values() if device.verdict == "steady"]
            self._steady_marks = {address for device in steady for address in device.addresses}
            self._steady_marks.update(_number(device.mac) for device in steady if device.mac)
        return self._steady_marks

    def verdicts_changed(self) -> None:
        self._steady_marks = None

    def at(self, segment: int, address: str) -> Device | None:
        return self._by_address.get((segment, address), (None, 0))[0]

    def find(self, segment: int, address: str, sender: int, near: bool) -> Device | None:
        """The known device that a packet with this address and MAC is from or for."""
        device, own = self._by_address.get((segment, address)) or (None, 0)
        if own == sender:
            return device
        if device is None and not near and sender in self.routers:  # the commonest case: a host outside
            return None
        owner = self._by_mac.get((segment, sender))
        vouched = self.vouched.get((segment, address)) == sender
        if device and (not vouched or not own or sender in self.routers):
            return device  # relayed, or through another port of the same machine
        if owner and self._may_be_at(owner, address, sender, vouched, near):
            self._move(owner, address)
            self._moves[sender] += "." in address
            if self._moves[sender] >= MAX_MOVES:
                self.note_router(sender)
            return owner
        return None

    def _may_be_at(self, owner: Device, address: str, sender: int, vouched: bool, near: bool) -> bool:
        if vouched or near:
            return sender not in self.routers or address.startswith("fe80:")
        if sender in self.routers:
            return False
        on_link = self.settled or ":" in address or owner.id.startswith(str(owner.mac))
        return on_link and subnet_of(address) in map(subnet_of, owner.addresses)

    def adopt_ipv6(self, segment: int, address: str, sender: int) -> Device | None:
        """A global IPv6 address looks foreign, but is the site's if a known host opens connections from it."""
        owner = self._by_mac.get((segment, sender))
        if owner is None or ":" not in address or sender in self.routers:
            return None
        self._move(owner, address)
        return owner

    def note_router(self, hop: int) -> None:
        if hop and len(self.routers) < MAX_ROUTERS:
            self.routers.add(hop)

    def create(self, segment: int, address: str, sender: int, near: bool, name: str) -> Device:
        direct = near or self.vouched.get((segment, address)) == sender
        if (
            not direct and "." in address and (segment, sender) in self._by_mac
        ):  # a second host, in another subnet, behind one MAC
            self.note_router(sender)
        by_mac = direct and sender and (segment, sender) not in self._by_mac
        label = str(mac(sender) if by_mac else address) + (f"%{segment}" if segment else "")
        while label in self.by_id:
            label += "+"
        hardware = mac(sender) if direct or sender not in self.routers else None
        name = name if hardware else ""
        device = Device(id=label, name=name, verdict="too little seen", mac=hardware, addresses=[], segment=segment)
        self._index(device)
        self._move(device, address)
        return device

    def remove(self, device: Device) -> None:
        self.by_id.pop(device.id, None)
        for address in device.addresses:
            self._by_address.pop((device.segment, address), None)
        if self._by_mac.get((device.segment, _number(device.mac))) is device:
            del self._by_mac[device.segment, _number(device.mac)]

    def _index(self, device: Device) -> None:
        own = _number(device.mac)
        self.by_id[device.id] = device
        if own:
            self._by_mac.setdefault((device.segment, own), device)
        for address in device.addresses:
            self._by_address[device.segment, address] = device, own

    def _move(self, device: Device, address: str) -> None:
        key = device.segment, address
        if key in self._by_address:
            previous = self._by_address[key][0]
            previous.addresses.remove(address)
            if len(self.former) < MAX_VOUCHED:
                self.former.setdefault(key, previous.id)
        alike = [other for other in device.addresses if (":" in other) == (":" in address)]
        if len(alike) >= MAX_ADDRESSES:
            device.addresses.remove(alike[0])
            self._by_address.pop((device.segment, alike[0]), None)
        device.addresses.append(address)
        if device.verdict == "steady":
            self._steady_marks = None
        self._by_address[key] = device, _number(device.mac)
