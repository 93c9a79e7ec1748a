"""The detector that scores samples with a bundle."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from rimewatch.detect.model.bundle import Bundle, Manifest
from rimewatch.detect.model.explain import MOST, reasons
from rimewatch.detect.model.families import MALFUNCTION
from rimewatch.detect.model.found import found_open
from rimewatch.errors import InputError
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.flow.catalogue import FEATURES, METER_SETTINGS
from rimewatch.meter.layout import Answered, Opening, Rows, Step, address, mac

TCP = 6
ICMP_PROTOCOLS = (1, 58)


class Scored(NamedTuple):
    """One batch of verdicts, for telemetry."""

    rows: Rows
    verdicts: Rows
    scores: Rows
    classes: list[str]
    inference_us: float  # for the whole batch
    stamp: int  # the engine's wall clock when the batch was cut


def judge(probabilities: Rows, benign: int) -> tuple[Rows, Rows]:
    """Each row's likeliest class and its score.

    An attack's score is its probability against benign alone, so doubt between two attacks does not hide both.
    """
    verdicts = probabilities.argmax(axis=1)
    best = probabilities[np.arange(len(verdicts)), verdicts]
    return verdicts, np.where(verdicts == benign, best, best / (best + probabilities[:, benign]))


def check_deployable(bundle: Bundle) -> None:
    manifest: Manifest = bundle.manifest
    unknown = [name for name in manifest.features if name not in FEATURES]
    if unknown:
        more = f" and {len(unknown) - 8} more" if len(unknown) > 8 else ""
        raise InputError(f"{bundle.folder}: the meter cannot compute {', '.join(unknown[:8])}{more}")
    for name, trained in manifest.meter.items():
        if METER_SETTINGS.get(name) != trained:
            ours = f"has {METER_SETTINGS[name]:g}" if name in METER_SETTINGS else "has no such setting"
            raise InputError(f"{bundle.folder}: trained with {name} = {trained:g}, but this meter {ours}; retrain it")
    if not manifest.deployable:
        raise InputError(f"{bundle.folder}: not deployable, as its table's columns do not mean what the meter's do")


class ModelDetector:
    def __init__(self, bundle: Bundle, on_scored: Callable[[Scored], None] | None = None) -> None:
        check_deployable(bundle)
        manifest = bundle.manifest
        self.bundle = bundle
        self.wants_finished = manifest.scores == "flows"
        self._on_scored = on_scored
        self._benign = manifest.classes.index(manifest.benign)
        self._families = {manifest.classes.index(family.name): family for family in manifest.families}
        self._thresholds = np.full(len(manifest.classes), np.inf)
        for index, family in self._families.items():
            self._thresholds[index] = family.threshold

    def observe(self, step: Step) -> Iterator[Finding]:
        rows, values = step.finished if self.wants_finished else step.snapshots
        if not len(rows):
            return
        values = values.astype(np.float32)
        began = time.perf_counter_ns()
        probabilities = self.bundle.score(values)
        inference_us = (time.perf_counter_ns() - began) / 1000
        verdicts, scores = judge(probabilities, self._benign)
        if self._on_scored:
            self._on_scored(Scored(rows, verdicts, scores, self.bundle.manifest.classes, inference_us, step.stamp))
        flagged = np.flatnonzero(scores >= self._thresholds[verdicts])
        for fields, place in zip(rows[flagged].tolist(), flagged.tolist(), strict=True):
            row = SimpleNamespace(**dict(zip(rows.dtype.names or (), fields, strict=True)))
            verdict = int(verdicts[place])
            icmp = row.proto in ICMP_PROTOCOLS
            yield Finding(
                family=self._families[verdict],
                time=row.time,
                stamp=row.stamp,
                src_ip=address(row.src_hi, row.src_lo),
                dest_ip=address(row.dst_hi, row.dst_lo),
                proto=row.proto,
                score=float(scores[place]),
                reasons=partial(self._reasons, values[place].copy(), verdict, row, step.answered),
                reminds=self._families[verdict].name != MALFUNCTION,
                model=self.bundle.label,
                src_port=row.icmp_type if icmp else row.src_port,
                dest_port=row.icmp_code if icmp else row.dst_port,
                segment=row.segment,
                src_mac=mac(row.src_mac),
                verified=row.proto == TCP and row.opening == Opening.REQUEST and bool(row.src_bytes and row.dst_bytes),
                flows=row.weight,
                sources=row.sources,
                targets=row.targets,
                latency_us=inference_us / len(rows),
            )

    def _reasons(
        self, values: Rows, verdict: int, row: SimpleNamespace, answered: Callable[..., list[Answered]]
    ) -> list[Reason]:
        found = found_open(answered, row) if self._families[verdict].name == "scan" else []
        return reasons(self.bundle, values, verdict)[: MOST - len(found)] + found
