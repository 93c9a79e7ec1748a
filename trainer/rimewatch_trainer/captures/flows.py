"""Captures as tables of flows or snapshots: labelled from a manifest, or as a DataFrame."""

import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from rimewatch.capture.files import capture_files
from rimewatch.engine import table_memory_mb
from rimewatch.errors import InputError
from rimewatch.flow_export import table_features
from rimewatch.meter.layout import Samples
from rimewatch.meter.meter import Meter
from rimewatch.output.flow_table import header, lines
from rimewatch_trainer.captures.attacks import LabelledCapture
from rimewatch_trainer.captures.examples import BENIGN, label_rows
from rimewatch_trainer.captures.manifests import UNNAMED_ORIGIN, is_manifest, read_manifests
from rimewatch_trainer.captures.variations import read_packets
from rimewatch_trainer.tables.parquet import schema

SNAPSHOT_TIME = "Snapshot Timestamp"  # the column that marks a table of snapshots
FLOWS_MEMORY_MB = 512

Labeller = Callable[[Samples], list[str]]


def labeller(capture: LabelledCapture, features: Sequence[str], *, snapshots: bool = False) -> Labeller:
    """Rows of which the manifest says nothing get an empty label, and training leaves them out."""
    opening = next(read_packets(capture.path), None)
    first_stamp = int(opening[1]["stamp"][0]) if opening else 0
    classes = [BENIGN, *sorted({attack.family for attack in capture.attacks})]
    names, duration = np.array([*classes, ""]), features.index("Flow Duration")

    def labels(samples: Samples) -> list[str]:
        rows = samples.rows.copy()
        if not snapshots:  # a record is written up to two minutes after its last packet
            rows["stamp"] = rows["start"] + samples.values[:, duration]
        matches = [attack.matches(rows, first_stamp) for attack in capture.attacks]
        return names[label_rows(capture, rows, matches, classes)].tolist()

    return labels


def listed(manifest: Path, files: Sequence[Path]) -> list[LabelledCapture]:
    """These files as the manifest labels them; with none, all of its captures."""
    captures = {capture.path.resolve(): capture for capture in read_manifests([manifest])}
    for file in files:
        if file.resolve() not in captures:
            raise InputError(f"{file}: not listed in {manifest}")
    return [captures[file.resolve()] for file in files] or list(captures.values())


def benign_captures(paths: Sequence[Path]) -> list[LabelledCapture]:
    """From captures, folders of them, or manifests, of which only the benign ones are taken."""
    captures: list[LabelledCapture] = []
    for path in paths:
        if is_manifest(path):
            found = [capture for capture in read_manifests([path]) if not capture.attacks]
        else:
            found = [LabelledCapture(file, file.name, UNNAMED_ORIGIN, True, []) for file in capture_files([path])]
        if not found:
            raise InputError(f"{path}: holds no benign capture")
        captures += found
    return captures


def frame(paths: Sequence[Path], *, snapshots: bool, context: bool) -> pl.DataFrame:
    """Each capture is metered by itself. Those of a manifest are labelled."""
    features = table_features(context)
    head, types = header(features), schema(features)
    parts = [pl.DataFrame(schema=types | ({SNAPSHOT_TIME: pl.Datetime("us")} if snapshots else {}))]
    for path, labels in _sources(paths, features, snapshots):
        for samples in _samples(path, features, snapshots):
            part = pl.read_csv(io.BytesIO(head + lines(samples, labels(samples) if labels else None)), schema=types)
            if snapshots:
                part = part.with_columns(pl.Series(SNAPSHOT_TIME, samples.rows["stamp"].astype("datetime64[us]")))
            parts.append(part)
    return pl.concat(parts, rechunk=True)


def _sources(paths: Sequence[Path], features: list[str], snapshots: bool) -> Iterator[tuple[Path, Labeller | None]]:
    for path in paths:
        if is_manifest(path):
            yield from ((it.path, labeller(it, features, snapshots=snapshots)) for it in read_manifests([path]))
        else:
            yield from ((file, None) for file in capture_files([path]))


def _samples(path: Path, features: list[str], snapshots: bool) -> Iterator[Samples]:
    memory_mb = table_memory_mb() if snapshots else FLOWS_MEMORY_MB  # snapshots are thinned as on a gateway
    meter = Meter(features, snapshots=snapshots, finished=not snapshots, memory_mb=memory_mb)
    for steps in ((step for batch in read_packets(path) for step in meter.feed(*batch)), meter.finish()):
        for step in steps:
            if len((samples := step.snapshots if snapshots else step.finished).rows):
                yield samples
