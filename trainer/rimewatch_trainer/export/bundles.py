"""From a graph and the rows behind it to a bundle."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rimewatch.detect.model.bundle import Bundle, Manifest, Scores
from rimewatch.detect.model.classes import assign_families
from rimewatch.detect.model.folder import check_output, replacing, save, with_distribution
from rimewatch.errors import InputError
from rimewatch.incidents.finding import Family
from rimewatch_trainer.dataset import Dataset

__all__ = ["check_output", "replacing", "write_bundle"]


def write_bundle(
    folder: Path,
    graph: bytes,
    data: Dataset,
    *,
    name: str,
    scores: Scores = "flows",
    families: Sequence[Family] | None = None,
    mapping: Mapping[str, str] | None = None,
    meter: dict[str, float] | None = None,
    provenance: dict[str, Any] | None = None,
) -> Bundle:
    """`data` has the graph's features and classes. Without `families`, each class gets its usual or its mapped one."""
    family_of: dict[str, str] = {}
    if families is None:
        families, family_of = assign_families(data.classes, data.benign, mapping or {}, features=data.features)
    benign = data.labels == data.benign_index
    if not benign.any():
        raise InputError(f"no {data.benign} rows are left to train on")
    typical = np.quantile(data.values[benign], 0.5, axis=0, weights=data.weights[benign], method="inverted_cdf")
    manifest = Manifest(
        name=name,
        features=data.features,
        classes=data.classes,
        benign=data.benign,
        families=list(families),
        family_of=family_of,
        scores=scores,
        typical=typical.tolist(),
        sha256=hashlib.sha256(graph).hexdigest(),
        deployable=data.deployable,
        dialect=data.dialect,
        counting=data.counting,
        meter=meter or {},
        provenance=data.provenance | (provenance or {}),
    )
    return with_distribution(save(folder, graph, manifest), data.values[benign], data.weights[benign])
