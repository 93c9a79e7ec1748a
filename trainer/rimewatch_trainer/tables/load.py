"""Reads flow tables, as they are downloaded, into a Dataset, and says what it left out and why."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

import msgspec
import numpy as np
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from rimewatch.detect.model.classes import assign_families, read_mappings
from rimewatch.errors import InputError
from rimewatch.meter.flow.catalogue import FEATURES
from rimewatch.meter.layout import Rows
from rimewatch.text import printable
from rimewatch_trainer.dataset import Dataset
from rimewatch_trainer.tables import columns, dialects
from rimewatch_trainer.tables.labels import BENIGN, Classes
from rimewatch_trainer.tables.leaks import telltale_columns
from rimewatch_trainer.tables.options import TableOptions
from rimewatch_trainer.tables.reader import NO_LABEL, Table, word_code
from rimewatch_trainer.tables.sampling import Sampler
from rimewatch_trainer.tables.sheet import find_sheets

log = logging.getLogger(__name__)

MAX_ONE_HOT = 12  # the commonest values of a text column that become features
MAX_CATEGORIES = 200  # a text column with more values is free text

Dropped = dict[str, list[str]]  # column names, by the reason for leaving them out


def read_tables(paths: Sequence[Path], options: TableOptions = TableOptions(), seed: int = 0) -> Dataset:  # noqa: B008
    tables = open_tables(paths, options.label)
    where = str(paths[0]) if len(paths) == 1 else f"{paths[0]} and the other tables"
    dropped: Dropped = defaultdict(list)
    names, text = _choose_columns(tables, options, dropped)
    classes, sampler = Classes(options), Sampler(options.max_rows, options.keep_repeats, seed)
    unlabelled = _stream(tables, names, text, classes, sampler)
    classes.check_benign(where, options.benign)
    _check_classes(where, tables, classes, sampler)

    order = [BENIGN, *sorted(set(sampler.pools) - {BENIGN}, key=lambda label: classes.names[label].casefold())]
    sizes = [len(sampler.pools[label]) for label in order]
    shares = [sampler.stands_for(label) for label in order]
    rows_read = {classes.names[label]: sampler.pools[label].seen for label in order}
    copies = np.concatenate([sampler.pools[label].copies[0] for label in order])
    values = np.concatenate([sampler.pools.pop(label).values[0] for label in order])
    features, values = _features(tables, names, text, values, dropped)
    if not features:
        raise InputError(f"{where}: no column is left to learn from, as none varies")
    data = Dataset(
        values=values,
        labels=np.repeat(np.arange(len(order)), sizes),
        features=features,
        classes=list(rows_read),
        benign=classes.names[BENIGN],
        weights=np.ones(len(values), np.float32),
        stands_for=np.repeat(shares, sizes) if max(shares) > 1 else None,
        copies=copies,
        repeats_may_straddle=options.keep_repeats,
        deployable=dialects.shared_by([table.dialect for table in tables]).issuperset(features),
        dialect=" + ".join(sorted({table.dialect.name for table in tables})),
        counting=dialects.counting_for([table.dialect for table in tables]),
    )
    _, family_of = assign_families(data.classes, data.benign, read_mappings(options.map), features)
    notes = [
        *_dialect_notes(tables, data),
        *_label_notes(tables, classes),
        *_family_notes(family_of),
        *(f"Dropped {reason}: {', '.join(found)}." for reason, found in dropped.items()),
        *reading_notes(tables, unlabelled),
        _size_note(data, sum(rows_read.values())),
        *telltale_columns(data),
    ]
    for note in notes:
        log.info("%s", printable(note))
    data.provenance.update(
        files=[Path(table.name).name for table in tables],
        dialect=data.dialect,
        table_options=msgspec.to_builtins(options),
        rows_read=rows_read,
        rows_kept=data.class_counts(),
        dropped_columns=dict(dropped),
        notes=notes,
    )
    return data


def open_tables(paths: Sequence[Path], label: str | None, usual_label: str | None = None) -> list[Table]:
    """`label` is a column that every table must have; `usual_label` is one to use where it is found."""
    sheets = find_sheets(paths)
    tables = [Table(sheet, label, usual_label) for sheet in sheets if len(sheet.head.lines)]
    if not tables:
        raise InputError(f"{sheets[0].name}: no rows below the header")
    padded = [table.sheet.header for table in tables if table.dialect == dialects.PADDED]
    first = tables[0]
    for table in tables:
        if table.dialect == dialects.DATASET and table.sheet.header in padded:  # a file of UDP alone cannot show it
            table.dialect = dialects.PADDED
        if table.dialect != first.dialect and not (table.dialect.deployable and first.dialect.deployable):
            raise InputError(
                f"{table.name}: its dialect is {table.dialect.name}, but that of {first.name} is "
                f"{first.dialect.name}; tables from different tools cannot be mixed"
            )
    return tables


def reading_notes(tables: Sequence[Table], unlabelled: int) -> Iterable[str]:
    for table in tables:
        for line in table.sheet.cut_off + table.cut_label:
            yield f"Skipped line {line} of {Path(table.name).name}, which is incomplete."
    if unlabelled := unlabelled - sum(len(table.cut_label) for table in tables):
        yield f"Rows without a label, left out: {unlabelled:,}."
    if filled := sum((table.filled for table in tables), Counter[str]()):
        counts = ", ".join(f"{name} ({count:,})" for name, count in sorted(filled.items()))
        yield f"Read empty, NaN and infinite cells as -1, as the meter writes a rate over no time: {counts}."


def _choose_columns(tables: list[Table], options: TableOptions, dropped: Dropped) -> tuple[list[str], set[str]]:
    """The columns to read, and those among them that hold text."""
    reasons: dict[str, str | None] = {}
    for name in options.drop:
        if all(table.position(name) is None for table in tables):
            hint = "".join(f"; did you mean {it!r}?" for it in get_close_matches(name, tables[0].sheet.header, 1))
            raise InputError(f"{tables[0].name}: no column {name!r} to drop{hint}")
    for table in tables:
        for position, name in table.names.items():
            if table is tables[0] or tables[0].position(name) is None:
                reasons.setdefault(name or "(unnamed)", _reason_to_drop(tables, table, position, options))
    for name, reason in reasons.items():
        if reason:
            dropped[reason].append(name)
    if repeats := {table.sheet.header[position] for table in tables for position in table.repeats}:
        dropped["repeated columns"] = sorted(repeats)
    first, names = tables[0], [name for name, reason in reasons.items() if not reason]
    if not names:
        raise InputError(f"{first.name}: no column is a measurement that a model could use")
    if first.dialect.cicflowmeter:
        rank = {name: i for i, name in enumerate(FEATURES)}
        names.sort(key=lambda name: rank.get(name, len(rank)))
    own = [(position, name) for position, name in first.names.items() if name in names]
    measured = FEATURES if first.dialect.cicflowmeter else {}
    return names, {name for position, name in own if name not in measured and first.is_text(position)}


def _reason_to_drop(tables: list[Table], table: Table, position: int, options: TableOptions) -> str | None:
    name = table.names[position]
    if any(table.position(unwanted) == position for unwanted in options.drop):
        return "on request"
    if (role := columns.role(name)) and not (role == "ports" and options.keep_ports):
        return role
    if any(other.position(name) is None for other in tables):
        return "columns that some of the files lack"
    if table.dialect.deployable and not options.all_columns:
        if name not in FEATURES:
            return "columns that the meter does not compute"
        same = name in dialects.shared_by({other.dialect for other in tables})
        return None if same else "columns that mean something else in the meter"
    cells = table.first_cells(position)
    if table.is_text(position):
        return "free text" if cells.n_unique() > min(MAX_CATEGORIES, max(len(cells) // 2, MAX_ONE_HOT)) else None
    numbers = cells.cast(float, strict=False).drop_nulls()
    if name not in FEATURES and columns.are_moments(numbers.to_numpy()):
        return "timestamps"
    steps = numbers.diff().drop_nulls()
    return "identifiers" if len(steps) >= 20 and (steps == 1).all() else None


def _stream(tables: list[Table], names: list[str], text: set[str], classes: Classes, sampler: Sampler) -> int:
    """Feed every labelled row to the sampler, and count the others."""
    rows = unlabelled = 0
    console = Console(stderr=True)
    parts = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*parts, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Reading")
        for number, table in enumerate(tables, 1):
            for values, labels, _ in table.batches(names, text, classes):
                known = labels != NO_LABEL
                sampler.add(values if known.all() else values[known], labels[known])
                rows, unlabelled = rows + len(labels), unlabelled + int((~known).sum())
                progress.update(task, description=f"Reading table {number} of {len(tables)}: {rows:,} rows so far")
    sampler.settle()
    return unlabelled


def _check_classes(where: str, tables: list[Table], classes: Classes, sampler: Sampler) -> None:
    found = ", ".join(sorted(classes.seen.values())[:20])
    if not sampler.pools:
        raise InputError(f"{where}: no row has a label")
    if len(classes.seen) == 1 and not any(table.labelled for table in tables):
        raise InputError(
            f"{where}: no labels found, so the file name gives the only class ({found}); "
            "name the label column with --label, or add one file for each other class, benign included"
        )
    if BENIGN not in sampler.pools:
        raise InputError(f"{where}: no benign class among {found}; add benign rows, or name the class with --benign")
    if len(sampler.pools) == 1:
        raise InputError(f"{where}: every row is benign ({found}); training needs attacks too")


def _features(
    tables: list[Table], names: list[str], text: set[str], values: Rows, dropped: Dropped
) -> tuple[list[str], Rows]:
    """Drop the constant columns, and give each common value of a text column a feature of its own."""
    features: dict[str, Rows] = {}
    for name, column in zip(names, values.T, strict=True):
        if column.min() == column.max():
            dropped["constant columns"].append(name)
        elif name in text:
            words = sorted({word for table in tables for word in table.words[name]})
            counts = +Counter({word: int(np.count_nonzero(column == word_code(word))) for word in words})
            features |= {f"{name}={w}": column == word_code(w) for w, _ in sorted(counts.most_common(MAX_ONE_HOT))}
        else:
            features[name] = column
    return list(features), np.stack(list(features.values()), axis=1, dtype=np.float32) if features else values


def _dialect_notes(tables: list[Table], data: Dataset) -> Iterable[str]:
    for dialect in dict.fromkeys(table.dialect for table in tables):
        yield f"The dialect is {dialect.name}: {dialect.remark}."
    if not data.deployable:
        yield "The model is not deployable: the meter does not compute its features. `evaluate` scores tables with it."


def _label_notes(tables: list[Table], classes: Classes) -> Iterable[str]:
    sources = {
        f"the column {table.sheet.header[table.label]}" if table.label is not None and table.labelled else "file names"
        for table in tables
    }
    benign = classes.benign_labels + sorted(classes.seen[key] for key in classes.attempted)
    yield f"Labels come from {' and '.join(sorted(sources))}. Counted as benign: {', '.join(benign)}."


def _family_notes(family_of: dict[str, str]) -> Iterable[str]:
    for family in sorted(set(family_of.values())):
        yield f"Alerts name the family {family} for {', '.join(it for it in family_of if family_of[it] == family)}."


def _size_note(data: Dataset, read: int) -> str:
    kept = f"Kept {len(data):,} of {read:,} rows, with {len(data.features)} features and {len(data.classes)} classes"
    if data.stands_for is not None:
        repeats = "" if data.repeats_may_straddle else "repeats were dropped and "
        return f"{kept}: {repeats}the largest classes were sampled. Scores are weighted back to the table's shares."
    if len(data) < read:
        return f"{kept}: the others ({1 - len(data) / read:.0%}) repeat a kept row in every feature."
    return f"{kept}."
