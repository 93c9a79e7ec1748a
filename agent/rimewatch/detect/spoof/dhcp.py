"""A second DHCP server that hands out another router or resolver.

Two servers are rivals if they answer one request, or take turns in one subnet. So a router's replacement is none, and
neither are the servers of two LANs. Rivals that have both been there from the start are a question. One that came
later is false.
"""

from rimewatch.detect.spoof.dhcp_servers import Server, Servers
from rimewatch.detect.spoof.families import DHCP_SERVER, TWO_SERVERS, finding
from rimewatch.detect.spoof.usual import Usual
from rimewatch.incidents.finding import Family, Finding, Reason, Severity
from rimewatch.meter.app.link.dhcp import Choice, Offer, Refusal
from rimewatch.meter.layout import SECOND, AppEvent
from rimewatch.recent import Recent
from rimewatch.site.directory import Directory
from rimewatch.site.gateways import is_customary

SAME_REQUEST = 10 * SECOND
IN_TURN = 86400 * SECOND


class Rivals:
    def __init__(self, devices: Directory, servers: Servers, usual: Usual) -> None:
        self._devices, self._servers, self._usual = devices, servers, usual
        self._answers: Recent[tuple[int, int], tuple[Server, Offer]] = Recent(512)  # the first to each request
        self._refusals: Recent[tuple[int, int], Refusal] = Recent(64)
        self._subnets: Recent[tuple[int, str], Server] = Recent(256)  # who served each last

    def offered(self, server: Server, offer: Offer) -> Finding | None:
        in_turn, together = self._in_turn(server, offer), self._answers_too(server, offer)
        rival = server.rival if server.rival and offer.time - server.rival.last < IN_TURN else together or in_turn
        if rival and rival.offer and not self._are_appointed(server, rival, offer.time):
            return self._compare(server, rival, offer, same_request=together is not None)
        refusal = self._refusals.get((offer.mac, offer.transaction))
        return self.refused(refusal, offer) if refusal else None

    def chosen(self, server: Server, choice: Choice) -> Finding | None:
        """All that is known of a server whose offers are not heard is that it competes with the site's."""
        if server.offer or not (rival := self._in_turn(server, choice) or server.rival):
            return None
        old, new = sorted((server, rival), key=lambda each: each.since)
        if new.offer or new.is_remembered or not (old.is_remembered or self._usual.is_settled(new.since)):
            return None
        new.rival = old
        self._servers.remember(new)
        text = f"clients take addresses from a new DHCP server, {new.address}, while {old.address} still serves"
        return accuse(self._devices, new, choice, [Reason("dhcp_server", new.address, text)], DHCP_SERVER, 2)

    def refused(self, refusal: Refusal, now: AppEvent | None = None) -> Finding | None:
        """The gateway disowns a lease that another server grants in its name."""
        self._refusals.put((refusal.mac, refusal.transaction), refusal)
        server, offer = self._answers.get((refusal.mac, refusal.transaction), (None, None))
        if not (server and offer) or server.asked or server.rival or abs(refusal.time - offer.time) > SAME_REQUEST:
            return None
        is_another = refusal.server != offer.server and refusal.src_mac != offer.src_mac
        if offer.relayed or not is_another or refusal.src_ip not in offer.routers:
            return None
        server.asked = True
        self._servers.remember(server)
        text = f"{offer.server} grants {offer.address} to a client, and the gateway {refusal.src_ip} refuses it"
        return accuse(self._devices, server, now or refusal, [Reason("dhcp_refused", offer.address, text)], TWO_SERVERS)

    def _in_turn(self, server: Server, event: AppEvent) -> Server | None:
        """The one that has served this subnet since `server` last did."""
        last = self._subnets.get((event.segment, server.subnet), server)
        self._subnets.put((event.segment, server.subnet), server)
        is_back = server.since < last.since or (server.is_remembered and last is not server)
        return last if is_back and event.time - last.last < IN_TURN else None

    def _answers_too(self, server: Server, offer: Offer) -> Server | None:
        """Another that has answered this very request."""
        first, answer = self._answers.get((offer.mac, offer.transaction), (server, offer))
        other_vlan = answer.segment and offer.segment and answer.segment != offer.segment
        if offer.time - answer.time > SAME_REQUEST or answer is offer or other_vlan:
            first, _ = self._answers.put((offer.mac, offer.transaction), (server, offer))
        return first if first.sender != server.sender else None

    def _are_appointed(self, one: Server, other: Server, time: int) -> bool:
        """Two relays, of one server or each on a gateway."""

        def is_gateway(offer: Offer | None) -> bool:
            return bool(offer and self._devices.gateways.standing(offer.segment, offer.src_ip, offer.src_mac, time))

        are_gateways = is_gateway(one.offer) and is_gateway(other.offer)
        return one.relayed and other.relayed and (one.address == other.address or are_gateways)

    def _compare(self, server: Server, rival: Server, offer: Offer, *, same_request: bool) -> Finding | None:
        true, false = sorted((rival, server), key=lambda each: self._suspicion(each, max(rival.since, server.since)))
        assert false.offer
        came_later = false.since - true.since > SAME_REQUEST
        is_new = came_later and (true.is_remembered or self._usual.is_settled(false.since))
        routers, resolvers = _other_router(true, false, came_later), _other_resolver(true, false, is_new)
        if not (routers or resolvers):
            if offer.resolvers and not false.rival:
                false.partner = true
            return None
        # Partners may treat single clients differently, and a server names no router to a client that asks for none.
        unproven = not same_request and (false.partner is true or true.partner is false or not true.routers)
        if false.rival is true is server or (unproven and not false.rival):
            return None
        if came_later and (routers or is_new or false.address not in false.offer.resolvers):
            false.rival = true
            self._servers.remember(false)
            return accuse(self._devices, false, offer, routers + resolvers, DHCP_SERVER, 1 if routers else 2)
        if false.asked:
            return None
        for each in (true, false):
            each.asked = True
            self._servers.remember(each)
        both = " and ".join(f"{each.address} ({each.sender})" for each in (false, true))
        doubt = Reason("dhcp_servers", true.address, f"the two are {both}, and neither is known to be new")
        return accuse(self._devices, false, offer, [*routers, *resolvers, doubt], TWO_SERVERS)

    def _suspicion(self, server: Server, met: int) -> tuple[int, ...]:
        """What speaks against one of two servers, the weightiest first."""
        offer = server.offer
        assert offer
        met = max(met, offer.time) if server.is_remembered else met
        routers = (self._devices.at(offer.segment, address, offer.time) for address in offer.routers)
        return (
            server.rival is not None,
            not server.is_remembered,
            not any(router and router.is_shared_at(met) for router in routers),
            server.since > met - SAME_REQUEST,
            not server.relayed,
            not any(map(is_customary, offer.routers)),
            not set(offer.resolvers[:1]) <= set(offer.routers),
            -server.since,
        )


