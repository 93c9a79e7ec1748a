"""A second DHCP server that hands out another router or resolver.

Two servers are rivals if they answer one request, or take turns in one subnet. So a router's replacement is none,
and neither are the servers of two LANs. Relays and failover pairs are rivals that agree.
"""

from dataclasses import dataclass, field

from rimewatch.detect.spoof.families import DHCP_SERVER, finding
from rimewatch.detect.spoof.recent import Recent, note
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.app.link.dhcp import Offer
from rimewatch.meter.layout import SECOND
from rimewatch.site.directory import Directory
from rimewatch.site.networks import subnet

SAME_REQUEST = 10 * SECOND
IN_TURN = 86400 * SECOND
MEMORY = 30 * 86400 * SECOND
WAYS = 16  # routers and resolvers remembered of one server, which may give each client its own


@dataclass(slots=True)
class Server:
    since: int
    latest: Offer
    routers: dict[str, int] = field(default_factory=dict)
    resolvers: dict[str, int] = field(default_factory=dict)
    rival: "Server | None" = None  # the true server, once this one is found to be false
    partner: "Server | None" = None  # one that it has agreed with


class Servers:
    def __init__(self, devices: Directory) -> None:
        self._devices = devices
        self._servers: Recent[Server] = Recent(256)
        self._requests: Recent[tuple[Server, Offer]] = Recent(512)  # the first answer to each
        self._subnets: Recent[Server] = Recent(256)  # who served each last

    def hands_out(self, resolver: str) -> bool:
        return any(resolver in server.resolvers for server in self._servers.values() if not server.rival)

    def take(self, offer: Offer) -> Finding | None:
        server = self._servers.fetch((_sender(offer), subnet(offer.address)), lambda: Server(offer.time, offer))
        server.latest = offer
        for ways, given in ((server.routers, offer.routers), (server.resolvers, offer.resolvers)):
            for address in given:
                note(ways, address, offer.time, MEMORY, WAYS)
        rival, same_request = self._rival(server, offer)
        if server.rival and offer.time - server.rival.latest.time < IN_TURN:
            rival = server.rival
        if rival is None:
            return None
        true, false = sorted((rival, server), key=lambda each: self._suspicion(each, rival, server))
        if not (reasons := _differences(true, false)):
            if offer.resolvers and not false.rival:
                false.partner = true
            return None
        # Partners may treat single clients differently, and a server names no router to a client that asks for none.
        unproven = not same_request and (false.partner is true or true.partner is false or not true.routers)
        if false.rival is true is server or (unproven and not false.rival):
            return None
        false.rival = true
        answer = false.latest
        source = answer.server if answer.relayed or answer.src_ip == "0.0.0.0" else answer.src_ip
        now = {"time": offer.time, "stamp": offer.stamp}
        return finding(DHCP_SERVER, answer, reasons, 0 if answer.relayed else None, src_ip=source, **now)

    def _rival(self, server: Server, offer: Offer) -> tuple[Server | None, bool]:
        """The other server, and whether it answered this very request."""
        first, answer = self._requests.get((offer.mac, offer.transaction)) or (server, offer)
        other_vlan = answer.segment and offer.segment and answer.segment != offer.segment
        if offer.time - answer.time > SAME_REQUEST or answer is offer or other_vlan:
            first, _ = self._requests.put((offer.mac, offer.transaction), (server, offer))
        place = offer.segment, subnet(offer.address)
        last = self._subnets.get(place, server)
        self._subnets.put(place, server)
        if _sender(first.latest) != _sender(offer):
            return first, True
        in_turn = last is not server and server.since < last.since and offer.time - last.latest.time < IN_TURN
        return (last if in_turn else None), False

    def _suspicion(self, server: Server, *pair: Server) -> tuple[int, ...]:
        """The false one is the one whose router carries no traffic, or else the newcomer."""
        came_later = server.since - min(each.since for each in pair) > SAME_REQUEST
        offer = server.latest
        routers = (self._devices.at(offer.segment, address, offer.time) for address in offer.routers)
        met = max(each.since for each in pair)
        true_router = any(router and router.is_shared_at(met) for router in routers)
        usual_router = any(address.endswith((".1", ".254")) for address in offer.routers)
        leads_away = not set(offer.resolvers[:1]) <= set(offer.routers)
        return server.rival is not None, not true_router, came_later, not usual_router, leads_away, -server.since


def _sender(offer: Offer) -> int | str:
    return offer.server if offer.relayed or not offer.src_mac else offer.src_mac


def _differences(true: Server, false: Server) -> list[Reason]:
    offer, reasons = false.latest, []

    def differs(kind: str, given: str, usual: dict[str, int]) -> Reason:
        theirs = ", ".join(usual) or "none"
        text = f"a second DHCP server hands out {given} as {kind}, where {true.latest.server} hands out {theirs}"
        return Reason(f"dhcp_{kind}", given, text)

    if offer.routers and offer.routers[0] not in true.routers:
        reasons.append(differs("router", offer.routers[0], true.routers))
    # The halves of a failover pair may each name themselves first.
    pair = abs(true.since - false.since) <= SAME_REQUEST and true.latest.server in true.resolvers and not reasons
    expected = {*true.resolvers, *true.routers, *([offer.server] if pair else [])}
    if offer.resolvers and offer.resolvers[0] not in expected:
        reasons.append(differs("resolver", offer.resolvers[0], true.resolvers))
    return reasons
