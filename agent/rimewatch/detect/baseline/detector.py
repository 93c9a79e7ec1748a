"""The baseline as a detector. A run without one imports none of the rest of this package."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rimewatch.detect.baseline.families import ADVICE
from rimewatch.detect.baseline.settings import SiteSettings
from rimewatch.detect.detector import Detector, Site
from rimewatch.eve import notice
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.app.names.dns import Resolved
from rimewatch.meter.flow.beacons import Beat
from rimewatch.meter.layout import NEVER, SECOND, Step
from rimewatch.text import counted

if TYPE_CHECKING:
    from rimewatch.detect.baseline.sections import Section
    from rimewatch.detect.baseline.watch import Watch

LINGER = 600 * SECOND  # a trouble that comes of one moment lasts this long


class BaselineDetector(Detector):
    name = "baseline"
    families = ADVICE
    section, Settings = "site", SiteSettings
    counted = {
        "contacts_shed": "contacts that came too fast to be learned or judged",
        "changes_shed": "new contacts that came too fast to be reported; each is judged again when it recurs",
        "changes_muted": "contacts not reported because their device had used up the day's quota",
    }

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.watch: Watch | None = None
        self._settings = SiteSettings()
        self._was_learning = False

    def configure(self, settings: SiteSettings) -> None:
        self._settings = settings
        self.adopt()
        paused = self.site.is_kept and not settings.learn and self.watch and self.watch.baseline.learning
        self.follows_incidents = self.watch is not None and not paused
        self.events = (Resolved, Beat) if self.follows_incidents else ()

    def adopt(self) -> None:
        """Judge by the site's baseline, if that is another one now."""
        site, baseline = self.site, self.site.baseline
        if baseline is None:
            self.watch = None
        elif self.watch is None or self.watch.baseline is not baseline:
            from rimewatch.detect.baseline.changes import ChangeLog
            from rimewatch.detect.baseline.watch import Watch

            logs = site.changes, self.watch and self.watch.reporter.log, ChangeLog(baseline=baseline.id)
            log, site.changes = next(each for each in logs if each and each.baseline == baseline.id), None
            log.forget_accepted(baseline)
            for name, values in baseline.memory.items():
                site.memory[name].update(values | site.memory[name])
            if self.watch:
                self.watch.adopt(baseline, log)
            else:
                self.watch = Watch(baseline, site.devices, log)
            self._was_learning = baseline.learning
        self.wakes_at = 0 if self.watch else NEVER
        if self.watch and site.is_kept:
            self.watch.goal_s, self.watch.on_tick = self._settings.learn_days * 86400, self._tell_of_learning
        site.rules.replace([*self._settings.rules, *(baseline.rules if baseline else ())])

    def section_of(self, name: str) -> "Section | None":
        """Another detector's part of the baseline, if there is one. Ask anew in each step, as it may be replaced."""
        return self.watch.section(name) if self.watch and self.follows_incidents else None

    def follow(self, incident: Incident, findings: Sequence[Finding], opened: bool) -> None:
        if self.watch:
            self.watch.follow(incident, findings, opened)

    def review(self, step: Step, until: int) -> Iterable[Finding]:
        return self.watch.review(step, until) if self.watch else ()

    def counters(self) -> Mapping[str, float]:
        if not (watch := self.watch):
            return {}
        shed = {"contacts_shed": watch.meter.shed, "changes_shed": watch.reporter.shares.shed}
        return shed | {"changes_muted": watch.reporter.muted}

    def troubles(self) -> Mapping[str, str]:
        if not (watch := self.watch):
            return {}
        baseline, now = watch.baseline, watch.reporter.now
        crowded = watch.crowded()
        troubles = {
            "damaged": baseline.after_damage
            and "the baseline was lost to damage, so no device is judged until the site has been learned again",
            "full": baseline.full and "the baseline has no room for more devices, so new ones are not reported",
            "habits": crowded
            and f"the habits of {counted(len(crowded), 'device')} did not fit the baseline, and are not judged: "
            + ", ".join(crowded[:3]),
            "shed": now - (watch.missed_at or -LINGER) < LINGER
            and "more hosts make contacts than the baseline can follow, so it misses some",
            "outage": watch.silence.trouble,
        } | {name: f"the baseline's `{name}` section is full" for name, part in watch.sections.items() if part.full}
        return {kind: text for kind, text in troubles.items() if isinstance(text, str)}

    def status(self) -> dict[str, Any] | None:
        if not (watch := self.watch):
            return None
        baseline = watch.lately()
        figures = {"observed_s": baseline.observed_s, "goal_s": watch.goal_s, "learning": baseline.learning}
        proposed, changes = len(baseline.proposed()), len(watch.reporter.log.waiting())
        summary = baseline.summary(watch.goal_s)
        if baseline.exposures:
            summary += f"; {counted(len(baseline.exposures), 'service')} open to the outside"
        if proposed or changes:
            summary += f"; waiting for `rimewatch accept`: changes {changes}, proposed rules {proposed}"
        if not self.follows_incidents:
            summary += "; paused until `site.learn` is on"
        counts = {"changes": changes, "proposed": proposed, "exposures": len(baseline.exposures)}
        return {"summary": summary, **baseline.census(), **figures, **counts, "shed": {"contacts": watch.meter.shed}}

    def _tell_of_learning(self, now: int) -> None:
        if self._was_learning and (status := self.watch and not self.watch.baseline.learning and self.status()):
            self._was_learning = False
            message = f"learning has ended, and devices are now judged: {status['summary']}"
            self.site.notify(notice("warning", message, kind="learned", active=False))
