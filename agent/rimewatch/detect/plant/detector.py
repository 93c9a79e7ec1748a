"""The plant watch as a detector. A network without industrial traffic never imports the watch itself."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from rimewatch.detect.detector import Detector, Site
from rimewatch.detect.plant.families import ADVICE
from rimewatch.incidents.finding import Finding
from rimewatch.meter.app.ics.requests import EVENTS
from rimewatch.meter.layout import Step

if TYPE_CHECKING:
    from rimewatch.detect.plant.watch import Watch


class PlantDetector(Detector):
    name = "plant"
    families = ADVICE
    events = EVENTS
    counted = {"overloaded_seconds": "seconds in which new industrial requests came too fast for all to be judged"}

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._watch: Watch | None = None

    def observe(self, step: Step) -> Iterable[Finding]:
        events = step.of(*EVENTS) if step.events else ()
        if self._watch is None:
            if not events:
                return ()
            from rimewatch.detect.plant.watch import Watch

            self._watch = Watch(self.site)
        return self._watch.observe(events, step)

    def counters(self) -> Mapping[str, float]:
        return {"overloaded_seconds": self._watch.overloads if self._watch else 0}

    def troubles(self) -> Mapping[str, str]:
        if self._watch and (protocol := self._watch.overloaded()):
            return {"overload": f"new {protocol} requests come too fast for all to be judged"}
        return {}
