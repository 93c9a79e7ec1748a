"""A new IPv6 router or resolver, by advertisement or DHCPv6.

A router is new if we listened for longer than it pauses before we first heard it. The site's IPv4 router, a standby
that advertises what the first does, and a Thread border router, which is no way out, are all left alone. A new one
that takes nothing from the site's own is a question, asked once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rimewatch.detect.spoof.families import NEW_ROUTER, ROUTER, finding
from rimewatch.detect.spoof.usual import Usual
from rimewatch.incidents.finding import Finding, Reason, Severity
from rimewatch.meter.app.link.dhcp6 import Offer6, Solicit
from rimewatch.meter.app.link.ndp import RouterAdvert
from rimewatch.meter.layout import SECOND, AppEvent, mac
from rimewatch.recent import Recent, note
from rimewatch.site.directory import Directory

LONGEST_PAUSE = 1800 * SECOND  # between a router's advertisements (RFC 4861)
LEAST_LISTENED = 60 * SECOND
PAUSES = 3  # it is new if we had listened for this many of its own pauses ...
LEAST_ADVERTS = 5  # ... as measured over more than the quick ones that any router starts with
UNANSWERED = 30 * SECOND
MAX_ROUTERS = 64
FLOOD, FLOOD_WINDOW = 32, 5 * SECOND  # routers on one link: more than a mirror of many VLANs shows at once
ADVERTISEMENT = 134
PREFERENCES = {-1: "low", 0: "medium", 1: "high"}


@dataclass(slots=True)
class Router:
    since: int
    latest: RouterAdvert
    adverts: int = 1
    longest_pause: int = 0
    objections: list[Reason] | None = None  # None until it is judged

    @property
    def leads(self) -> bool:
        return bool(self.latest.lifetime_s or self.latest.resolvers)


class Routers:
    def __init__(self, devices: Directory, is_resolver: Callable[[str], bool], usual: Usual) -> None:
        self._devices, self._is_resolver, self._usual = devices, is_resolver, usual
        self._heard: Recent[int, dict[str, int]] = Recent(MAX_ROUTERS)  # who advertised lately, by segment
        self._accepted: Recent[str, Router] = Recent(MAX_ROUTERS)
        self._others: Recent[str, Router] = Recent(4 * MAX_ROUTERS)  # apart, so that a flood pushes out no true one
        self._solicited: Recent[int, int] = Recent(MAX_ROUTERS)  # when a client first sought a server, by segment
        self._servers: Recent[str, bool] = Recent(MAX_ROUTERS)  # whether each DHCPv6 server is false

    def _hands_out(self, resolver: str) -> bool:
        return any(resolver in router.latest.resolvers for router in self._accepted.values())

    def take(self, advert: RouterAdvert) -> Finding | None:
        key = _name(advert)
        router = self._accepted.get(key) or self._others.get(key)
        if not (router and router.latest.src_ip == advert.src_ip) and (flood := self._flood(advert, bool(router))):
            return flood
        if router is None or (not router.leads and key not in self._accepted):
            router = Router(advert.time, advert)
        else:
            router.longest_pause = max(router.longest_pause, advert.time - router.latest.time)
            router.latest, router.adverts = advert, router.adverts + 1
        if key in self._accepted:
            self._accepted.put(key, router)
            return None
        self._others.put(key, router)
        if router.leads and router.objections is None:
            router.objections = self._judge(router)
            if router.objections == []:
                self._accepted.put(key, self._others.pop(key))
                self._usual.keep("ipv6_routers", key)
        if not (router.leads and router.objections):
            return None
        present = [peer for peer in self._peers(router) if _is_present(peer, advert.time)]
        reasons, severity = _objections(advert, present) or router.objections, self._severity(router, present)
        if severity == NEW_ROUTER.severity:
            claim = [bool(advert.lifetime_s), *advert.resolvers]
            if self._usual.of("ipv6_routers").get(key) == claim:
                return None
            self._usual.keep("ipv6_routers", key, claim)
        # A flood of advertisements has a new MAC in each.
        crowd: dict[str, Any] = (
            {"key": "routers"} if len(self._others) > MAX_ROUTERS // 8 and router.adverts == 1 else {}
        )
        family = NEW_ROUTER if severity == NEW_ROUTER.severity else ROUTER
        return finding(family, advert, reasons, src_port=ADVERTISEMENT, dest_port=0, severity=severity, **crowd)

    def _severity(self, router: Router, present: list[RouterAdvert]) -> Severity:
        """A DNS filter advertises itself in the site's own prefix, and a first router takes nobody's traffic."""
        advert = router.latest
        redirects = any(all(each not in peer.resolvers for peer in present) for each in advert.resolvers)
        if any(set(advert.prefixes) <= set(peer.prefixes) for peer in present):
            is_new = self._usual.is_settled(router.since) or self._usual.listened_before
            return 2 if is_new and not self._is_appointed(advert) else 3
        displaces = bool(present and advert.lifetime_s)
        redirects = redirects and not self._is_appointed(advert)
        return 1 if displaces and redirects else 2 if displaces or redirects else 3

    def _is_appointed(self, event: AppEvent) -> bool:
        """The sender is the resolver that the site's DHCP server hands out."""
        device = self._devices.by_mac(event.src_mac)
        return device is not None and any(map(self._is_resolver, device.addresses))

    def _flood(self, advert: RouterAdvert, known_mac: bool) -> Finding | None:
        """This needs no time to learn who the routers are."""
        if note(self._heard.fetch(advert.segment, dict), advert.src_ip, advert.time, FLOOD_WINDOW) < FLOOD:
            return None
        text = f"advertised at least {FLOOD} different IPv6 routers within {FLOOD_WINDOW // SECOND} s"
        reasons, sender = [Reason("invented_routers", FLOOD, text)], advert.src_mac if known_mac else 0
        return finding(ROUTER, advert, reasons, sender, src_port=ADVERTISEMENT, dest_port=0, key="routers")

    def solicited(self, event: Solicit) -> None:
        self._solicited.fetch(event.segment, lambda: event.time)

    def offered(self, offer: Offer6) -> Finding | None:
        """A DHCPv6 server is new if a client had looked for one before, and it did not answer.

        One that leases link-local addresses is false whenever it came: it only wants to be taken as resolver.
        """

        def is_false() -> bool:
            unanswered = offer.time - self._solicited.get(offer.segment, offer.time) > UNANSWERED
            routes = any(router.latest.src_mac == offer.src_mac for router in self._accepted.values())
            own = offer.src_ip in offer.resolvers[:1] and not self._hands_out(offer.src_ip)
            is_known = _name(offer) in self._usual.of("dhcp6_servers")
            trusted = is_known or routes or self._is_appointed(offer) or self._is_the_sites(offer, offer.time)
            return own and (unanswered or offer.leases_link_local) and not trusted

        if not self._servers.fetch(_name(offer), is_false):
            self._usual.keep("dhcp6_servers", _name(offer))
            return None
        text = "a DHCPv6 server, which is not the site's router, hands out its own address as the resolver"
        severity = 1 if offer.leases_link_local else 2
        return finding(ROUTER, offer, [Reason("dhcp6_resolver", offer.src_ip, text)], severity=severity)

    def _judge(self, router: Router) -> list[Reason] | None:
        """What is wrong with a router; None if it is too early to say."""
        advert, peers, known = router.latest, self._peers(router), self._usual.of("ipv6_routers")
        if known.get(_name(advert)) is True or self._is_the_sites(advert, router.since):
            return []
        listened = self._usual.listened(router.since)
        if known and not peers:  # since the restart, none has been heard that it could be a standby of
            listened -= self._usual.listened_before
        present = [peer for peer in peers if _is_present(peer, router.since)]
        if any(_agree(advert, peer) or self._replaces(advert, peer) for peer in peers):
            return []
        outranks = bool(present) and advert.preference > max(peer.preference for peer in present)
        redirects = outranks and advert.src_ip in advert.resolvers
        if listened < LONGEST_PAUSE and not redirects:
            if listened < max(LEAST_LISTENED, PAUSES * router.longest_pause):
                return []
            if router.adverts < LEAST_ADVERTS:
                return None
        return _objections(advert, present)

    def _peers(self, router: Router) -> list[RouterAdvert]:
        """Those that were on its link before it, and are not suspect."""
        return [
            peer.latest
            for peer in (*self._accepted.values(), *islice(self._others.values(), MAX_ROUTERS))
            if peer.since < router.since and not peer.objections and peer.latest.segment == router.latest.segment
        ]

    def _replaces(self, advert: RouterAdvert, peer: RouterAdvert) -> bool:
        """The other router's IPv4 address has moved to it."""
        device, segment = self._devices.by_mac(advert.src_mac), advert.segment
        return device is not None and any(
            self._devices.at(segment, each, advert.time) is device
            and self._devices.at(segment, each, peer.time) is self._devices.by_mac(peer.src_mac) is not None
            for each in device.addresses
            if ":" not in each
        )

    def _is_the_sites(self, event: AppEvent, time: int) -> bool:
        """It carried other hosts' packets before it spoke up for IPv6."""
        device = self._devices.by_mac(event.src_mac)
        return device is not None and device.routes_at(time)


def _name(event: AppEvent) -> str:
    return f"{event.segment} {mac(event.src_mac) or event.src_ip}"


def _is_present(router: RouterAdvert, time: int) -> bool:
    return time - router.time < router.lifetime_s * SECOND


def _agree(advert: RouterAdvert, peer: RouterAdvert) -> bool:
    same_network = bool(advert.prefixes) and set(advert.prefixes) <= set(peer.prefixes)
    same_network |= advert.src_ip == peer.src_ip and advert.prefixes == peer.prefixes
    return same_network and set(advert.resolvers) <= set(peer.resolvers) and advert.preference <= peer.preference


def _objections(advert: RouterAdvert, present: list[RouterAdvert]) -> list[Reason]:
    reasons = []
    if advert.lifetime_s:
        beside = f"beside {present[0].src_ip}" if present else "where there was none"
        text = f"began to advertise itself as an IPv6 router of {PREFERENCES[advert.preference]} preference, {beside}"
        reasons.append(Reason("ipv6_router", advert.src_ip, text))
    if new := [each for each in advert.resolvers if not any(each in peer.resolvers for peer in present)]:
        reasons.append(Reason("ipv6_resolver", new[0], f"tells hosts to use {new[0]} as their resolver"))
    return reasons
