# cython: language_level=3, auto_pickle=False
# mypy: disable-error-code="has-type"
"""Which device is behind a MAC and an address.

A device is its MAC, in whatever VLAN that shows: mirrors tag some frames and not others. A host whose MAC is hidden
by a router or a Wi-Fi extender is its address. Each address has one holder in each network that uses it.
"""

from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.site.device import Device, is_link_local, with_key

from rimewatch.meter.layout import SECOND
from rimewatch.meter.layout import mac as mac_text
from rimewatch.site.device import Arrival, Merged, Takeover
from rimewatch.site.makers import are_siblings, is_virtual_router
from rimewatch.site.networks import Networks, subnet
from rimewatch.site.record import MAX_ADDRESSES, NO_NOTES, Address, DeviceRecord
from rimewatch.site.senders import Proof, Reach, Senders

MAX_DEVICES = 6000
MAX_HOLDERS = 16  # networks that use one address
MAX_SEGMENTS = 16
MAX_PORTS = 64
FORMER_HOLDERS = 2
CROWDED = 3  # a MAC that uses this many addresses of one subnet at once stands for several hosts
ABANDONED = 600 * SECOND  # an address that has not been used for this long is free to take
RECHECK = 10 * SECOND  # a disputed address is looked at again this often
TEAMED = 2 * SECOND  # two ports of one device use its address within this time ...
PORTS_APART = 4  # ... and their MACs differ by no more than this
DAY = 86400 * SECOND

UNROUTED = cython.declare(cython.int, Reach.UNROUTED)
NEAR = cython.declare(cython.int, Reach.NEAR)
VOUCHED = cython.declare(cython.int, Reach.VOUCHED)
LEASED = cython.declare(cython.int, Reach.VOUCHED + 1)  # further grounds for holding an address: DHCP ...
ADVERTISED = cython.declare(cython.int, -1)  # ... and LLDP's management address
LONE = cython.declare(cython.int, Proof.LONE)
TALKED = cython.declare(cython.int, Proof.TALKED)
UNTAGGED = (0,)


@cython.final
@cython.no_gc
@cython.cclass
class Sighting:
    time: int64_t
    stamp: int64_t
    segment: uint64_t
    mac: uint64_t
    address: str  # empty if it is not the site's
    reach: cython.int
    proof: cython.int
    key: uint64_t  # among the senders


@cython.cfunc
def sighting(
    time: int64_t, stamp: int64_t, segment: uint64_t, mac: uint64_t, address: str, reach: cython.int
) -> Sighting:
    seen: Sighting = Sighting.__new__(Sighting)
    seen.time, seen.stamp, seen.segment, seen.mac, seen.address, seen.reach = time, stamp, segment, mac, address, reach
    return seen


@cython.cfunc
def with_segment(segments: tuple, segment: uint64_t) -> tuple:
    if segment in segments:
        return segments
    return (*segments[1 - MAX_SEGMENTS :], segment) if segments or segment else UNTAGGED


@cython.final
@cython.no_gc
@cython.cclass
class Holding:
    device = cython.declare(Device, visibility="readonly")
    former = cython.declare(tuple, visibility="readonly")  # earlier holders, each after the time until which it held
    segments = cython.declare(tuple, visibility="readonly")
    since = cython.declare(int64_t, visibility="readonly")
    reach = cython.declare(cython.int, visibility="readonly")
    is_learned: cython.bint  # its network is among the site's
    used: int64_t
    keys: bytes


