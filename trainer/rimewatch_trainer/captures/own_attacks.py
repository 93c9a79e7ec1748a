"""With too few origins to leave one out, a bundle is at least made to catch the attacks that it was taught."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rimewatch.detect.model.bundle import Bundle
from rimewatch.errors import InputError
from rimewatch.incidents.finding import Family
from rimewatch.text import counted
from rimewatch_trainer.captures.attacks import LabelledCapture
from rimewatch_trainer.captures.examples import Examples
from rimewatch_trainer.captures.thresholds import peaks
from rimewatch_trainer.captures.validation import THRESHOLDS


class OwnAttacks(NamedTuple):
    families: list[Family]
    figures: dict[str, int]
    misses: list[str]  # each with its cause

    def headline(self) -> str:
        text = "{caught} of {attacks} attacks caught; {benign_with_alarm} of {benign} benign captures alarmed."
        return text.format(**self.figures)


def catch_own_attacks(bundle: Bundle, captures: Sequence[LabelledCapture], examples: Examples, jobs: int) -> OwnAttacks:
    """Lower each threshold where that catches more and alarms no more. A bundle that catches nothing is refused."""
    families = list(bundle.manifest.families)
    levels = sorted({*THRESHOLDS.round(4).tolist(), *(family.threshold for family in families)})
    found = peaks(bundle, captures, levels, jobs)
    quiet = [most[0] for capture, most in zip(captures, found, strict=True) if not capture.attacks]
    alarmed, attacks, misses = np.zeros(len(quiet), bool), 0, []
    for place, family in enumerate(families):
        taught = [
            (number, most[accused, place])
            for number, most in enumerate(found)
            for accused, attack in enumerate(captures[number].attacks, 1)
            if attack.family == family.name
        ]
        caught = sum((most >= family.evidence for _, most in taught), np.zeros(len(levels), int))
        alarms = np.array([most[place] >= family.evidence for most in quiet], bool).reshape(-1, len(levels))
        validated = levels.index(family.threshold)
        allowed = [level for level in range(validated + 1) if alarms[:, level].sum() <= alarms[:, validated].sum()]
        level = max(allowed, key=lambda level: (caught[level], level))
        if level < validated:  # the middle of what works, as the next attack will not score just as this one did
            works = [other for other in allowed if caught[other] == caught[level]]
            level = works[len(works) // 2]
        families[place] = replace(family, threshold=levels[level])
        alarmed, attacks = alarmed | alarms[:, level], attacks + len(taught)
        misses += [
            f"{captures[number].name}: {_cause(family, most[0], examples, number)}"
            for number, most in taught
            if most[level] < family.evidence
        ]
    if len(misses) == attacks:
        raise InputError(f"no bundle was written, as it would miss its own attack. {misses[0]}")
    figures = {"attacks": attacks, "caught": attacks - len(misses), "benign": len(quiet)}
    return OwnAttacks(families, figures | {"benign_with_alarm": int(alarmed.sum())}, misses)


def _cause(family: Family, flagged: int, examples: Examples, capture: int) -> str:
    """`flagged` is the most evidence at the lowest threshold."""
    data, needs = examples.data, f"an incident takes {family.evidence} within {family.window_s:g} s"
    if flagged >= family.evidence:
        return f"any threshold that catches its {family.name} also alarms on a benign capture"
    ours = (examples.captures == capture) & (data.labels == data.classes.index(family.name))
    if (looks := np.bincount(examples.runs[ours]).max(initial=0)) < family.evidence:
        return f"its {family.name} is so short that it gives {counted(looks, 'snapshot')}, and {needs}"
    return (
        f"the model tells only {counted(flagged, 'snapshot')} of its {family.name} from the benign traffic, "
        f"and {needs}; give a longer capture of it, or a recipe with other features"
    )
