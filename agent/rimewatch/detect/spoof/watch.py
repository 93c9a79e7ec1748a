"""The spoof watch as a detector: hands each event to the part that judges it."""

from collections.abc import Callable, Iterator
from typing import Any

from rimewatch.detect.detector import Detector, Site
from rimewatch.detect.spoof.dhcp import Servers
from rimewatch.detect.spoof.families import ADVICE
from rimewatch.detect.spoof.names import DnsAnswers, LocalNames
from rimewatch.detect.spoof.neighbours import Neighbours
from rimewatch.detect.spoof.routers import Routers
from rimewatch.detect.spoof.starvation import Starvation
from rimewatch.incidents.finding import Finding
from rimewatch.meter.app.link.dhcp import Discover, Offer
from rimewatch.meter.app.link.dhcp6 import Offer6, Solicit
from rimewatch.meter.app.link.ndp import NeighbourClaim, RouterAdvert
from rimewatch.meter.app.names.forgery import Conflict, InwardAnswer
from rimewatch.meter.app.names.local_names import LocalName
from rimewatch.meter.layout import Step


class SpoofWatch(Detector):
    name = "spoof"
    families = ADVICE

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        devices = site.devices
        self._servers, self._starvation = Servers(devices), Starvation(devices)
        self._routers, self._dns = Routers(devices, self._servers.hands_out), DnsAnswers(devices)
        self._judges: dict[type, Callable[[Any], Finding | None]] = {
            Offer: self._offer,
            Discover: self._starvation.take,
            RouterAdvert: self._routers.take,
            Solicit: self._routers.solicited,
            Offer6: self._routers.offered,
            NeighbourClaim: Neighbours(devices).take,
            LocalName: LocalNames().take,
            Conflict: self._dns.conflict,
            InwardAnswer: self._inward,
        }
        self.events = tuple(self._judges)
        self._started = False

    def observe(self, step: Step) -> Iterator[Finding]:
        if not self._started and len(step.packets):
            self._started, self._routers.listening_since = True, int(step.packets["time"][0])
        for event in step.events:
            if judge := self._judges.get(type(event)):
                if self._starvation.waiting:
                    yield from self._starvation.review(event.time)
                if found := judge(event):
                    yield found
        if self._starvation.waiting and not step.last:  # at the end of the input, silence says nothing
            yield from self._starvation.review(step.time)

    def _offer(self, offer: Offer) -> Finding | None:
        self._starvation.offered(offer)
        return self._servers.take(offer)

    def _inward(self, answer: InwardAnswer) -> Finding | None:
        return self._dns.inward(answer, self._servers.hands_out(answer.src_ip))
