"""Streams the chosen columns of one table as the numbers that a model is given, with each row's label."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from rimewatch.detect.model.headings import meter_name
from rimewatch.errors import InputError
from rimewatch.meter.layout import Rows
from rimewatch_trainer.tables import columns, dialects
from rimewatch_trainer.tables.labels import UNLABELLED, Classes, class_key, label_from_name
from rimewatch_trainer.tables.numbers import MISSING, Numbers
from rimewatch_trainer.tables.sheet import HEAD_ROWS, Block, Sheet, fold, squash

NO_VALUE = -1.0  # what the meter writes for a rate over no time, where the datasets have Infinity or NaN
NO_LABEL = -1
MAX_WORDS = 1000
_LARGEST = float(np.finfo(np.float32).max)


def word_code(word: str) -> int:
    """The number that a text cell is held as until it is one-hot encoded. A float32 holds it exactly."""
    return zlib.crc32(word.encode()) >> 8


class Batch(NamedTuple):
    values: Rows
    labels: Rows  # NO_LABEL for a row without one
    block: Block


class Table:
    """A sheet, with its dialect and its columns by name."""

    def __init__(self, sheet: Sheet, label: str | None, usual_label: str | None = None) -> None:
        self.sheet, self.name = sheet, sheet.name
        self.dialect = dialects.detect(sheet)
        self.label = self._find_label(label, usual_label)
        self.names: dict[int, str] = {}  # of each column but the label and the repeats, by position
        self.repeats: dict[int, int] = {}  # from a column to the earlier one of the same name
        self._positions: dict[str, int] = {}
        for position, heading in enumerate(sheet.header):
            self._add_column(position, heading)
        self.words: dict[str, set[str]] = {}  # the values met in each text column
        self.filled: Counter[str] = Counter()  # cells that held no finite number, by column
        self.cut_label: list[int] = []

    def position(self, name: str) -> int | None:
        return self._positions.get(self._key(name))

    @property
    def labelled(self) -> bool:
        """Whether it has a label column that is more than CICFlowMeter's placeholder."""
        if self.label is None:
            return False
        keys = {class_key(label) for label in self.text(self.sheet.head, self.label).unique()}
        return bool(keys - UNLABELLED) or keys <= {""}

    def first_cells(self, position: int) -> pl.Series:
        """The cells by which a column's kind is judged: its first ones, or its first that hold anything."""
        cells = self.text(self.sheet.head, position)
        return cells if (cells != "").any() else self._late_cells.get(position, cells)

    @cached_property
    def _late_cells(self) -> dict[int, pl.Series]:
        """Of the columns that start empty, as NFStream's server names do under a scan. One more pass finds them."""
        head, found = self.sheet.head, dict[int, pl.Series]()
        empty = [position for position in self.names if (self.text(head, position) == "").all()]
        for block in self.sheet.blocks(empty) if len(head.lines) == HEAD_ROWS else ():
            for position in set(empty) - set(found):
                cells = self.text(block, position)
                if len(given := cells.filter(cells != "")):
                    found[position] = given.head(HEAD_ROWS)
            if len(found) == len(empty):
                break
        return found

    def is_text(self, position: int) -> bool:
        cells = self.first_cells(position).str.to_lowercase()
        given = cells.filter(~cells.is_in([*MISSING, "nan", "inf", "-inf", "infinity", "-infinity"]))
        if given.is_empty():
            return bool((cells == "-").any())
        numeric = given.str.contains(r"^[-+\u2212]?[\d\s,']*\.?[\d\s,']+(e[-+]?\d+)?$|^-?\d{1,3}(\.\d{3})+(,\d+)?$")
        return bool(numeric.sum() < len(given) / 2)

    def batches(
        self, names: Sequence[str], text: set[str], classes: Classes | None, extra: Sequence[int] = ()
    ) -> Iterator[Batch]:
        """Columns named in `text` come as `word_code`s. Without `classes` no row has a label."""
        positions = [self._positions[self._key(name)] for name in names]
        self._refuse_unequal_repeats([*positions, self.label])
        numbers = Numbers(self.sheet, [i for i, name in self.names.items() if not columns.role(name)])
        label = self.label if self.labelled else None
        for block in self.sheet.blocks(list({*positions, *extra, *([] if label is None else [label])})):
            values = np.empty((len(block.lines), len(names)), np.float32, order="F")
            for i, (name, position) in enumerate(zip(names, positions, strict=True)):
                if name in text:
                    values[:, i] = self._codes(name, self.text(block, position))
                else:
                    values[:, i] = self._finite(name, numbers.read(block, position).to_numpy())
            yield Batch(values, self._labels(block, label, classes), block)

    def _find_label(self, label: str | None, usual: str | None) -> int | None:
        keys = [squash(heading) for heading in self.sheet.header]
        if label is not None and squash(label) not in keys:
            raise InputError(f"{self.name}: no column {label!r} to take the labels from")
        wanted = [squash(name) for name in (label, usual) if name is not None] + columns.LABELS
        return next((keys.index(key) for key in wanted if key in keys), None)

    def _name(self, heading: str) -> str:
        return (self.dialect.cicflowmeter and meter_name(heading)) or " ".join(heading.split())

    def _key(self, heading: str) -> str:
        return squash(self._name(heading))

    def _add_column(self, position: int, heading: str) -> None:
        renamed = self.position(re.sub(r"\.\d$", "", heading))  # pandas calls the second one `Name.1`
        if renamed is not None and heading and (self.position(heading) is not None or self._equal(renamed, position)):
            self.repeats[position] = renamed
            return
        self._positions.setdefault(self._key(heading), position)
        if position != self.label:
            self.names[position] = self._name(heading)

    def _equal(self, first: int, second: int) -> bool:
        return self.sheet.head.column(first).equals(self.sheet.head.column(second))

    def _refuse_unequal_repeats(self, used: Sequence[int | None]) -> None:
        for later, first in self.repeats.items():
            if first in used and not self._equal(first, later):
                raise InputError(
                    f"{self.name}: columns {first + 1} and {later + 1} are both {self.sheet.header[first]!r}, "
                    "but their values differ; rename or remove one"
                )

    @staticmethod
    def text(block: Block, position: int) -> pl.Series:
        return block.column(position).cast(pl.String).fill_null("").str.strip_chars()

    def _codes(self, name: str, cells: pl.Series) -> Rows:
        words = {cell: fold(cell) for cell in cells.unique().sort()}
        known = self.words.setdefault(name, set())
        known.update(list(words.values())[: max(MAX_WORDS - len(known), 0)])
        return cells.replace_strict({cell: word_code(word) for cell, word in words.items()}).to_numpy()

    def _finite(self, name: str, values: Rows) -> Rows:
        finite = np.isfinite(values)
        if not finite.all():
            self.filled[name] += int((~finite).sum())
            values = np.where(finite, values, NO_VALUE)
        return values.clip(-_LARGEST, _LARGEST)

    def _labels(self, block: Block, position: int | None, classes: Classes | None) -> Rows:
        if classes is None:
            return np.full(len(block.lines), NO_LABEL)
        try:
            if position is None:
                return np.full(len(block.lines), classes.number(label_from_name(self.sheet)))
            cells = self.text(block, position)
            if block.lines[-1] == self.sheet.unterminated and self._ends_mid_label(cells, position, classes):
                self.cut_label = [block.lines[-1]]
                cells = cells.scatter(len(cells) - 1, "")
            labels = cells.value_counts(sort=True).to_series()  # the commonest spelling names a class
            numbers = [NO_LABEL if class_key(label) in UNLABELLED else classes.number(label) for label in labels]
        except ValueError as error:
            raise InputError(f"{self.name}: {error}") from None
        return cells.replace_strict(labels, numbers).to_numpy()

    def _ends_mid_label(self, cells: pl.Series, position: int, classes: Classes) -> bool:
        """A download that stops inside the last label would add a class such as `BENI`."""
        last, others = class_key(cells[-1]), {*classes.seen, *map(class_key, cells[:-1].unique())}
        is_last_column = position == len(self.sheet.header) - 1
        return is_last_column and last not in others and any(other.startswith(last) for other in others)
