"""The spoof watch as a detector: hands each event to the part that judges it."""

from collections.abc import Callable, Iterator
from typing import Any

from rimewatch.detect.arp.watch import ArpWatch
from rimewatch.detect.detector import Detector, Site
from rimewatch.detect.spoof.defections import Defections
from rimewatch.detect.spoof.dhcp import Rivals
from rimewatch.detect.spoof.dhcp_servers import Servers
from rimewatch.detect.spoof.families import ADVICE
from rimewatch.detect.spoof.names import DnsAnswers, LocalNames
from rimewatch.detect.spoof.neighbours import Neighbours
from rimewatch.detect.spoof.routers import Routers
from rimewatch.detect.spoof.starvation import Starvation
from rimewatch.detect.spoof.usual import Usual
from rimewatch.incidents.finding import Finding
from rimewatch.meter.app.link.dhcp import Choice, Discover, Offer, Refusal
from rimewatch.meter.app.link.dhcp6 import Offer6, Solicit
from rimewatch.meter.app.link.ndp import NeighbourClaim, RouterAdvert
from rimewatch.meter.app.names.forgery import Conflict, InwardAnswer
from rimewatch.meter.app.names.local_names import LocalName
from rimewatch.meter.layout import Step

CLIENT_PORT = 68


class SpoofWatch(Detector):
    name = "spoof"
    families = ADVICE

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        devices, usual = site.devices, Usual(site)
        self._usual, self._servers, self._starvation = usual, Servers(usual), Starvation(devices)
        self._rivals = Rivals(devices, self._servers, usual)
        self._defections = Defections(devices, self._servers, usual)
        routers = Routers(devices, self._servers.hands_out, usual)
        self._dns = DnsAnswers(devices, usual, lambda mac, time: site.detector(ArpWatch).spoofer(mac, time))
        self._judges: dict[type, Callable[[Any], Finding | None]] = {
            Offer: self._offer,
            Choice: self._choice,
            Refusal: self._rivals.refused,
            Discover: self._starvation.take,
            RouterAdvert: routers.take,
            Solicit: routers.solicited,
            Offer6: routers.offered,
            NeighbourClaim: Neighbours(devices).take,
            LocalName: LocalNames().take,
            Conflict: self._dns.conflict,
            InwardAnswer: self._inward,
        }
        self.events = tuple(self._judges)
        self._next_listen = 0

    def observe(self, step: Step) -> Iterator[Finding]:
        if len(step.packets):
            if self._usual.began is None:
                self._usual.begin(int(step.packets["time"][0]))
                self._servers.recall()
            self._next_listen = self._usual.listen(step.time)
        for event in step.of(*self.events):
            if self._starvation.waiting or self._defections.waiting:
                yield from self._review(step, event.time)
            if found := self._judges[type(event)](event):
                yield found
        if not step.last:  # at the end of the input, silence says nothing
            yield from self._review(step, step.time)
        self.wakes_at = 0 if self._starvation.waiting or self._defections.waiting else self._next_listen

    def _review(self, step: Step, until: int) -> list[Finding]:
        found = list(self._starvation.review(until))
        return [*found, *self._defections.review(step.packets, until)] if self._defections.waiting else found

    def _offer(self, offer: Offer) -> Finding | None:
        self._starvation.offered(offer)
        if offer.dst_port != CLIENT_PORT:  # on its way to a relay, which will pass it on
            return None
        found = self._rivals.offered(server := self._servers.offering(offer), offer)
        self._servers.remember(server)
        return found

    def _choice(self, choice: Choice) -> Finding | None:
        self._defections.chosen(server := self._servers.chosen(choice), choice)
        found = self._rivals.chosen(server, choice)
        self._servers.remember(server)
        return found

    def _inward(self, answer: InwardAnswer) -> Finding | None:
        return self._dns.inward(answer, self._servers.hands_out(answer.src_ip))
