"""Which device is behind a MAC and an address.

A device is its MAC, in whatever VLAN that shows: mirrors tag some frames and not others. A host whose MAC is hidden
by a router or a Wi-Fi extender is its address. Each address has one holder in each network that uses it.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from rimewatch.devices.device import Arrival, Device, Takeover, is_link_local
from rimewatch.devices.makers import is_virtual_router
from rimewatch.devices.networks import Networks, subnet
from rimewatch.devices.senders import Proof, Reach, Senders
from rimewatch.meter.layout import SECOND
from rimewatch.meter.layout import mac as mac_text

MAX_DEVICES = 3000
MAX_ADDRESSES = 8  # of each IP version, for one device
MAX_HOLDERS = 16  # networks that use one address
MAX_SEGMENTS = 16
MAX_PORTS = 64
FORMER_HOLDERS = 2
CROWDED = 3  # a MAC that uses this many addresses of one subnet at once stands for several hosts
ABANDONED = 600 * SECOND  # an address that has not been used for this long is free to take
RECHECK = 10 * SECOND  # a disputed address is looked at again this often
DAY = 86400 * SECOND

FAR, UNROUTED, INSIDE, NEAR, VOUCHED = map(int, Reach)
LONE, REPEATED, TALKED = map(int, Proof)
LEASED, ADVERTISED = VOUCHED + 1, -1  # further grounds for holding an address: DHCP, and LLDP's management address


class Sighting(NamedTuple):
    time: int
    stamp: int
    segment: int
    mac: int
    address: str  # empty if it is not the site's
    reach: int
    proof: int
    key: int  # among the senders


class Holding:
    __slots__ = ("device", "former", "keys", "reach", "segments", "since", "used")

    def __init__(self, device: Device, segment: int, reach: int, since: int) -> None:
        self.device, self.reach, self.since, self.used = device, reach, since, since
        self.segments: tuple[int, ...] = (segment,)
        self.keys: tuple[int, ...] = ()
        self.former: tuple[tuple[int, Device], ...] = ()  # earlier holders, each until that time


class Identities:
    def __init__(self, senders: Senders) -> None:
        self.networks = Networks()
        self.devices: dict[str, Device] = {}
        self.macs: dict[int, Device] = {}
        self.news: list[Arrival | Takeover] = []
        self.changed: set[Device] = set()  # new, or at a new address
        self.evicted = self.now = 0
        self._holdings: dict[str, list[Holding]] = {}
        self._chassis: dict[int | str, Device] = {}
        self._senders, self._started = senders, 0

    def holding(self, segment: int, address: str) -> Holding | None:
        """An untagged frame may belong to any VLAN, but a VLAN's own holder comes first."""
        fallback = None
        for holding in self._holdings.get(address, ()):
            if segment in holding.segments:
                return holding
            if not fallback and (not segment or 0 in holding.segments):
                fallback = holding
        return fallback

    def holdings(self, device: Device) -> Iterator[tuple[str, Holding]]:
        for address in tuple(device.addresses):
            yield from ((address, held) for held in self._holdings.get(address, ()) if held.device is device)

    def is_held(self, address: str) -> bool:
        return address in self._holdings

    def sighted(self, seen: Sighting) -> None:
        self.now, self._started = seen.time, self._started or seen.time
        if not seen.mac:
            if seen.proof > LONE and seen.reach > UNROUTED:
                self._place_hidden(seen)
            return
        known = self.macs.get(seen.mac)
        device = known or self.device_for(seen.mac, seen.stamp)
        repeated = seen.proof > LONE or bool(device.keys)
        if not seen.address:
            device.seen(seen.time, seen.stamp, seen.key)
            if seen.proof == TALKED:
                self.note_router(device)
        elif not self._place(device, seen):
            device.seen(seen.time, seen.stamp, 0 if device.keys else seen.key)
        if seen.segment not in device.segments and (seen.reach == VOUCHED or not device.segments):
            device.segments = (*device.segments[1 - MAX_SEGMENTS :], seen.segment)
        if repeated and not device.confirmed and (device.addresses or not seen.address or seen.proof > LONE):
            self._confirm(device, seen)

    def leased(self, seen: Sighting) -> Device:
        device = self.device_for(seen.mac, seen.stamp)
        holding = self.holding(seen.segment, seen.address)
        if holding and holding.device is device:
            holding.reach, holding.used = LEASED, seen.time
        elif holding:
            self._take_over(holding, device, seen, "lease")
        else:
            self.hold(device, seen)
        self.networks.learn(seen.address)
        return device

    def advertised(self, seen: Sighting, chassis: int | str) -> Device:
        """LLDP comes from a port's own MAC, and says whose port that is."""
        port = self.device_for(seen.mac, seen.stamp)
        holding = self.holding(seen.segment, seen.address) if seen.address else None
        owner = (self.macs.get(chassis) if isinstance(chassis, int) else None) or self._chassis.get(chassis)
        owner = owner or (holding.device if holding else port)
        if owner is not port and not port.addresses and owner.id in self.devices:
            self._fold(port, owner)
            port = owner
        if len(self._chassis) < MAX_DEVICES:
            self._chassis[chassis] = port
        if seen.address and not holding:
            self.hold(port, seen)
        return port

    def device_for(self, mac: int, stamp: int) -> Device:
        if device := self.macs.get(mac):
            return device
        device = self.add(str(mac_text(mac)), mac, 0, stamp)
        if is_virtual_router(mac):
            self.note_router(device)
        if (port := self._chassis.get(mac)) and all(held.reach == ADVERTISED for _, held in self.holdings(port)):
            self._fold(port, device)
        return device

    def add(self, id: str, mac: int, via: int, stamp: int) -> Device:
        if len(self.devices) >= MAX_DEVICES:
            self._make_room(stamp)
        device = self.devices[id] = Device(id, mac, via, stamp, self._senders)
        if mac:
            self.macs[mac] = device
        self.changed.add(device)
        return device

    def note_router(self, device: Device) -> None:
        """What it was only assumed to hold belongs to hosts behind it."""
        device.roles.add("router")
        if not device.shared:
            device.shared_since = self.now
            for address, holding in list(self.holdings(device)):
                if ADVERTISED < holding.reach < NEAR:
                    self._split_off(address, holding)

    def hold(self, device: Device, seen: Sighting) -> Holding:
        holding = Holding(device, seen.segment, seen.reach, seen.time)
        holdings = self._holdings.setdefault(seen.address, [])
        holdings.append(holding)
        del holdings[:-MAX_HOLDERS]
        self._list_address(device, seen.address)
        return holding

    def _place(self, device: Device, seen: Sighting) -> bool:
        """Decide whose the address is, and tell whether the sighting was filed under somebody."""
        holdings = self._holdings.get(seen.address, ())
        holding = next((held for held in holdings if held.device is device), None)
        rival = next((held for held in holdings if seen.segment in held.segments), None)
        if rival and rival is not holding:
            return self._dispute(rival, device, seen)
        if not holding and not self._may_hold(device, seen):
            proven = seen.reach == VOUCHED or (seen.proof == TALKED and seen.reach > UNROUTED)
            return proven and device.shared and self._place_hidden(seen)
        if not holding and (hidden := self._hidden_twin(seen)):
            self._fold(hidden.device, device)
            holding = hidden
        self._use(holding or self.hold(device, seen), seen)
        return True

    def _may_hold(self, device: Device, seen: Sighting) -> bool:
        """Whether a new address under this MAC is the device's own. It may turn out that it is shared."""
        address, is_ipv6 = seen.address, ":" in seen.address
        own = [(other, held) for other, held in self.holdings(device) if (":" in other) == is_ipv6]
        own = [(other, held) for other, held in own if not is_link_local(other)]
        beside = [held for other, held in own if subnet(other) == subnet(address)]
        if seen.reach < NEAR and (device.shared or self._holdings.get(address)):
            return False
        if is_link_local(address):
            return True
        if not own:
            return seen.reach >= NEAR or seen.proof > LONE
        if seen.reach < VOUCHED and seen.proof < TALKED and not (is_ipv6 and beside):
            return False
        if is_ipv6:  # hosts have several addresses, in a local and a global prefix
            if seen.reach == UNROUTED and not beside and any(held.reach == UNROUTED for _, held in own):
                self.note_router(device)
            return seen.reach >= NEAR or not device.shared
        if seen.reach < NEAR and not any(held.reach >= NEAR for held in beside):
            self.note_router(device)
            return False
        busy = [held for held in beside if seen.time - self._last_used(held) < ABANDONED and held.reach != LEASED]
        if len(busy) + 1 >= CROWDED and not device.shared:
            device.shared_since = seen.time
            for other, held in own:
                if held in busy[1:]:
                    self._split_off(other, held)
        return not (device.shared and beside) or ("router" in device.roles and len(beside) + 1 < CROWDED)

    def _dispute(self, holding: Holding, device: Device, seen: Sighting) -> bool:
        holder = holding.device
        if holder.via == seen.mac or (device.shared and seen.reach < VOUCHED):
            self._use(holding, seen)
            return True
        if holding.reach == LEASED and not holder.keys and seen.proof > LONE:
            holder.via = seen.mac  # the client's own MAC shows only inside DHCP
            device.shared_since = device.shared_since or seen.time
            self._use(holding, seen)
            return True
        if seen.reach < VOUCHED and seen.proof == LONE:
            return False
        own = [
            other
            for other, held in self.holdings(device)
            if (":" in other, is_link_local(other)) == (":" in seen.address, is_link_local(seen.address))
            and seen.time - self._last_used(held) < ABANDONED
        ]
        if seen.reach < NEAR and subnet(seen.address) not in map(subnet, own):  # routed, as far as we can tell
            return False
        if holding.reach == ADVERTISED or (not holder.mac and not own):
            self._fold(holder, device)
        elif holding.reach < NEAR and holder.mac:  # we took a router for the host
            self._list_address(device, seen.address)
            holder.addresses.remove(seen.address)
            holding.device, holding.keys = device, ()
        elif device.shared and "router" not in device.roles:  # it has roamed to an extender
            pass
        elif own and seen.time - self._last_used(holding) < ABANDONED:
            self._announce(holding, device, seen, "borrowed")
            self._senders.remind([seen.key], seen.time + RECHECK)
            return False
        else:
            self._take_over(holding, device, seen, "moved")
        self._use(holding, seen)
        return True

    def _take_over(self, holding: Holding, device: Device, seen: Sighting, how: Literal["lease", "moved"]) -> None:
        if not holding.device.mac and how == "lease":
            self._fold(holding.device, device)
        else:
            self._announce(holding, device, seen, how)
            self._senders.remind(holding.keys, seen.time + RECHECK)
            holding.former = (*holding.former[-FORMER_HOLDERS:], (seen.time, holding.device))
            self.changed.add(holding.device)
            holding.device, holding.keys = device, ()
            self._list_address(device, seen.address)
        holding.reach, holding.used = seen.reach, seen.time

    def _announce(
        self, holding: Holding, device: Device, seen: Sighting, how: Literal["lease", "moved", "borrowed"]
    ) -> None:
        silent_s = (seen.time - self._last_used(holding)) / SECOND
        where = seen.time, seen.stamp, seen.segment, seen.address
        self.news.append(Takeover(*where, holding.device, device, how, silent_s))

    def _place_hidden(self, seen: Sighting) -> bool:
        """A host behind a router or an extender. Routing changes the VLAN, so it may be known from another."""
        holdings = self._holdings.get(seen.address, ())
        holding = self.holding(seen.segment, seen.address)
        if not holding and len(holdings) == 1 and (holdings[0].device.mac or holdings[0].device.via == seen.mac):
            holding = holdings[0]
        self._use(holding or self.hold(self._add_hidden(seen.address, seen.segment, seen.mac, seen.stamp), seen), seen)
        return True

    def _hidden_twin(self, seen: Sighting) -> Holding | None:
        """The same host, as it was seen through a router in another VLAN."""
        holdings = self._holdings.get(seen.address, ())
        return holdings[0] if len(holdings) == 1 and not holdings[0].device.mac else None

    def _add_hidden(self, address: str, segment: int, via: int, stamp: int) -> Device:
        name = f"{address}%{segment}" if address in self.devices else address
        device = self.devices.get(name) or self.add(name, 0, via, stamp)
        device.segments = (segment,)
        return device

    def _split_off(self, address: str, holding: Holding) -> None:
        carrier = holding.device
        carrier.addresses.remove(address)
        carrier.keys = tuple(key for key in carrier.keys if key not in holding.keys)
        self.changed.add(carrier)
        self._release(address, carrier)
        if holding.reach > UNROUTED:
            time, stamp = self._senders.latest(holding.keys)
            device = self._add_hidden(address, holding.segments[0], carrier.mac, stamp or carrier.first_seen)
            if not carrier.addresses:  # all that we took for the carrier's was this host's
                device.first_seen, device.is_pc, carrier.is_pc = carrier.first_seen, carrier.is_pc, False
                device.roles, carrier.roles = carrier.roles - {"router"}, carrier.roles & {"router"}
                device.facts, carrier.facts = carrier.facts, {}
            device.keys, device.confirmed, holding.device = holding.keys, carrier.confirmed, device
            device.seen(time, stamp)
            self._holdings.setdefault(address, []).append(holding)
            self._list_address(device, address)

    def _use(self, holding: Holding, seen: Sighting) -> None:
        device = holding.device
        if seen.key not in holding.keys:
            holding.keys = (*holding.keys[1 - MAX_SEGMENTS :], seen.key)
        if seen.segment not in holding.segments:
            holding.segments = (*holding.segments[1 - MAX_SEGMENTS :], seen.segment)
        if seen.mac == device.mac:
            holding.reach = max(holding.reach, seen.reach)
        holding.used, device.settled = seen.time, device.settled or seen.time
        device.seen(seen.time, seen.stamp, seen.key)
        if seen.proof > LONE or seen.reach == VOUCHED:
            if seen.reach > UNROUTED:
                self.networks.learn(seen.address)
            if not device.confirmed and seen.proof > LONE:
                self._confirm(device, seen)

    def _confirm(self, device: Device, seen: Sighting) -> None:
        device.confirmed = True
        self.news.append(Arrival(seen.time, seen.stamp, seen.segment, device, device.address))

    def _last_used(self, holding: Holding) -> int:
        return max(holding.used, self._started, self._senders.latest(holding.keys)[0])

    def _list_address(self, device: Device, address: str) -> None:
        if address in device.addresses:
            device.addresses.remove(address)
        alike = [other for other in device.addresses if (":" in other) == (":" in address)]
        if len(alike) >= MAX_ADDRESSES:
            used = {other: self._last_used(held) for other, held in self.holdings(device)}
            oldest = min(alike, key=lambda other: used.get(other, -1))
            device.addresses.remove(oldest)
            self._release(oldest, device)
        device.addresses.append(address)
        self.changed.add(device)

    def _release(self, address: str, device: Device) -> None:
        if kept := [held for held in self._holdings.pop(address, ()) if held.device is not device]:
            self._holdings[address] = kept

    def _fold(self, part: Device, whole: Device) -> None:
        """Two entries have turned out to be one device."""
        for address, holding in list(self.holdings(part)):
            holding.device = whole
            self._list_address(whole, address)
        for port in filter(None, (part.mac, *part.ports)):
            if len(whole.ports) < MAX_PORTS:
                self.macs[port], whole.ports = whole, (*whole.ports, port)
            else:
                del self.macs[port]
        for key in part.keys:
            whole.seen(*part.latest(), key)
        if part.names:
            whole.call(part.names[-1][1], part.source, part.names[-1][0])
        whole.first_seen, whole.facts = min(whole.first_seen, part.first_seen), part.facts | whole.facts
        whole.roles |= part.roles
        whole.is_pc |= part.is_pc
        whole.confirmed |= part.confirmed
        self._chassis = {key: whole if each is part else each for key, each in self._chassis.items()}
        self.changed.add(whole)
        del self.devices[part.id]

    def _make_room(self, stamp: int) -> None:
        """Lone packets go first, then the short-lived, and those that have been gone for weeks."""

        def worth(device: Device) -> tuple[bool, bool, float]:
            last = device.last_seen
            return device.known is not None, device.confirmed, min(last - device.first_seen, DAY) - (stamp - last) / 30

        for device in sorted(self.devices.values(), key=worth)[: MAX_DEVICES // 8]:
            del self.devices[device.id]
            for mac in (device.mac, *device.ports):
                self.macs.pop(mac, None)
            for address in device.addresses:
                self._release(address, device)
            self._senders.remind(device.keys, 0)
            self.evicted += 1
        self._chassis = {key: device for key, device in self._chassis.items() if device.id in self.devices}
