# cython: language_level=3, auto_pickle=False
# mypy: disable-error-code="has-type"
"""Which device is behind a MAC and an address.

A device is its MAC, in whatever VLAN that shows: mirrors tag some frames and not others. A host whose MAC is hidden
by a router or a Wi-Fi extender is its address.
"""

from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.site.device import Device, is_link_local, with_key
from cython.cimports.rimewatch.site.table import DeviceTable, Holding, with_segment

from rimewatch.meter.layout import SECOND
from rimewatch.recent import Recent
from rimewatch.site.device import Arrival, Merged, Takeover
from rimewatch.site.kinds import UNKNOWN
from rimewatch.site.makers import are_siblings, is_virtual_router
from rimewatch.site.networks import subnet
from rimewatch.site.record import mac_text
from rimewatch.site.senders import Proof, Reach, Senders
from rimewatch.site.succession import FRESH, PORTS_APART, Successions
from rimewatch.site.table import MAX_DEVICES, MAX_SEGMENTS

FORMER_HOLDERS = 2
CROWDED = 3  # a MAC that uses this many addresses of one subnet at once stands for several hosts
ABANDONED = 600 * SECOND  # an address that has not been used for this long is free to take
RECHECK = 10 * SECOND  # a disputed address is looked at again this often
TEAMED = 2 * SECOND  # two ports of one device use its address within this time

UNROUTED = cython.declare(cython.int, Reach.UNROUTED)
NEAR = cython.declare(cython.int, Reach.NEAR)
VOUCHED = cython.declare(cython.int, Reach.VOUCHED)
LEASED = cython.declare(cython.int, Reach.VOUCHED + 1)  # further grounds for holding an address: DHCP ...
ADVERTISED = cython.declare(cython.int, -1)  # ... and LLDP's management address
LONE = cython.declare(cython.int, Proof.LONE)
TALKED = cython.declare(cython.int, Proof.TALKED)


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


