"""The baseline as a detector. A run without one imports none of the rest of this package."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rimewatch.detect.baseline.families import ADVICE
from rimewatch.detect.baseline.settings import BASELINE_NAME, SiteSettings
from rimewatch.detect.detector import Detector, Site
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.app.names.dns import Resolved
from rimewatch.meter.flow.beacons import Beat
from rimewatch.meter.layout import SECOND, Step
from rimewatch.site.device import Device
from rimewatch.text import counted

if TYPE_CHECKING:
    from rimewatch.detect.baseline.baseline import Profile
    from rimewatch.detect.baseline.sections import Section
    from rimewatch.detect.baseline.store import Store
    from rimewatch.detect.baseline.watch import Watch

LINGER = 600 * SECOND  # a trouble that comes of one moment lasts this long


class BaselineDetector(Detector):
    name = "baseline"
    families = ADVICE
    section, Settings = "site", SiteSettings
    counted = {
        "contacts_shed": "contacts that came too fast to be learned or judged",
        "changes_muted": "contacts not reported because their device had used up the day's quota",
    }

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.watch: Watch | None = None
        self._store: Store | None = None
        self._settings = SiteSettings()

    def configure(self, settings: SiteSettings) -> None:
        given = self.site.baseline or (Path(settings.baseline) if settings.baseline else None)
        if given is None or isinstance(given, Path):
            self._use_file(given, settings.learn)
        elif self.watch is None:
            from rimewatch.detect.baseline.watch import Watch

            self.watch = Watch(given, self.site.devices)
        self._settings = settings
        self._gather_rules()
        self.follows_incidents = self.watch is not None
        if self._store:
            self._store.watch.goal_s = settings.learn_days * 86400
            self.follows_incidents = settings.learn or not self._store.watch.baseline.learning
        self.events = (Resolved, Beat) if self.follows_incidents else ()

    def section_of(self, name: str) -> "Section | None":
        """Another detector's part of the baseline, if there is one. Ask anew in each step, as it may be replaced."""
        return self.watch.section(name) if self.watch and self.follows_incidents else None

    def profile(self, device: Device) -> "Profile | None":
        return self.watch.peers.profiles.get(device.id) if self.watch else None

    def follow(self, incident: Incident, findings: Sequence[Finding], opened: bool) -> None:
        if self.watch:
            self.watch.follow(incident, findings, opened)

    def review(self, step: Step, until: int) -> Iterable[Finding]:
        return self.watch.review(step, until) if self.watch else ()

    def counters(self) -> Mapping[str, float]:
        return (
            {"contacts_shed": self.watch.meter.shed, "changes_muted": self.watch.reporter.muted} if self.watch else {}
        )

    def troubles(self) -> Mapping[str, str]:
        if not (self._store and (watch := self.watch)):
            return {}
        baseline, now = watch.baseline, watch.reporter.now
        crowded = [watch.peers.label(each) for each in baseline.devices if each.overflowed and not each.browses]
        troubles = {
            "damaged": baseline.after_damage
            and f"{self._store.path} was damaged, so no device is judged until the site has been learned again",
            "full": baseline.full and "the baseline has no room for more devices, so new ones are not reported",
            "habits": crowded
            and f"the habits of {counted(len(crowded), 'device')} did not fit the baseline, and are not judged: "
            + ", ".join(crowded[:3]),
            "shed": now - (watch.missed_at or -LINGER) < LINGER
            and "more hosts make contacts than the baseline can follow, so it misses some",
            "outage": watch.silence.trouble,
        } | {name: f"the baseline's `{name}` section is full" for name, part in watch.sections.items() if part.full}
        return {kind: text for kind, text in troubles.items() if isinstance(text, str)} | self._store.troubles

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

    def _use_file(self, named: Path | None, learn: bool) -> None:
        own = self.site.state_dir and self.site.state_dir / BASELINE_NAME
        path = named or (own if own and (learn or own.exists()) else None)
        if self._store and self._store.path == (named or own):
            self._store.refresh()
            return
        store = None
        if path:
            from rimewatch.detect.baseline.store import Store

            store = Store(path, self.site, named is not None, self._gather_rules)
        self.close()
        self._store, self.watch = store, store.watch if store else None

    def _gather_rules(self) -> None:
        self.site.rules.replace([*self._settings.rules, *(self.watch.baseline.rules if self.watch else ())])
