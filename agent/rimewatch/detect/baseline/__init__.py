"""What is particular to one site: its silencing rules and its baseline of normal traffic."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from rimewatch.detect.detector import Detector
from rimewatch.detect.model.families import KNOWN
from rimewatch.errors import InputError
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.rules import Rule, Rules

if TYPE_CHECKING:
    from rimewatch.detect.baseline.keeper import Keeper

BASELINE_NAME = "baseline.json"  # in the daemon's state folder


class SiteSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    learn: bool = False  # the daemon learns a baseline by itself if it has none
    learn_days: Annotated[float, msgspec.Meta(gt=0, le=365)] = 8.0  # of observed traffic; eight take in weekly jobs
    rules: Annotated[tuple[Rule, ...], msgspec.Meta(max_length=1000)] = ()

    def check_families(self, classes: Iterable[str]) -> None:
        """Refuse a rule that a misspelt family would leave without effect. `classes` are the model's."""
        known = sorted({*KNOWN, "arp_spoof", "anomaly", *map(str.casefold, classes)})
        for number, rule in enumerate(self.rules):
            for name in rule.conditions()["family"]:
                if name.strip().casefold() not in known:
                    raise InputError(
                        f"bad value for `site.rules[{number}].family`: {name!r} is none of {', '.join(known)}"
                    )


class Site:
    def __init__(self, settings: SiteSettings, baseline: Path | None, state_dir: Path | None) -> None:
        self.detectors: list[Detector] = []
        self._named, self._state_dir = baseline, state_dir
        self._keeper: Keeper | None = None
        self._rules = Rules()
        self.reconfigure(settings)

    def silenced(self, finding: Finding) -> bool:
        return self._rules.silence(finding)

    def reconfigure(self, settings: SiteSettings) -> None:
        path = self._named or (self._state_dir and self._state_dir / BASELINE_NAME)
        if self._keeper:
            self._keeper.refresh()
        elif path and (self._named or settings.learn or path.exists()):
            from rimewatch.detect.baseline.keeper import Keeper  # a site without a baseline does not pay for one

            self._keeper = Keeper(path, self._state_dir, settings.learn, self._gather_rules)
        self._settings = settings
        self._gather_rules()
        if self._keeper:
            watch = self._keeper.watch
            watch.goal_s = settings.learn_days * 86400
            self.detectors = [watch] if settings.learn or not watch.baseline.learning else []

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = {"rules": self._rules.status()}
        if self._keeper:
            status["baseline"] = self._keeper.status()
            if not self.detectors:
                status["baseline"]["summary"] += "; paused until `site.learn` is on"
        return status

    def close(self) -> None:
        if self._keeper and self.detectors:
            self._keeper.close()

    def _gather_rules(self) -> None:
        self._rules.replace([*self._settings.rules, *(self._keeper.watch.baseline.rules if self._keeper else ())])


def open_site(settings: SiteSettings, baseline: Path | None, state_dir: Path | None) -> Site:
    """`state_dir` is None in a replay, which learns nothing and writes nothing."""
    return Site(settings, baseline, state_dir)
