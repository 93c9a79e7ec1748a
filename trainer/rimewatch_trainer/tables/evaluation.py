"""Scores every row of some flow tables with a bundle, a block at a time."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from rimewatch.detect.model.bundle import Bundle, Manifest
from rimewatch.errors import InputError
from rimewatch.meter.flow.catalogue import CONTEXT
from rimewatch.meter.layout import Rows
from rimewatch.text import csv_text
from rimewatch_trainer import metrics
from rimewatch_trainer.tables import dialects
from rimewatch_trainer.tables.labels import ANY_ATTACK, ATTACK, MAX_CLASSES, Classes, class_key, label_from_name
from rimewatch_trainer.tables.load import open_tables, reading_notes
from rimewatch_trainer.tables.options import TableOptions
from rimewatch_trainer.tables.reader import NO_LABEL, Batch, Table, word_code

IDENTITY = ("Src IP", "Src Port", "Dst IP", "Dst Port", "Protocol", "Timestamp")
_LONG_HEADINGS = {"Src IP": "Source IP", "Dst IP": "Destination IP"}


class TableEvaluation:
    def __init__(self, bundle: Bundle, paths: Sequence[Path], label: str | None, benign: tuple[str, ...]) -> None:
        self._bundle, self._manifest, self._benign = bundle, bundle.manifest, benign
        trained = _trained_options(bundle.manifest)
        self.tables = open_tables(paths, label, trained.label)
        for table in self.tables:
            _check_columns(table, bundle.manifest)
        # Classes are numbered with the benign one first, which need not be the bundle's order.
        attacks = [name for name in self._manifest.classes if name != self._manifest.benign]
        self._names = [self._manifest.benign, *attacks]
        self._numbers = np.array([self._names.index(name) for name in self._manifest.classes])
        binary = len(attacks) == 1 and class_key(attacks[0]) in ANY_ATTACK
        options = msgspec.structs.replace(trained, benign=trained.benign + benign, binary=binary)
        self._classes = Classes(options, [ATTACK] if binary else attacks)

    def run(self, verdicts_file: IO[str] | None = None) -> dict[str, Any]:
        """Count the verdicts, and score those of rows with a label. Each row's verdict goes to the file as CSV."""
        size = len(self._names) + MAX_CLASSES
        matrix, counts = np.zeros((size, size), np.int64), np.zeros(len(self._names), np.int64)
        writer = csv.writer(verdicts_file, lineterminator="\n") if verdicts_file else None
        if writer:
            writer.writerow(["file", "line", *IDENTITY, "verdict", "score"])
        for table in self.tables:
            for batch in self._batches(table):
                verdicts, scores = self._classify(batch.values)
                known = batch.labels != NO_LABEL
                counts += np.bincount(verdicts, minlength=len(counts))
                matrix += metrics.confusion(batch.labels[known], verdicts[known], size)
                if writer:
                    writer.writerows(self._verdict_rows(table, batch, verdicts, scores))
        self._classes.check_benign(self.tables[0].name, self._benign)
        return self._result(matrix, counts)

    def _classify(self, values: Rows) -> tuple[Rows, Rows]:
        """Verdicts and scores, by the agent's own rule. Small batches bound what a kNN model allocates."""
        parts = [self._bundle.score(values[i : i + metrics.BATCH]) for i in range(0, len(values), metrics.BATCH)]
        benign = self._manifest.classes.index(self._manifest.benign)
        verdicts, scores = metrics.verdicts(
            np.concatenate(parts), benign, self._manifest.thresholds(), self._manifest.kin()
        )
        return self._numbers[verdicts], scores

    def _result(self, matrix: Rows, counts: Rows) -> dict[str, Any]:
        unknown = self._classes.names[len(self._names) :]
        names, rows, labelled = self._names + unknown, int(counts.sum()), int(matrix.sum())
        figures = metrics.summarise(matrix[: len(names), : len(names)], names, names[0]) if labelled else {}
        notes = [*self._dialect_notes(), *reading_notes(self.tables, rows - labelled if labelled else 0)]
        if unknown:
            notes.append(
                f"The model has no class for {', '.join(unknown)}. "
                "Those rows count as mistakes, but as detected where the verdict is any attack."
            )
        verdicts = dict(zip(self._names, counts.tolist(), strict=True))
        head = {"model": self._bundle.label, "rows": rows, "labelled_rows": labelled, "verdicts": verdicts}
        return head | figures | {"rows": rows, "notes": notes}

    def _batches(self, table: Table) -> Iterator[Batch]:
        """Batches whose values are the bundle's inputs."""
        sources = [_source(table, feature) for feature in self._manifest.features]
        names = list(dict.fromkeys(name for name, _ in sources))
        text = {name for name, word in sources if word is not None}
        identity = [position for position in _identity(table) if position is not None]
        for batch in table.batches(names, text, self._classes if self._has_labels(table) else None, identity):
            read = dict(zip(names, batch.values.T, strict=True))
            inputs = [read[name] if word is None else read[name] == word_code(word) for name, word in sources]
            yield batch._replace(values=np.ascontiguousarray(np.stack(inputs, axis=1), np.float32))

    def _has_labels(self, table: Table) -> bool:
        """A file's name is its label only where that is the dataset's way, or the name is one of the classes."""
        named = class_key(label_from_name(table.sheet)) in {class_key(name) for name in (*self._names, *self._benign)}
        return table.labelled or named or table.dialect == dialects.CICIOT2023

    def _verdict_rows(self, table: Table, batch: Batch, verdicts: Rows, scores: Rows) -> Iterator[list[Any]]:
        blank = [""] * len(verdicts)
        identity = [blank if i is None else table.text(batch.block, i) for i in _identity(table)]
        for line, verdict, score, *cells in zip(batch.block.lines, verdicts, scores, *identity, strict=True):
            yield [csv_text(table.name), line, *map(csv_text, cells), csv_text(self._names[verdict]), f"{score:.6f}"]

    def _dialect_notes(self) -> Iterator[str]:
        for dialect in dict.fromkeys(table.dialect for table in self.tables):
            differing = [name for name in self._manifest.features if name not in dialect.shared]
            if dialect.deployable and dialect.name != self._manifest.dialect and differing:
                yield (
                    f"The table's dialect is {dialect.name}, where these features mean something else than in "
                    f"the meter, so the scores say little about the model: {', '.join(differing)}."
                )


