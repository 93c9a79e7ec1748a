"""Writes report.html: one page, with no script and no outside file, drawn from the contents of metrics.json."""

import base64
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

from rimewatch_trainer.metrics import percent as worded_percent
from rimewatch_trainer.report import charts

MAX_IMPORTANT = 30

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2730; background: #fff; max-width: 62rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: break-word }
h1 { margin-bottom: .5rem } h2 { font-size: 1.2rem; margin: 2.2rem 0 .3rem }
p, ul { margin: .3rem 0 .7rem; color: #46525d }
img { width: 100% } .scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .22rem .7rem; border-bottom: 1px solid #e4e8ec; text-align: left; max-width: 40rem }
.number { text-align: right } .tiles { display: flex; flex-wrap: wrap; gap: .7rem }
.tiles div { flex: 1 1 8rem; background: #f1f5f8; border-radius: 6px; padding: .6rem .9rem }
.tiles b { display: block; font-size: 1.5rem } .grid { font-size: 12.5px }
.grid td { text-align: center; padding: .2rem .35rem; min-width: 1.9rem; border: 1px solid #e4e8ec }
.grid th { font-weight: 400; padding: .2rem .4rem } .grid thead th { vertical-align: bottom; text-align: center }
.grid thead span { writing-mode: vertical-rl; rotate: 180deg; max-height: 14rem; text-align: left }
"""
_BLUE, _RED = "31 119 180", "214 39 40"


class Section(NamedTuple):
    """More to show: a heading, a paragraph and a table, all as plain text or numbers."""

    title: str
    text: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()


class _Number(str):
    """A figure that is already worded."""


def write_report(folder: Path, metrics: Mapping[str, Any], sections: Sequence[Section] = ()) -> None:
    title = escape(f"Rimewatch model: {metrics.get('name', 'unnamed')}")
    page = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><title>{title}</title>',
        f"<style>{_CSS}</style><h1>{title}</h1>",
        *_body(metrics, sections),
        "</html>\n",
    ]
    (folder / "report.html").write_text("\n".join(page), encoding="utf-8", errors="replace")


def percent(share: float | None) -> str:
    return _Number(worded_percent(share))


def _body(metrics: Mapping[str, Any], sections: Sequence[Section]) -> Iterator[str]:
    test, features = metrics.get("test") or {}, metrics.get("features", [])
    if test:
        yield _tiles(test, features)
    yield from map(_section, sections)
    if summary := metrics.get("summary"):
        yield _section(Section("Training", rows=_pairs(summary)))
    if notes := metrics.get("data", {}).get("notes"):
        yield _heading("Data") + f"<ul>{''.join(f'<li>{escape(note)}</li>' for note in notes)}</ul>"
    if test.get("per_class"):
        yield _section(_per_class(test))
    if test.get("confusion"):
        yield _confusion(**test["confusion"])
    if test.get("curves"):
        yield _chart("Curves", "Each class against all the others.", charts.class_curves(test["curves"]))
    if points := metrics.get("feature_curve"):
        text = "Scored on the training side only."
        yield _chart("Score against feature count", text, charts.feature_curve(points, len(features)))
    if searches := {name: losses for name, losses in metrics.get("convergence", {}).items() if len(losses)}:
        text = "A line that still falls at its end would gain from a larger budget."
        yield _chart("Convergence", text, charts.convergence(searches))
    if (importance := metrics.get("importance")) and importance["per_class"]:
        yield _importance(importance["method"], importance["per_class"])
    if cost := metrics.get("cost"):
        yield _section(_cost(cost))
    if parameters := metrics.get("parameters"):
        yield _section(Section("Model parameters", rows=list(parameters.items())))
    if features:
        yield _heading("Features", ", ".join(features))


def _tiles(test: Mapping[str, Any], features: Sequence[str]) -> str:
    tiles = {
        "accuracy": percent(test.get("accuracy")),
        "macro-F1": _worded(test.get("macro_f1")),
        "of benign rows flagged (false-positive rate)": percent(test.get("false_positive_rate")),
        "of attack rows flagged": percent(test.get("detection_rate")),
    } | ({"features": str(len(features))} if features else {})
    cells = "".join(f"<div><b>{escape(value)}</b>{name}</div>" for name, value in tiles.items())
    return f'<p>Scored on {escape(_worded(test.get("rows")))} held-out rows.</p><div class="tiles">{cells}</div>'


def _pairs(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(name.replace("_", " "), str(_worded(value))) for name, value in values.items()]


def _per_class(test: Mapping[str, Any]) -> Section:
    rows = []
    for name, figures in test["per_class"].items():
        curve = test.get("curves", {}).get(name, {})
        areas = [curve.get("roc_auc"), curve.get("average_precision")]
        scores = [_Number("n/a" if area is None else f"{area:.4f}") for area in (figures["f1"], *areas)]
        rows.append([name, figures["support"], percent(figures["precision"]), percent(figures["recall"]), *scores])
    header = ["Class", "Test rows", "Precision", "Recall", "F1", "ROC area", "Average precision"]
    text = "Macro-F1 is the mean over the classes that have test rows. A figure from a handful of rows says little."
    return Section("Each class", text, header, rows)


def _cost(cost: Mapping[str, Any]) -> Section:
    rows = [
        ("Model size", f"{cost['model_bytes'] / 1000:,.1f} kB"),
        ("Latency of one sample, median", f"{cost['latency_us']['p50']:,.1f} µs"),
        ("Latency of one sample, 99th percentile", f"{cost['latency_us']['p99']:,.1f} µs"),
        (f"Latency per sample in batches of {cost['batch']}", f"{cost['batch_latency_us']:,.1f} µs"),
        ("CPU time per sample in such batches", f"{cost['cpu_us_per_sample']:,.1f} µs"),
        ("CPU at 1,000 samples a second", f"{cost['cpu_percent_at_1000_per_s']:,.2f}% of a core"),
    ]
    text = "The ONNX model on one thread of the machine that trained it. A gateway will be slower."
    return Section("Cost", text, rows=rows)


def _confusion(classes: Sequence[str], counts: Sequence[Sequence[int]]) -> str:
    def cell(row: int, column: int) -> str:
        count = counts[row][column]
        return (
            _shaded(f"{count:,}", count / sum(counts[row]), _BLUE if row == column else _RED) if count else "<td></td>"
        )

    cells = [[cell(row, column) for column in range(len(classes))] for row in range(len(classes))]
    text = "Rows are true classes and columns are verdicts. Shading is the share of the row; red cells are mistakes."
    return _heading("Confusion matrix", text) + _grid(classes, classes, cells)


def _importance(method: str, per_class: Mapping[str, Mapping[str, float]]) -> str:
    largest = {name: max(values.values(), default=0) or 1 for name, values in per_class.items()}

    def share(feature: str, name: str) -> float:
        return per_class[name].get(feature, 0) / largest[name]

    features = list(dict.fromkeys(feature for values in per_class.values() for feature in values))
    features = sorted(features, key=lambda feature: -sum(share(feature, name) for name in per_class))[:MAX_IMPORTANT]
    cells = [
        [_shaded(f"{values.get(feature, 0):.2f}", share(feature, name), _BLUE) for name, values in per_class.items()]
        for feature in features
    ]
    text = f"Each cell is the {method}. Shading is relative to the class's strongest of these {len(features)} features."
    return _heading("Feature importance per class", text) + _grid(features, list(per_class), cells)


def _shaded(text: str, share: float, colour: str) -> str:
    opacity = 0.6 * math.sqrt(max(share, 0)) if colour == _RED else 0.6 * max(share, 0)  # a few mistakes must show
    return f'<td style="background: rgb({colour} / {opacity:.2f})">{text}</td>'


def _grid(rows: Sequence[str], columns: Sequence[str], cells: Iterable[Iterable[str]]) -> str:
    head = "".join(f"<th><span>{escape(name)}</span></th>" for name in columns)
    body = "".join(f"<tr><th>{escape(name)}</th>{''.join(row)}</tr>" for name, row in zip(rows, cells, strict=True))
    return f'<div class="scroll"><table class="grid"><thead><tr><th></th>{head}</tr></thead>{body}</table></div>'


def _heading(title: str, text: str = "") -> str:
    return f"<h2>{escape(title)}</h2>" + (f"<p>{escape(text)}</p>" if text else "")


def _chart(title: str, text: str, svg: bytes) -> str:
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return _heading(title, text) + f'<img alt="{escape(title)}" src="{source}">'


def _section(section: Section) -> str:
    rows = [[_worded(value) for value in row] for row in section.rows]
    numeric = {i for row in rows for i, value in enumerate(row) if isinstance(value, _Number)}

    def line(tag: str, cells: Sequence[str]) -> str:
        kinds = (' class="number"' if i in numeric else "" for i in range(len(cells)))
        return f"<tr>{''.join(f'<{tag}{k}>{escape(c)}</{tag}>' for k, c in zip(kinds, cells, strict=True))}</tr>"

    lines = [line("th", section.header)] * bool(section.header) + [line("td", row) for row in rows]
    table = f'<div class="scroll"><table>{"".join(lines)}</table></div>' if rows else ""
    return _heading(section.title, section.text) + table


def _worded(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral | Real):
        large = isinstance(value, Integral) or abs(float(value)) >= 1000
        return _Number(f"{float(value):,.0f}" if large else f"{float(value):.4g}")
    return value if isinstance(value, str) else "n/a" if value is None else str(value)
