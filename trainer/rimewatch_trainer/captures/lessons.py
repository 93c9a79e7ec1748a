"""What `retrain` is given: benign captures, feedback from sensors, and manifests of attacks that were missed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rimewatch.errors import InputError
from rimewatch.store import samples
from rimewatch_trainer.captures.attacks import LabelledCapture
from rimewatch_trainer.captures.examples import Examples, gather
from rimewatch_trainer.captures.manifests import is_manifest, read_manifests
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.recipe import Captures

EVIDENCE_NAME = re.compile(r"\d{8}T\d{6}Z-\w+-[0-9a-f]{24}\.pcapng")


class Lessons(NamedTuple):
    captures: list[LabelledCapture]
    metered: Examples | None  # their rows
    feedback: list[tuple[samples.Group, Dataset]]
    benign: Dataset  # of the captures, the false alarms and the ordinary traffic

    @property
    def has_evidence(self) -> bool:
        return any(EVIDENCE_NAME.fullmatch(capture.path.name) for capture in self.captures)


def read_lessons(paths: Sequence[Path], like: Dataset) -> Lessons:
    """The rows get the features and classes of `like`."""
    captures, feedback = [], []
    for path in paths:
        if samples.is_feedback(path):
            feedback += _feedback(path, like)
        elif path.is_dir() or path.suffix.lower() in (".csv", ".tsv", ".txt"):
            listed = is_manifest(path)
            captures += read_manifests([path]) if listed else [LabelledCapture(path, str(path), "site", True, [])]
        else:
            captures.append(LabelledCapture(path, str(path), "site", True, []))
    for capture in captures:
        if unknown := {attack.label for attack in capture.attacks} - set(like.classes):
            raise InputError(f"{capture.name}: the model has no family {min(unknown)}; `rimewatch train` can add one")
    settings = Captures(variations=0, not_learnt=())
    metered = gather(captures, like.features, settings, seed=0, jobs=1) if captures else None
    parts = [rows.values for group, rows in feedback if group.verdict != "handled"]
    parts += [metered.data.values[metered.data.labels == 0]] if metered else []
    return Lessons(captures, metered, feedback, _benign(np.vstack([like.values[:0], *parts]), like))


def _feedback(path: Path, like: Dataset) -> list[tuple[samples.Group, Dataset]]:
    groups = samples.read(path).groups
    usable = [group for group in groups if group.rows and set(like.features) <= set(group.features)]
    if groups and not usable:
        raise InputError(f"{path}: its rows are those of {groups[0].model}; start from that bundle with --model")
    places = ([group.features.index(name) for name in like.features] for group in usable)
    return [(it, _benign(np.array(it.rows)[:, at], like)) for it, at in zip(usable, places, strict=True)]


def _benign(values: np.ndarray, like: Dataset) -> Dataset:
    rows = np.ascontiguousarray(values, np.float32)
    return replace(like, values=rows, labels=np.zeros(len(rows), int), weights=np.ones(len(rows)))