def _trained_options(manifest: Manifest) -> TableOptions:
    """How labels were read in training, so that they are read alike here."""
    try:
        return msgspec.convert(manifest.provenance.get("table_options", {}), TableOptions)
    except msgspec.ValidationError as error:
        raise InputError(f"manifest.json of {manifest.name}: table_options: {error}") from None


def _source(table: Table, feature: str) -> tuple[str, str | None]:
    """The column behind a feature, and for `proto=tcp` the word that it tests for."""
    name, equals, word = feature.partition("=")
    return (name, word) if equals and table.position(feature) is None else (feature, None)


def _check_columns(table: Table, manifest: Manifest) -> None:
    dialect, trained_on = table.dialect, manifest.dialect or dialects.METER.name
    if not (dialect.deployable and (manifest.deployable or manifest.rehearsal_fault)) and not _same_tool(
        dialect, trained_on
    ):
        raise InputError(f"{table.name}: its dialect is {dialect.name}, but the model reads {trained_on} columns")
    names = dict.fromkeys(_source(table, feature)[0] for feature in manifest.features)
    if missing := [name for name in names if table.position(name) is None]:
        context = {feature.name for feature in CONTEXT}.intersection(missing)
        advice = "; it needs packets, so give it a manifest of captures" if context else ""
        raise InputError(f"{table.name}: lacks columns that the model reads: {', '.join(missing)}{advice}")


def _same_tool(dialect: dialects.Dialect, trained_on: str) -> bool:
    builds = {build.name for build in (dialects.METER, dialects.CORRECTED, dialects.ORIGINAL)}
    if dialect.name in builds:
        return builds.issuperset(trained_on.split(" + "))
    # A table cut down to a model's few columns may have lost the ones that mark its dataset.
    return dialect.name == trained_on or (dialect == dialects.OTHER and not builds & set(trained_on.split(" + ")))


def _identity(table: Table) -> list[int | None]:
    found = [(table.position(name), table.position(_LONG_HEADINGS.get(name, name))) for name in IDENTITY]
    return [long if short is None else short for short, long in found]
