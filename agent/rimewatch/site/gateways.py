"""Which hosts are gateways. Even a sensor that hears only broadcasts can tell, since everybody asks for them by ARP."""

import re
from typing import TYPE_CHECKING, Literal

from rimewatch.meter.app.link.arp import Claim, How
from rimewatch.recent import Recent
from rimewatch.site.device import Device

if TYPE_CHECKING:
    from rimewatch.site.directory import Directory

MAX_ASKED_FOR = 512  # addresses
MAX_ASKERS = 16  # remembered of each
QUESTIONS = {int(How.ASK), int(How.POLL)}
POPULAR = 3  # askers, from which the address that has the most is taken for a gateway's
ROUTER_MAKERS = re.compile("Cisco Systems|Juniper|Arista|Routerboard|Fortinet|Palo Alto|Extreme Networks")

Place = tuple[int, str]  # a segment and an address


def is_customary(address: str) -> bool:
    """Whether it is where people put their gateways."""
    return address.endswith((".1", ".254", "::1"))


def _is_router_by_trade(device: Device) -> bool:
    """The routers of a redundant pair ask from addresses of their own, which no host ever asks for."""
    return device.kind == "router" or ROUTER_MAKERS.match(device.vendor or "") is not None


class Gateways:
    def __init__(self, devices: "Directory") -> None:
        self._devices = devices
        self._askers: Recent[Place, dict[int, int]] = Recent(MAX_ASKED_FOR)  # when each MAC first asked
        self._favourites: Recent[Place, tuple[Place, int]] = Recent(
            64
        )  # in each /16: the most asked for, and its count
        self._popular_since: Recent[Place, int] = Recent(64)
        devices.subscribe(Claim, self._take)

    def standing(self, segment: int, address: str, mac: int, time: int) -> Literal["sure", "likely", ""]:
        """Whether the sender of a packet was a gateway at that time. It is likely if only its address says so."""
        device, place = self._devices.by_mac(mac), (segment, address)
        routes = device is not None and (device.routes_at(time) or _is_router_by_trade(device))
        is_asked_for = any(since <= time for since in self._askers.get(place, {}).values())
        if routes or self._popular_since.get(place, time + 1) <= time or (is_asked_for and is_customary(address)):
            return "sure"
        return "likely" if is_customary(address) else ""

    def _take(self, claim: Claim) -> None:
        if claim.kind not in QUESTIONS or claim.target == claim.address:
            return
        place = claim.segment, claim.dest_ip
        if (askers := self._askers.get(place)) is not None:
            self._askers.move_to_end(place)
        elif self._devices.at(*place) or is_customary(place[1]):
            askers = self._askers.put(place, {})
        else:
            return  # a sweep must not push out the addresses that matter
        if claim.sender in askers or len(askers) >= MAX_ASKERS:
            return
        askers[claim.sender] = claim.time
        network = claim.segment, place[1].rsplit(".", 2)[0]
        favourite, most = self._favourites.get(network, (place, 0))
        if len(askers) > most:
            self._favourites.put(network, (place, len(askers)))
            rival = self._devices.at(*favourite)
            if len(askers) >= POPULAR and (favourite == place or not (rival and rival.routes_at(claim.time))):
                self._popular_since.fetch(place, lambda: claim.time)
