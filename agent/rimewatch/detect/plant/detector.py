"""The plant watch as a detector. A network without industrial traffic never imports the watch itself."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rimewatch.detect.detector import Detector, Site
from rimewatch.detect.plant.families import ADVICE
from rimewatch.detect.plant.hammering import Hammering
from rimewatch.detect.plant.refusals import refusals
from rimewatch.detect.plant.search import MAX_REFUSALS, Search
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.app.ics.requests import EVENTS
from rimewatch.meter.layout import Step

if TYPE_CHECKING:
    from rimewatch.detect.plant.watch import Watch


class PlantDetector(Detector):
    name = "plant"
    families = ADVICE
    events = EVENTS
    follows_incidents = True
    counted = {"overloaded_seconds": "seconds in which new industrial requests came too fast for all to be judged"}

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._watch: Watch | None = None
        self._search, self._hammering = Search(site.devices), Hammering(site.devices)
        self._hammered: list[Finding] = []

    def observe(self, step: Step) -> Iterable[Finding]:
        events = step.of(*EVENTS) if step.events else ()
        if self._watch is None and events:
            from rimewatch.detect.plant.watch import Watch

            self._watch = Watch(self.site)
        found = self._watch.observe(events, step) if self._watch else []
        if places := refusals(step.packets, MAX_REFUSALS):
            found += self._search.observe(step.packets[places])
        return found

    def follow(self, incident: Incident, findings: Sequence[Finding], opened: bool) -> None:
        self._hammered += filter(None, map(self._hammering.take, findings))

    def review(self, step: Step, until: int) -> Iterable[Finding]:
        found, self._hammered = self._hammered, []
        return found

    def counters(self) -> Mapping[str, float]:
        return {"overloaded_seconds": self._watch.overloads if self._watch else 0}

    def troubles(self) -> Mapping[str, str]:
        if self._watch and (protocol := self._watch.overloaded()):
            return {"overload": f"new {protocol} requests come too fast for all to be judged"}
        return {}
