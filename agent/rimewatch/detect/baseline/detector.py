"""The baseline as a detector. A run without one imports none of the rest of this package."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rimewatch.detect.baseline.families import ADVICE
from rimewatch.detect.baseline.settings import BASELINE_NAME, SiteSettings
from rimewatch.detect.detector import Detector, Site
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.app.arp import Claim
from rimewatch.meter.app.dhcp import HostName, Lease
from rimewatch.meter.app.dns import Resolved
from rimewatch.meter.layout import Step

if TYPE_CHECKING:
    from rimewatch.detect.baseline.store import Store
    from rimewatch.detect.baseline.watch import Watch


class BaselineDetector(Detector):
    name = "baseline"
    families = ADVICE
    section, Settings = "site", SiteSettings
    counted = {"contacts_shed": "contacts that came too fast to be learned or judged"}

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._store: Store | None = None
        self._settings = SiteSettings()
        self.watch: Watch
        self._has_watch = False

    def configure(self, settings: SiteSettings) -> None:
        if self._store:
            self._store.refresh()
        elif not self._has_watch:
            self._open(settings)
        self._settings = settings
        self._gather_rules()
        self.follows_incidents = self._has_watch
        if self._store:
            self.watch.goal_s = settings.learn_days * 86400
            self.follows_incidents = settings.learn or not self.watch.baseline.learning
        self.events = (Claim, HostName, Lease, Resolved) if self.follows_incidents else ()

    def follow(self, incident: Incident, findings: Sequence[Finding], opened: bool) -> None:
        if findings[0].model != self.name:
            self.watch.follow(incident, findings, opened)

    def review(self, step: Step, until: int) -> Iterable[Finding]:
        return self.watch.review(step, until)

    def counters(self) -> Mapping[str, float]:
        return {"contacts_shed": self.watch.shed()["contacts"]} if self._has_watch else {}

    def status(self) -> dict[str, Any] | None:
        if not self._store:
            return None
        status = self._store.status()
        if not self.follows_incidents:
            status["summary"] += "; paused until `site.learn` is on"
        return status

    def close(self) -> None:
        if self._store and self.follows_incidents:
            self._store.close()

    def _open(self, settings: SiteSettings) -> None:
        given, state_dir = self.site.baseline, self.site.state_dir
        if given is not None and not isinstance(given, Path):
            from rimewatch.detect.baseline.watch import Watch

            self.watch, self._has_watch = Watch(given), True
            return
        path = given or (state_dir and state_dir / BASELINE_NAME)
        if path and (given or settings.learn or path.exists()):
            from rimewatch.detect.baseline.store import Store

            self._store = Store(path, state_dir, settings.learn, self._gather_rules)
            self.watch, self._has_watch = self._store.watch, True

    def _gather_rules(self) -> None:
        self.site.rules.replace([*self._settings.rules, *(self.watch.baseline.rules if self._has_watch else ())])
