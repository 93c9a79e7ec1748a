"""What is particular to one site: its silencing rules and its baseline of normal traffic."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from rimewatch.detect.seam import Detector, Finding
from rimewatch.site.rules import Rule, Rules


class SiteSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    learn: bool = False  # the daemon learns a baseline by itself if it has none
    learn_days: Annotated[float, msgspec.Meta(gt=0, le=365)] = 8.0  # of observed traffic; eight take in weekly jobs
    rules: Annotated[tuple[Rule, ...], msgspec.Meta(max_length=1000)] = ()


class Site:
    def __init__(self, settings: SiteSettings, baseline: Path | None, state_dir: Path | None) -> None:
        self.detectors: list[Detector] = []
        self._rules = Rules()
        self.reconfigure(settings)

    def silenced(self, finding: Finding) -> bool:
        return self._rules.silence(finding)

    def reconfigure(self, settings: SiteSettings) -> None:
        self._rules.replace(settings.rules)

    def status(self) -> dict[str, Any]:
        return {"rules": self._rules.status()}

    def close(self) -> None:
        pass


def open_site(settings: SiteSettings, baseline: Path | None, state_dir: Path | None) -> Site:
    """`state_dir` is None in a replay, which learns nothing and writes nothing."""
    return Site(settings, baseline, state_dir)
