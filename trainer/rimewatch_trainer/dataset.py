"""Labelled rows in memory: what every stage of the trainer takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from rimewatch.meter.layout import Rows

_PER_ROW = ("values", "labels", "weights", "groups", "times", "stands_for", "copies")


@dataclass(frozen=True, kw_only=True)
class Dataset:
    values: Rows  # float32 [rows, features], all finite
    labels: Rows  # integer indexes into `classes`
    features: list[str]
    classes: list[str]
    benign: str  # one of `classes`
    weights: Rows  # how much each row counts in fitting
    groups: Rows | None = None  # each row's origin; one origin is never on both sides of a split
    times: Rows | None = None  # each row's time, by which the rows of a single origin are split
    stands_for: Rows | None = None  # rows of the source behind each row, where classes were sampled
    copies: Rows | None = None  # how often the table held each row, where it is kept once
    repeats_may_straddle: bool = False  # equal rows may sit on both sides of a split, as in the papers
    deployable: bool = True  # our meter computes every feature
    dialect: str | None = None  # of the table that the rows came from
    counting: Any = None  # as in a bundle's manifest
    provenance: dict[str, Any] = field(default_factory=dict)  # plain JSON; `notes` holds sentences for the user

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def benign_index(self) -> int:
        return self.classes.index(self.benign)

    def class_counts(self) -> dict[str, int]:
        return dict(zip(self.classes, np.bincount(self.labels, minlength=len(self.classes)).tolist(), strict=True))

    def rows(self, which: Rows) -> Self:
        """The rows at these indexes, or under this mask. Classes keep their numbers."""
        present = {name: value for name in _PER_ROW if (value := getattr(self, name)) is not None}
        return replace(self, **{name: value[which] for name, value in present.items()})

    def standing_for(self, rows: Rows) -> Self:
        return replace(self, stands_for=rows)

    def columns(self, which: Sequence[str] | Sequence[int] | Rows) -> Self:
        """The features with these names or indexes, in that order, or those under this mask."""
        chosen = np.asarray(which)
        if chosen.dtype.kind == "b":
            chosen = np.flatnonzero(chosen)
        elif chosen.dtype.kind == "U":
            chosen = np.array([self.features.index(name) for name in chosen])
        indexes = chosen.astype(int)
        return replace(self, values=self.values.take(indexes, axis=1), features=[self.features[i] for i in indexes])
