"""The `site` section of the configuration."""

from typing import Annotated

import msgspec

from rimewatch.incidents.rules import Rule

BASELINE_NAME = "baseline.json"  # in the daemon's state folder


class SiteSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    learn: bool = True  # the daemon learns a baseline by itself if it has none
    baseline: str | None = None  # one made by `rimewatch learn`, in place of the daemon's own
    learn_days: Annotated[float, msgspec.Meta(gt=0, le=365)] = 8.0  # of listening; eight take in weekly jobs
    rules: Annotated[tuple[Rule, ...], msgspec.Meta(max_length=1000)] = ()
