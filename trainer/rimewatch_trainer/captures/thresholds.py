"""Sets what it takes to open an incident from benign captures, for a model that was trained on none."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import joblib
import numpy as np
from msgspec.structs import replace

from rimewatch.detect.model.bundle import Bundle
from rimewatch.incidents.finding import Family
from rimewatch.incidents.tracker import key_of
from rimewatch.meter.layout import SECOND, Rows
from rimewatch_trainer.captures.attacks import LabelledCapture
from rimewatch_trainer.captures.variations import read_packets
from rimewatch_trainer.rehearsal import findings

THRESHOLDS = (0.5, 0.7, 0.9, 0.97, 0.99, 0.997)
MARGIN = 2.0  # over the most flows that a benign host had flagged: the next network is not one of those seen
PATIENCE = 3  # a family may ask for this many times its usual evidence before its threshold rises instead


def quietened(bundle: Bundle, captures: Sequence[LabelledCapture], jobs: int) -> list[Family]:
    """The bundle's families, each just so strict that these benign captures stay well short of an incident."""
    highest = np.max([found[0] for found in peaks(bundle, captures, THRESHOLDS, jobs)], axis=0)
    families = []
    for family, own in zip(bundle.manifest.families, highest, strict=True):
        needed = [max(family.evidence, math.floor(MARGIN * peak) + 1) for peak in own]
        bearable = max(PATIENCE * family.evidence, min(needed))
        place = next(place for place, evidence in enumerate(needed) if evidence <= bearable)
        families.append(replace(family, threshold=THRESHOLDS[place], evidence=needed[place]))
    return families


def peaks(bundle: Bundle, captures: Sequence[LabelledCapture], thresholds: Sequence[float], jobs: int) -> list[Rows]:
    """For each capture, the most findings that would count towards one incident, by [accused, family, threshold].

    The accused are first anyone innocent, and then each of the capture's attacks.
    """
    job, parallel = joblib.delayed(_peaks), joblib.Parallel(jobs if len(captures) > 8 else 1)
    return parallel(job(bundle.folder, capture, thresholds) for capture in captures)


def _peaks(folder: Path, capture: LabelledCapture, thresholds: Sequence[float]) -> Rows:
    bundle, by_key = Bundle(folder), defaultdict(list)
    families = [replace(family, threshold=min(thresholds)) for family in bundle.manifest.families]
    bundle.manifest = replace(bundle.manifest, families=families)

    @lru_cache(maxsize=4096)
    def accused(*ends: str | None) -> list[int]:
        return [place for place, attack in enumerate(capture.attacks, 1) if attack.names(*ends)] or [0]

    for finding in findings(bundle, read_packets(capture.path)):
        for place in accused(finding.src_ip, finding.dest_ip, finding.src_mac):
            by_key[place, finding.family, key_of(finding)].append((finding.time, finding.score))
    most = np.zeros((1 + len(capture.attacks), len(families), len(thresholds)), int)
    for (place, family, _), found in by_key.items():
        times, scores = np.transpose(found)
        own = most[place, families.index(family)]
        for level, threshold in enumerate(thresholds):
            kept = times[scores >= threshold]
            within = np.searchsorted(kept, kept + family.window_s * SECOND, "right") - np.arange(len(kept))
            own[level] = within.max(initial=own[level])
    return most
