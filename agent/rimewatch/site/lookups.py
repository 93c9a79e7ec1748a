# cython: language_level=3, auto_pickle=False
# mypy: disable-error-code="has-type, attr-defined, arg-type"
"""What the directory is asked about every event, contact and link: who is behind an address, and is it the site's."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.rimewatch.meter.core.address_text import parse
from cython.cimports.rimewatch.meter.core.addresses import same_campus
from cython.cimports.rimewatch.meter.core.inside import Inside
from cython.cimports.rimewatch.site.device import Device
from cython.cimports.rimewatch.site.table import DeviceTable, Holding


@cython.cclass
class Lookups:
    """Addresses are text and MACs are numbers. A `time` asks how things stood then, within the present step."""

    _table: DeviceTable
    _inside: Inside

    def __init__(self, table: DeviceTable) -> None:
        self._table, self._inside = table, table.networks

    def by_id(self, id: object) -> Device | None:
        return self._table.devices.get(id)

    def by_mac(self, mac: object) -> Device | None:
        return self._table.macs.get(mac)

    def at(self, segment: uint64_t, ip: str, time: object = None) -> Device | None:
        """The holder of an address."""
        return self._at(segment, ip, time)

    def held_by(self, device: Device | None, segment: uint64_t, time: object) -> list[str]:
        """The addresses that a device held, as people know it by them."""
        if device is None or not device.addresses:
            return []
        return [ip for ip in device.preferred() if self._at(segment, ip, time) is device]

    def find(self, segment: uint64_t, ip: str, mac: object = 0, time: object = None) -> Device | None:
        """The device that a packet with this address and MAC is from or for."""
        sender: Device | None = self._table.macs.get(mac)
        holder = self._at(segment, ip, time)
        if sender is None or sender is holder:
            return holder
        if sender.shared_since is not None or (holder is not None and holder.via == mac):
            return holder if holder is not None else sender if ip in sender.addresses else None
        return None if holder is None and self._is_outside(ip, None) else sender

    def is_outside(self, ip: str, peer: str | None = None) -> bool:
        """With `peer`, its campus is inside too: a plant on public addresses has subnets that we hear no ARP on."""
        return self._is_outside(ip, peer)

    def is_router(self, mac: object) -> bool:
        """Whether other hosts' packets carry this MAC, as they do a Wi-Fi extender's too."""
        device: Device | None = self._table.macs.get(mac)
        return device is not None and device.shared_since is not None

    def holder_behind(self, segment: uint64_t, ip: str, mac: uint64_t) -> Device | None:
        """The address's holder, unless somebody else is using the address."""
        holder = self._at(segment, ip, None)
        if holder is None or mac in (0, holder.mac) or mac in holder.ports or mac in holder.former_macs:
            return holder
        return holder if self.is_router(mac) else None

    @cython.cfunc
    def _at(self, segment: uint64_t, ip: str, time: object) -> Device | None:
        holding: Holding | None = self._table.holding(segment, ip)
        if holding is None:
            return None
        if time is not None:
            then: int64_t = time
            if then < holding.since:
                return None
            for until, device in holding.former:
                if time < until:
                    return device
        return holding.device

    @cython.cfunc
    def _is_outside(self, ip: str, peer: str | None) -> cython.bint:
        if ip in self._table.by_address:
            return False
        ends = cython.declare(uint64_t[4])
        parse(ip, ends, ends + 1)
        if self._inside.holds(ends[0], ends[1]):
            return False
        if not peer:
            return True
        parse(peer, ends + 2, ends + 3)
        return not same_campus(ends[0], ends[1], ends[2], ends[3])