@cython.final
@cython.cclass
class Identities(DeviceTable):
    successions = cython.declare(object, visibility="readonly")
    _chassis: Any  # devices by what LLDP calls them
    _started: int64_t

    def __init__(self, senders: Senders) -> None:
        super().__init__(senders)
        self.successions, self._chassis = Successions(self), Recent(MAX_DEVICES)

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
        if seen.mac != device.mac and sender in device.former_macs:
            device = self.successions.heard_former(device, sender, seen.stamp, seen.segment)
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
        if seen.stamp - device.first_seen < FRESH and self._has_clue(device):
            self.successions.consider(device, seen.stamp, seen.segment)

    @cython.cfunc
    def _has_clue(self, device: Device) -> cython.bint:
        """Whether anything could tie it to an earlier device: a name, a DHCP identifier or an address's past."""
        if device.names or (device.client_id and device.addresses):
            return True
        return any(held.former for _, held in self.holdings(device))

    def leased(self, event: Any, address: str) -> None:
        seen: Sighting = sighting(event.time, event.stamp, event.segment, event.mac, address, LEASED)
        device = self.device_for(seen.mac, seen.stamp)
        holding: Holding | None = self.holding(seen.segment, seen.address)
        if holding and holding.device is device:
            holding.reach, holding.used, holding.mac = LEASED, seen.time, seen.mac
        elif holding:
            self._take_over(holding, device, seen, "lease")
        else:
            self._hold(device, seen)
        self.networks.learn(seen.address)
        if not device.confirmed:
            self._confirm(device, seen)
        self.successions.consider(device, seen.stamp, seen.segment)

    def advertised(self, event: Any, address: str, chassis: object) -> Device:
        """LLDP comes from a port's own MAC, and says whose port that is."""
        seen: Sighting = sighting(event.time, event.stamp, event.segment, event.src_mac, address, ADVERTISED)
        port = self.device_for(seen.mac, seen.stamp)
        holding: Holding | None = self.holding(seen.segment, seen.address) if seen.address else None
        owner: Device | None = self.macs.get(chassis) or self._with_chassis(chassis)
        owner = owner or (holding.device if holding else port)
        if owner is not port and not port.addresses and owner.id in self.devices:
            self.fold(port, owner)
            port = owner
        self._chassis.put(chassis, port)
        if seen.address and not holding:
            self._hold(port, seen)
        return port

    @cython.cfunc
    def device_for(self, mac: int, stamp: int64_t) -> Device:
        device: Device | None = self.macs.get(mac)
        if device is not None:
            return device
        device = self.add(str(mac_text(mac)), mac, 0, stamp)
        if is_virtual_router(mac):
            self.note_router(device)
        if (port := self._with_chassis(mac)) and all(held.reach == ADVERTISED for _, held in self.holdings(port)):
            self.fold(port, device)
        return device

    @cython.cfunc
    def _with_chassis(self, chassis: object) -> Device | None:
        device: Device | None = self._chassis.get(chassis)
        return self.macs.get(device.mac) if device else None  # it may have been folded into another since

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
    def _hold(self, device: Device, seen: Sighting) -> Holding:
        return self.hold(device, seen.address, seen.segment, seen.reach, seen.time)

    @cython.cfunc
    def _place(self, device: Device, seen: Sighting) -> cython.bint:
        """Decide whose the address is, and tell whether the sighting was filed under somebody."""
        holding: Holding | None = None
        rival: Holding | None = None
        held: Holding
        for held in self.by_address.get(seen.address, ()):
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
            self.fold(hidden.device, device)
            holding = hidden
        self._use(self._hold(device, seen) if holding is None else holding, seen)
        return True

    @cython.cfunc
    def _may_hold(self, device: Device, seen: Sighting) -> cython.bint:
        """Whether a new address under this MAC is the device's own. It may turn out that it is shared."""
        address, is_ipv6 = seen.address, ":" in seen.address
        if seen.reach < NEAR and (device.shared_since is not None or address in self.by_address):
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
        lately = max(seen.time - ABANDONED, device.asked_at)
        busy = [
            held for held in beside if self.last_used(held) > lately and held.reach != LEASED and held.mac == seen.mac
        ]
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
        if seen.proof == LONE and (seen.reach < VOUCHED or not device.confirmed):  # the frame may be damaged
            return False
        own = [
            other
            for other, held in self.holdings(device)
            if (":" in other, is_link_local(other)) == (":" in seen.address, is_link_local(seen.address))
            and self.last_used(held) > max(seen.time - ABANDONED, device.asked_at)
        ]
        if seen.reach < NEAR and subnet(seen.address) not in map(subnet, device.addresses):  # routed, it seems
            return False
        if holding.reach == ADVERTISED or (not holder.mac and not own):
            self.fold(holder, device)
        elif self._is_teamed(holding, device, seen):
            self.fold(device, holder)
        elif holding.reach < NEAR and holder.mac:  # we took a router for the host
            self.give(device, seen.address, holding)
            holder.addresses.remove(seen.address)
            holding.keys = b""
        elif device.shared and not device.has_role("router"):  # it has roamed to an extender
            pass
        elif own and self._silence(holding, seen.time) < ABANDONED:
            self._announce(holding, device, seen, "borrowed")
            self.senders.remind(with_key(b"", seen.key, 1), seen.time + RECHECK)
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
        return seen.time - self.last_used(holding) < TEAMED and are_siblings(seen.mac, holding.device.mac, PORTS_APART)

    @cython.cfunc
    def _take_over(self, holding: Holding, device: Device, seen: Sighting, how: str) -> None:
        if not holding.device.mac and how == "lease":
            self.fold(holding.device, device)
        else:
            self._announce(holding, device, seen, how)
            self.senders.remind(holding.keys, seen.time + RECHECK)
            holding.former = (*holding.former[-FORMER_HOLDERS:], (seen.time, holding.device))
            holding.keys = b""
            self.give(device, seen.address, holding)
        holding.reach, holding.used, holding.mac = seen.reach, seen.time, seen.mac

    @cython.cfunc
    def _announce(self, holding: Holding, device: Device, seen: Sighting, how: Any) -> None:
        silent_s = self._silence(holding, seen.time) / SECOND
        where = seen.time, seen.stamp, seen.segment, seen.address
        self.news.append(Takeover(*where, holding.device, device, how, silent_s))

    @cython.cfunc
    def _place_hidden(self, seen: Sighting) -> cython.bint:
        """A host behind a router or an extender. Routing changes the VLAN, so it may be known from another."""
        holdings = self.by_address.get(seen.address, ())
        holding: Holding | None = self.holding(seen.segment, seen.address)
        if not holding and len(holdings) == 1 and (holdings[0].device.mac or holdings[0].device.via == seen.mac):
            holding = holdings[0]
        self._use(
            self._hold(self._add_hidden(seen.address, seen.segment, seen.mac, seen.stamp), seen)
            if holding is None
            else holding,
            seen,
        )
        return True

    @cython.cfunc
    def _hidden_twin(self, seen: Sighting) -> Holding | None:
        """The same host, as it was seen through a router in another VLAN."""
        holdings = self.by_address.get(seen.address, ())
        return holdings[0] if len(holdings) == 1 and not holdings[0].device.mac else None

    @cython.cfunc
    def _add_hidden(self, address: str, segment: uint64_t, via: uint64_t, stamp: int64_t) -> Device:
        name = f"{address}~{segment}" if address in self.devices else address
        device = self.devices.get(name) or self.add(name, 0, via, stamp)
        device.segments = with_segment((), segment)
        return device

    @cython.cfunc
    def _split_off(self, address: str, holding: Holding) -> None:
        """An address that we took for a router's own is that of a host behind it."""
        carrier = holding.device
        keys, carrier.keys = memoryview(carrier.keys).cast("Q"), b""
        for key in keys:
            if key not in memoryview(holding.keys).cast("Q"):
                carrier.heard(0, 0, key)
        if holding.reach > UNROUTED:
            time, stamp = self.senders.latest(holding.keys)
            device = self._add_hidden(address, holding.segments[0], carrier.mac, stamp or carrier.first_seen)
            self.give(device, address, holding)
            device.keys, device.confirmed = holding.keys, carrier.confirmed
            device.heard(time, stamp)
            if len(carrier.addresses) == 1:  # all that we took for the carrier's was this host's
                device.first_seen, device.guess, carrier.guess = carrier.first_seen, carrier.guess, UNKNOWN
                device._roles, carrier._roles = carrier.roles - {"router"}, carrier.roles & {"router"}
                device._facts, carrier._facts = carrier._facts, None
                self.news.append(Merged(self.now, carrier.id, device))
            if device.confirmed:
                self.news.append(Arrival(self.now, device.last_seen, holding.segments[0], device, address))
        self.release(carrier, address)
        self.changed.add(carrier)

    @cython.cfunc
    def _use(self, holding: Holding, seen: Sighting) -> None:
        device = holding.device
        holding.keys = with_key(holding.keys, seen.key, MAX_SEGMENTS)
        holding.segments = with_segment(holding.segments, seen.segment)
        if seen.mac == device.mac:
            holding.reach, holding.mac = max(holding.reach, seen.reach), seen.mac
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
    def _silence(self, holding: Holding, time: int64_t) -> int64_t:
        """An address that was restored may have been in use until the sensor started."""
        return time - max(self.last_used(holding), self._started)