@cython.final
@cython.cclass
class Identities:
    networks = cython.declare(object, visibility="readonly")
    devices = cython.declare(dict, visibility="readonly")  # by id
    macs = cython.declare(dict, visibility="readonly")
    news = cython.declare(list, visibility="readonly")
    changed = cython.declare(set, visibility="readonly")  # devices that are new, or at a new address
    evicted = cython.declare(int64_t, visibility="readonly")
    now = cython.declare(int64_t, visibility="public")
    _holdings: dict  # a tuple for each address
    _chassis: dict  # devices by what LLDP calls them
    _senders: Any
    _started: int64_t

    def __init__(self, senders: Senders) -> None:
        self.networks, self._senders = Networks(), senders
        self.devices, self.macs, self._holdings, self._chassis = {}, {}, {}, {}
        self.news, self.changed = [], set()

    @cython.ccall
    def holding(self, segment: uint64_t, address: str) -> Holding | None:
        """An untagged frame may belong to any VLAN, but a VLAN's own holder comes first."""
        fallback: Holding | None = None
        holding: Holding
        for holding in self._holdings.get(address, ()):
            if segment in holding.segments:
                return holding
            if not fallback and (not segment or 0 in holding.segments):
                fallback = holding
        return fallback

    @cython.ccall
    def holdings(self, device: Device) -> list:
        """Each address that it holds, with its `Holding`."""
        found: list = []
        held: Holding
        for address in device.addresses:
            for held in self._holdings.get(address, ()):
                if held.device is device:
                    found.append((address, held))
        return found

    def is_held(self, address: str) -> bool:
        return address in self._holdings

    def sighted(
        self,
        time: int64_t,
        stamp: int64_t,
        segment: uint64_t,
        mac: uint64_t,
        address: str,
        reach: cython.int,
        proof: cython.int,
        key: uint64_t,
    ) -> None:
        seen: Sighting = sighting(time, stamp, segment, mac, address, reach)
        seen.proof, seen.key = proof, key
        self.now, self._started = seen.time, self._started or seen.time
        if not seen.mac:
            if seen.proof > LONE and seen.reach > UNROUTED:
                self._place_hidden(seen)
            return
        sender: int = seen.mac
        device: Device = self.device_for(sender, seen.stamp)
        repeated = seen.proof > LONE or bool(device.keys)
        if not seen.address:
            device.heard(seen.time, seen.stamp, seen.key)
            if seen.proof == TALKED:
                self.note_router(device)
        elif not self._place(device, seen):
            device.heard(seen.time, seen.stamp, 0 if device.keys else seen.key)
        if not device.addresses:  # it may have turned out to be another's port
            device = self.macs.get(sender, device)
        if seen.reach == VOUCHED or not device.segments:
            device.segments = with_segment(device.segments, seen.segment)
        if repeated and not device.confirmed and (device.addresses or not seen.address or seen.proof > LONE):
            self._confirm(device, seen)

    def leased(self, event: Any, address: str) -> Device:
        seen: Sighting = sighting(event.time, event.stamp, event.segment, event.mac, address, LEASED)
        device = self.device_for(seen.mac, seen.stamp)
        holding: Holding | None = self.holding(seen.segment, seen.address)
        if holding and holding.device is device:
            holding.reach, holding.used = LEASED, seen.time
        elif holding:
            self._take_over(holding, device, seen, "lease")
        else:
            self.hold(device, seen)
        self.networks.learn(seen.address)
        return device

    def advertised(self, event: Any, address: str, chassis: object) -> Device:
        """LLDP comes from a port's own MAC, and says whose port that is."""
        seen: Sighting = sighting(event.time, event.stamp, event.segment, event.src_mac, address, ADVERTISED)
        port = self.device_for(seen.mac, seen.stamp)
        holding: Holding | None = self.holding(seen.segment, seen.address) if seen.address else None
        owner: Device | None = (self.macs.get(chassis) if isinstance(chassis, int) else None) or self._chassis.get(
            chassis
        )
        owner = owner or (holding.device if holding else port)
        if owner is not port and not port.addresses and owner.id in self.devices:
            self._fold(port, owner)
            port = owner
        if len(self._chassis) < MAX_DEVICES:
            self._chassis[chassis] = port
        if seen.address and not holding:
            self.hold(port, seen)
        return port

    def record(self, device: Device) -> DeviceRecord:
        held = {address: Address(address, list(each.segments), each.reach) for address, each in self.holdings(device)}
        return device.record([held.get(address) or Address(address, [], 0) for address in device.addresses])

    def restore(self, record: DeviceRecord) -> Device:
        device: Device | None = self.devices.get(record.id) or self.macs.get(record.mac)
        if device is None:
            device = self.add(record.id, record.mac, record.via, record.first_seen)
            device.restore(record)
            self.macs.update(dict.fromkeys(record.ports, device))
            for each in record.addresses:
                if each.segments:
                    self.hold(device, sighting(0, 0, 0, 0, each.address, each.reach)).segments = tuple(each.segments)
                else:
                    device.addresses.append(each.address)
        return device

    @cython.cfunc
    def device_for(self, mac: int, stamp: int64_t) -> Device:
        device: Device | None = self.macs.get(mac)
        if device is not None:
            return device
        device = self.add(str(mac_text(mac)), mac, 0, stamp)
        if is_virtual_router(mac):
            self.note_router(device)
        if (port := self._chassis.get(mac)) and all(held.reach == ADVERTISED for _, held in self.holdings(port)):
            self._fold(port, device)
        return device

    @cython.ccall
    def add(self, id: str, mac: object, via: uint64_t, stamp: int64_t) -> Device:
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
        if device.shared_since is None:
            device.shared_since = self.now
            holding: Holding
            for address, holding in self.holdings(device):
                if ADVERTISED < holding.reach < NEAR:
                    self._split_off(address, holding)

    @cython.cfunc
    def hold(self, device: Device, seen: Sighting) -> Holding:
        holding: Holding = Holding.__new__(Holding)
        holding.device, holding.reach, holding.since, holding.used = device, seen.reach, seen.time, seen.time
        holding.segments, holding.keys, holding.former = with_segment((), seen.segment), b"", ()
        self._file(seen.address, holding)
        self._list_address(device, seen.address)
        return holding

    @cython.cfunc
    def _file(self, address: str, holding: Holding) -> None:
        self._holdings[address] = (*self._holdings.get(address, ())[1 - MAX_HOLDERS :], holding)

    @cython.cfunc
    def _place(self, device: Device, seen: Sighting) -> cython.bint:
        """Decide whose the address is, and tell whether the sighting was filed under somebody."""
        holding: Holding | None = None
        rival: Holding | None = None
        held: Holding
        for held in self._holdings.get(seen.address, ()):
            if holding is None and held.device is device:
                holding = held
            if rival is None and seen.segment in held.segments:
                rival = held
        if rival and rival is not holding:
            return self._dispute(rival, device, seen)
        if not holding and not self._may_hold(device, seen):
            proven = seen.reach == VOUCHED or (seen.proof == TALKED and seen.reach > UNROUTED)
            return proven and device.shared and self._place_hidden(seen)
        if not holding and (hidden := self._hidden_twin(seen)):
            self._fold(hidden.device, device)
            holding = hidden
        self._use(self.hold(device, seen) if holding is None else holding, seen)
        return True

    @cython.cfunc
    def _may_hold(self, device: Device, seen: Sighting) -> cython.bint:
        """Whether a new address under this MAC is the device's own. It may turn out that it is shared."""
        address, is_ipv6 = seen.address, ":" in seen.address
        if seen.reach < NEAR and (device.shared_since is not None or address in self._holdings):
            return False
        if seen.reach < VOUCHED and is_virtual_router(seen.mac):  # its hellos come from its members' addresses
            return False
        if is_link_local(address):
            return True
        held: Holding
        own = [(other, held) for other, held in self.holdings(device) if (":" in other) == is_ipv6]
        own = [(other, held) for other, held in own if not is_link_local(other)]
        if not own:
            return seen.reach >= NEAR or seen.proof > LONE
        beside = [held for other, held in own if subnet(other) == subnet(address)]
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
        return not (device.shared and beside) or (device.has_role("router") and len(beside) + 1 < CROWDED)

    @cython.cfunc
    def _dispute(self, holding: Holding, device: Device, seen: Sighting) -> cython.bint:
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
        elif self._is_teamed(holding, device, seen):
            self._fold(device, holder)
        elif holding.reach < NEAR and holder.mac:  # we took a router for the host
            self._list_address(device, seen.address)
            holder.addresses.remove(seen.address)
            holding.device, holding.keys = device, b""
        elif device.shared and not device.has_role("router"):  # it has roamed to an extender
            pass
        elif own and seen.time - self._last_used(holding) < ABANDONED:
            self._announce(holding, device, seen, "borrowed")
            self._senders.remind(with_key(b"", seen.key, 1), seen.time + RECHECK)
            return False
        else:
            self._take_over(holding, device, seen, "moved")
        self._use(holding, seen)
        return True

    @cython.cfunc
    def _is_teamed(self, holding: Holding, device: Device, seen: Sighting) -> cython.bint:
        """A second port or radio sends from the address too. Two devices would both claim it in ARP."""
        if device.addresses or min(seen.reach, holding.reach) >= VOUCHED:
            return False
        return seen.time - self._last_used(holding) < TEAMED and are_siblings(seen.mac, holding.device.mac, PORTS_APART)

    @cython.cfunc
    def _take_over(self, holding: Holding, device: Device, seen: Sighting, how: str) -> None:
        if not holding.device.mac and how == "lease":
            self._fold(holding.device, device)
        else:
            self._announce(holding, device, seen, how)
            self._senders.remind(holding.keys, seen.time + RECHECK)
            holding.former = (*holding.former[-FORMER_HOLDERS:], (seen.time, holding.device))
            self.changed.add(holding.device)
            holding.device, holding.keys = device, b""
            self._list_address(device, seen.address)
        holding.reach, holding.used = seen.reach, seen.time

    @cython.cfunc
    def _announce(self, holding: Holding, device: Device, seen: Sighting, how: Any) -> None:
        silent_s = (seen.time - self._last_used(holding)) / SECOND
        where = seen.time, seen.stamp, seen.segment, seen.address
        self.news.append(Takeover(*where, holding.device, device, how, silent_s))

    @cython.cfunc
    def _place_hidden(self, seen: Sighting) -> cython.bint:
        """A host behind a router or an extender. Routing changes the VLAN, so it may be known from another."""
        holdings = self._holdings.get(seen.address, ())
        holding: Holding | None = self.holding(seen.segment, seen.address)
        if not holding and len(holdings) == 1 and (holdings[0].device.mac or holdings[0].device.via == seen.mac):
            holding = holdings[0]
        self._use(
            self.hold(self._add_hidden(seen.address, seen.segment, seen.mac, seen.stamp), seen)
            if holding is None
            else holding,
            seen,
        )
        return True

    @cython.cfunc
    def _hidden_twin(self, seen: Sighting) -> Holding | None:
        """The same host, as it was seen through a router in another VLAN."""
        holdings = self._holdings.get(seen.address, ())
        return holdings[0] if len(holdings) == 1 and not holdings[0].device.mac else None

    @cython.cfunc
    def _add_hidden(self, address: str, segment: uint64_t, via: uint64_t, stamp: int64_t) -> Device:
        name = f"{address}~{segment}" if address in self.devices else address
        device = self.devices.get(name) or self.add(name, 0, via, stamp)
        device.segments = with_segment((), segment)
        return device

    @cython.cfunc
    def _split_off(self, address: str, holding: Holding) -> None:
        carrier = holding.device
        carrier.addresses.remove(address)
        keys, carrier.keys = memoryview(carrier.keys).cast("Q"), b""
        for key in keys:
            if key not in memoryview(holding.keys).cast("Q"):
                carrier.heard(0, 0, key)
        self.changed.add(carrier)
        self._release(address, carrier)
        if holding.reach > UNROUTED:
            time, stamp = self._senders.latest(holding.keys)
            device = self._add_hidden(address, holding.segments[0], carrier.mac, stamp or carrier.first_seen)
            if not carrier.addresses:  # all that we took for the carrier's was this host's
                device.first_seen, device.is_pc, carrier.is_pc = carrier.first_seen, carrier.is_pc, False
                device._roles, carrier._roles = carrier.roles - {"router"}, carrier.roles & {"router"}
                device._facts, carrier._facts = carrier._facts, None
            device.keys, device.confirmed, holding.device = holding.keys, carrier.confirmed, device
            device.heard(time, stamp)
            self._file(address, holding)
            self._list_address(device, address)

    @cython.cfunc
    def _use(self, holding: Holding, seen: Sighting) -> None:
        device = holding.device
        holding.keys = with_key(holding.keys, seen.key, MAX_SEGMENTS)
        holding.segments = with_segment(holding.segments, seen.segment)
        if seen.mac == device.mac:
            holding.reach = max(holding.reach, seen.reach)
        holding.used, device.settled = seen.time, device.settled or seen.time
        device.heard(seen.time, seen.stamp, seen.key)
        if seen.proof > LONE or seen.reach == VOUCHED:
            if seen.reach > UNROUTED and not holding.is_learned:
                holding.is_learned = True
                self.networks.learn(seen.address)
            if not device.confirmed and seen.proof > LONE:
                self._confirm(device, seen)

    @cython.cfunc
    def _confirm(self, device: Device, seen: Sighting) -> None:
        device.confirmed = True
        self.news.append(Arrival(seen.time, seen.stamp, seen.segment, device, device.address))

    @cython.cfunc
    def _last_used(self, holding: Holding) -> int64_t:
        return max(holding.used, self._started, self._senders.latest(holding.keys)[0])

    @cython.cfunc
    def _list_address(self, device: Device, address: str) -> None:
        if address in device.addresses:
            device.addresses.remove(address)
        if len(device.addresses) >= MAX_ADDRESSES:
            self._drop_oldest(device, ":" in address)
        device.addresses.append(address)
        self.changed.add(device)

    @cython.cfunc
    def _drop_oldest(self, device: Device, is_ipv6: bool) -> None:
        alike = [other for other in device.addresses if (":" in other) == is_ipv6]
        if len(alike) >= MAX_ADDRESSES:
            used = {other: self._last_used(held) for other, held in self.holdings(device)}
            oldest = min(alike, key=lambda other: used.get(other, -1))
            device.addresses.remove(oldest)
            self._release(oldest, device)

    @cython.cfunc
    def _release(self, address: str, device: Device) -> None:
        if kept := [held for held in self._holdings.pop(address, ()) if held.device is not device]:
            self._holdings[address] = tuple(kept)

    @cython.cfunc
    def _fold(self, part: Device, whole: Device) -> None:
        """Two entries have turned out to be one device."""
        holding: Holding
        for address, holding in self.holdings(part):
            holding.device = whole
            self._list_address(whole, address)
        for port in filter(None, (part.mac, *part.ports)):
            if len(whole.ports) < MAX_PORTS:
                self.macs[port], whole.ports = whole, (*whole.ports, port)
            else:
                del self.macs[port]
        time, stamp = part.latest()
        for key in memoryview(part.keys).cast("Q"):
            whole.heard(time, stamp, key)
        if part.names:
            whole.call(part.names[-1][1], part.source, part.names[-1][0])
        whole.first_seen, whole._facts = min(whole.first_seen, part.first_seen), part.facts | whole.facts
        whole.roles.update(part.roles)
        whole.is_pc |= part.is_pc
        whole.confirmed |= part.confirmed
        self._chassis = {key: whole if each is part else each for key, each in self._chassis.items()}
        self.changed.add(whole)
        del self.devices[part.id]
        self.news.append(Merged(self.now, part.id, whole))

    @cython.cfunc
    def _make_room(self, stamp: int64_t) -> None:
        """Lone packets go first, then the short-lived, and those that have been gone for weeks."""

        def worth(device: Device) -> tuple[bool, bool, float]:
            last = device.last_seen
            return (
                device.known is not None or device.notes != NO_NOTES,
                device.confirmed,
                min(last - device.first_seen, DAY) - (stamp - last) / 30.0,
            )

        device: Device
        for device in sorted(self.devices.values(), key=worth)[: MAX_DEVICES // 8]:
            del self.devices[device.id]
            for mac in (device.mac, *device.ports):
                self.macs.pop(mac, None)
            for address in device.addresses:
                self._release(address, device)
            self._senders.remind(device.keys, 0)
            self.evicted += 1
        self._chassis = {key: device for key, device in self._chassis.items() if device.id in self.devices}