def accuse(
    devices: Directory,
    server: Server,
    now: AppEvent,
    reasons: list[Reason],
    family: Family,
    severity: Severity | None = None,
) -> Finding:
    """A finding about a server, at the time of `now`. A relay's or a client's MAC is never given as the server's."""
    when = {"time": now.time, "stamp": now.stamp, "severity": severity}
    if offer := server.offer:
        source = offer.server if offer.relayed or offer.src_ip == "0.0.0.0" else offer.src_ip
        return finding(family, offer, reasons, 0 if offer.relayed else None, src_ip=source, **when)
    holder = devices.at(now.segment, server.address, now.time)
    ends = {"src_ip": server.address, "dest_ip": "255.255.255.255", "src_port": 67, "dest_port": 68}
    return finding(family, now, reasons, holder.mac if holder else 0, **ends, **when)


def _differs(kind: str, given: str, true: Server, usual: dict[str, int]) -> list[Reason]:
    theirs = ", ".join(usual) or "none"
    text = f"a second DHCP server hands out {given} as {kind}, where {true.address} hands out {theirs}"
    return [Reason(f"dhcp_{kind}", given, text)]


def _other_router(true: Server, false: Server, came_later: bool) -> list[Reason]:
    """A boot server names no router at all, which says nothing against the one that it was first heard with."""
    assert false.offer
    others = [each for each in (*false.offer.routers[:1], *false.offer.next_hops) if each not in true.routers]
    return _differs("router", others[0], true, true.routers) if others and (true.routers or came_later) else []


def _other_resolver(true: Server, false: Server, is_new: bool) -> list[Reason]:
    """The halves of a pair may each name themselves first."""
    assert false.offer
    is_half = true.address in true.resolvers and true.address not in true.routers and not is_new
    expected = {*true.resolvers, *true.routers, *([false.address] if is_half else [])}
    others = [each for each in false.offer.resolvers[:1] if each not in expected]
    return _differs("resolver", others[0], true, true.resolvers) if others and (true.resolvers or true.routers) else []
