"""The report's charts, as SVG."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from rimewatch.text import printable

_QUALITIES = {"accuracy": "Accuracy", "false_positive_rate": "False positives", "score": "Validation score"}
_COSTS = {"size_kb": "Size, kB", "latency_us": "Latency, µs a sample"}
_STYLE: Any = {
    "text.parse_math": False,  # class names are not formulas
    "svg.fonttype": "none",  # so the browser's fonts draw them, in any script
    "svg.hashsalt": "rimewatch",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e4e8ec",
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"])
    * cycler(color=[f"tab:{name}" for name in ("blue", "orange", "green", "red", "purple", "brown", "cyan")]),
}


@contextmanager
def _figure(svg: io.BytesIO, width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), layout="constrained")
        yield figure
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))


def _short(name: str) -> str:
    return printable(name if len(name) <= 32 else name[:31] + "…")


def class_curves(curves: Mapping[str, Mapping[str, Any]]) -> bytes:
    """ROC and precision-recall curves side by side, with one legend."""
    with _figure(svg := io.BytesIO(), 10, 3.8 + 0.2 * -(-len(curves) // 4)) as figure:
        roc, precision = figure.subplots(1, 2)
        for curve in curves.values():
            roc.plot(*np.transpose(curve["roc"]), linewidth=1.3)
            precision.plot(*np.transpose(curve["precision_recall"]), linewidth=1.3, drawstyle="steps-post")
        # A detector is only usable at the far left of a linear axis.
        roc.set_xscale("symlog", linthresh=1e-4, linscale=0.5)
        roc.set_xticks([0, 1e-4, 1e-3, 1e-2, 0.1, 1], ["0", "0.01%", "0.1%", "1%", "10%", "100%"])
        roc.set(title="ROC", xlabel="False-positive rate (log scale)", ylabel="Recall", xlim=(-5e-6, 1))
        precision.set(title="Precision and recall", xlabel="Recall", ylabel="Precision", xlim=(0, 1.01))
        precision.xaxis.set_major_formatter(PercentFormatter(1))
        for axes in (roc, precision):
            axes.set_ylim(0, 1.02)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(roc.lines, map(_short, curves), loc="outside lower center", ncols=4, frameon=False)
    return svg.getvalue()


def feature_curve(points: Sequence[Sequence[float]], chosen: int) -> bytes:
    with _figure(svg := io.BytesIO(), 10, 2.8) as figure:
        axes = _counted(figure.subplots(), "Features", "Validation score")
        axes.plot(*np.transpose(sorted(map(tuple, points))), marker="o", markersize=3)
        if chosen:
            axes.axvline(chosen, color="#66717c", linestyle="--", linewidth=1, label=f"kept: {chosen}")
            axes.legend(loc="best", frameon=False)
    return svg.getvalue()


def convergence(searches: Mapping[str, Sequence[float]]) -> bytes:
    searches = {name: losses for name, losses in searches.items() if len(losses)}
    with _figure(svg := io.BytesIO(), 10, 2.8) as figure:
        for axes, (name, losses) in zip(
            figure.subplots(1, len(searches), squeeze=False)[0], searches.items(), strict=True
        ):
            _counted(axes, "Evaluations", "Best loss so far").set_title(_short(name))
            axes.step(range(1, len(losses) + 1), losses, where="post", marker="o" if len(losses) < 30 else "", ms=3)
            axes.ticklabel_format(axis="y", useOffset=False)
    return svg.getvalue()


def trade_off(candidates: Sequence[Mapping[str, Any]]) -> bytes:
    """Each measure of quality that the candidates have, against each cost. The first of them is the untuned model."""
    groups: dict[str, Any] = {
        "falls short": ([it for it in candidates[1:] if not it["holds"]], {"color": "#9aa5b1", "marker": "x", "s": 18}),
        "holds the untuned quality": ([it for it in candidates[1:] if it["holds"]], {"color": "tab:blue", "s": 18}),
        "untuned": (candidates[:1], {"color": "tab:orange", "marker": "s"}),
        "chosen": ([it for it in candidates if it["chosen"]], {"color": "tab:green", "marker": "*", "s": 130}),
    }
    qualities = {key: label for key, label in _QUALITIES.items() if key in candidates[0]}
    with _figure(svg := io.BytesIO(), 10, 0.5 + 2.6 * len(qualities)) as figure:
        grid = figure.subplots(len(qualities), 2, sharex="col", sharey="row", squeeze=False)
        for row, (quality, label) in zip(grid, qualities.items(), strict=True):
            for axes, (cost, unit) in zip(row, _COSTS.items(), strict=True):
                for name, (members, style) in groups.items():
                    axes.scatter([it[cost] for it in members], [it[quality] for it in members], label=name, **style)
                axes.set(xscale="log", xlabel=unit, ylabel=label)
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axes.xaxis.set_major_formatter("{x:,g}")
                axes.xaxis.set_minor_formatter(NullFormatter())
                axes.yaxis.set_major_formatter(PercentFormatter(1))
                axes.label_outer()
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return svg.getvalue()


def _counted(axes: Axes, counted: str, measured: str) -> Axes:
    axes.set(xlabel=counted, ylabel=measured)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return axes
