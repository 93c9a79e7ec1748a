"""Writes report.html: one page, with no script and no outside file, drawn from the contents of metrics.json."""

import base64
import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from rimewatch_trainer.metrics import percent
from rimewatch_trainer.report import charts

MAX_IMPORTANT = 30


class Section(NamedTuple):
    """More to show: a heading, a paragraph and a table, all as plain text or numbers."""

    title: str
    text: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()


class _Number(str):
    """A figure that is already worded."""


class _Cell(NamedTuple):
    text: str
    shade: float  # from 0 to 1
    colour: str = "blue"


class _Grid(NamedTuple):
    columns: Sequence[str]
    rows: dict[str, list[_Cell]]


def write_report(folder: Path, metrics: Mapping[str, Any], sections: Sequence[Section] = ()) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        base64=lambda data: base64.b64encode(data).decode(),
        confusion=_confusion,
        importances=_importances,
        numeric_columns=_numeric_columns,
        per_class=_per_class,
        percent=percent,
        worded=_worded,
    )
    page = environment.get_template("page.html").render(metrics, sections=sections, Section=Section, charts=charts)
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")


def _per_class(test: Mapping[str, Any]) -> Section:
    header = ["Class", "Test rows", "Precision", "Recall", "F1", "ROC area", "Average precision"]
    text = "Macro-F1 is the mean over the classes that have test rows. A figure from a handful of rows says little."
    rows = []
    for name, figures in test["per_class"].items():
        curve = test.get("curves", {}).get(name, {})
        shares = [_Number(percent(figures[key])) for key in ("precision", "recall")]
        areas = [figures["f1"], curve.get("roc_auc"), curve.get("average_precision")]
        rows.append(
            [name, figures["support"], *shares, *(_Number("n/a" if it is None else f"{it:.4f}") for it in areas)]
        )
    if any("stands_for" in figures for figures in test["per_class"].values()):
        header.append("Each row stands for")
        text += " Large classes were sampled, so precision, F1 and the totals weigh each row by what it stands for."
        rows = [[*row, figures["stands_for"]] for row, figures in zip(rows, test["per_class"].values(), strict=True)]
    return Section("Each class", text, header, rows)


def _confusion(confusion: Mapping[str, Any]) -> _Grid:
    def cell(count: int, total: int, right: bool) -> _Cell:
        if not count:
            return _Cell("", 0)
        share = count / total
        return _Cell(f"{count:,}", share) if right else _Cell(f"{count:,}", math.sqrt(share), "red")  # a few must show

    classes = confusion["classes"]
    rows = {
        name: [cell(count, sum(counts), verdict == name) for verdict, count in zip(classes, counts, strict=True)]
        for name, counts in zip(classes, confusion["counts"], strict=True)
    }
    return _Grid(classes, rows)


def _importances(per_class: Mapping[str, Mapping[str, float]]) -> _Grid:
    def cell(values: Mapping[str, float], feature: str) -> _Cell:
        value = values.get(feature, 0)
        return _Cell(f"{value:.2f}", max(value / (max(values.values(), default=0) or 1), 0))

    features = dict.fromkeys(feature for values in per_class.values() for feature in values)
    rows = {feature: [cell(values, feature) for values in per_class.values()] for feature in features}
    strongest = sorted(rows.items(), key=lambda row: -sum(each.shade for each in row[1]))[:MAX_IMPORTANT]
    return _Grid(list(per_class), dict(strongest))


def _numeric_columns(rows: Sequence[Sequence[Any]]) -> set[int]:
    """The columns to align right: those of figures alone."""
    columns = zip(*([_worded(value) for value in row] for row in rows), strict=False)
    return {i for i, cells in enumerate(columns) if all(isinstance(it, _Number) for it in cells)}


def _worded(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral | Real):
        large = isinstance(value, Integral) or abs(float(value)) >= 1000
        return _Number(f"{float(value):,.0f}" if large else f"{float(value):.4g}")
    return value if isinstance(value, str) else _Number("n/a") if value is None else str(value)
