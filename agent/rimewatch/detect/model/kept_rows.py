"""Bounded samples of the feature rows behind each incident, and of ordinary traffic, for feedback and drift."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from rimewatch.detect.model.bundle import Bundle
from rimewatch.detect.model.distribution import FEWEST_ROWS, Distribution
from rimewatch.incidents.finding import Finding
from rimewatch.meter.layout import SECOND, Rows
from rimewatch.recent import Recent

INCIDENT_ROWS, ORDINARY_ROWS = 64, 1024
OPEN_INCIDENTS = 256
DAY = 86400 * SECOND
DRIFTS = ("drift", "drift_since_first_day")
ORDINARY = ""  # in place of an incident's id


class EvenSample:
    """Every nth row of a stream. When it is full, every other row goes and n doubles."""

    def __init__(self, capacity: int) -> None:
        self.rows: list[Rows] = []
        self.changed = False
        self._capacity, self._stride, self._seen = capacity, 1, 0

    def add(self, values: Rows, places: Sequence[int] | Rows) -> None:
        """Offer the rows of `values` at these places."""
        first, self._seen = self._seen, self._seen + len(places)
        at = -first % self._stride
        while at < len(places):
            self.rows.append(values[places[at]].astype(np.float32))
            self.changed = True
            if len(self.rows) > self._capacity:
                self.rows, self._stride = self.rows[::2], 2 * self._stride
            at += self._stride - (first + at) % self._stride


class Kept(NamedTuple):
    incident: str
    model: str
    family: str
    features: list[str]
    values: Rows


class KeptRows:
    """Of one model. `memory` outlives the process, and holds the spread of the model's first day at this site."""

    def __init__(self, bundle: Bundle, memory: dict[str, Any]) -> None:
        self._bundle, self._memory = bundle, memory
        self._incidents: Recent[tuple[str, str], EvenSample] = Recent(OPEN_INCIDENTS)
        self._today, self._yesterday = EvenSample(ORDINARY_ROWS), list[Rows]()
        self._day_ends: int | None = None
        self._drift: dict[str, Any] = dict.fromkeys(DRIFTS)
        self._judged = 0  # rows of today at the latest judgement

    def add_ordinary(self, values: Rows, places: Sequence[int] | Rows, time: int) -> None:
        if self._day_ends is not None and time >= self._day_ends:
            self.end_day()
        self._day_ends = self._day_ends or time + DAY
        self._today.add(values, places)

    def add_evidence(self, incident: str, finding: Finding) -> None:
        sample = self._incidents.fetch((incident, finding.family.name), lambda: EvenSample(INCIDENT_ROWS))
        sample.add(finding.sample[None], [0])

    def end_day(self) -> None:
        self.drift()
        if len(rows := np.array(self._today.rows)) >= FEWEST_ROWS and self._bundle.label not in self._memory:
            self._memory[self._bundle.label] = msgspec.to_builtins(Distribution.of(rows, self._bundle.suspicion(rows)))
        self._yesterday, self._today, self._day_ends, self._judged = list(rows), EvenSample(ORDINARY_ROWS), None, 0

    def take_changed(self, *, ordinary: bool) -> Iterator[Kept]:
        label, features = self._bundle.label, self._bundle.manifest.features
        for (incident, family), sample in self._incidents.items():
            if sample.changed:
                sample.changed = False
                yield Kept(incident, label, family, features, np.array(sample.rows))
        if ordinary and len(rows := self._ordinary()):
            yield Kept(ORDINARY, label, "", features, rows)

    def drift(self) -> dict[str, Any]:
        """From the training rows, and from the first day. It is worked out anew as the sample changes."""
        if (
            abs(len(self._today.rows) - self._judged) >= FEWEST_ROWS // 4
            and len(rows := self._ordinary()) >= FEWEST_ROWS
        ):
            manifest, scores, self._judged = self._bundle.manifest, self._bundle.suspicion(rows), len(self._today.rows)
            first_day = msgspec.convert(self._memory.get(self._bundle.label), Distribution | None)
            for name, spread in zip(self._drift, (manifest.distribution, first_day), strict=True):
                self._drift[name] = spread and spread.drift(manifest.features, rows, scores)
        return dict(self._drift)

    def _ordinary(self) -> Rows:
        """Yesterday's too, so that a night alone is not taken for drift."""
        return np.array(self._yesterday + self._today.rows)
