"""The figures of `--stats`, and of the periodic line. docs/reference/operation.md defines them."""

import re
import resource
import sys
import time
from pathlib import Path
from typing import Any

from rimewatch.meter.core.histogram import Histogram
from rimewatch.meter.layout import Rows

Figures = dict[str, Any]


class Span:
    """Latency and CPU since this object was made."""

    def __init__(self) -> None:
        self.latency = Histogram()
        self.delay = Histogram()
        self._models: dict[str, tuple[Histogram, list[float]]] = {}  # each with its samples and their cost
        self._began = time.monotonic()
        self._cpu_before = time.process_time()

    def seconds(self) -> float:
        return time.monotonic() - self._began

    def record(self, costs_us: Rows, delays_us: Rows, model: str) -> None:
        latency, totals = self._models.get(model) or self._models.setdefault(model, (Histogram(), [0, 0.0]))
        totals[:] = totals[0] + len(costs_us), totals[1] + float(costs_us.sum())
        for histogram, values in (latency, costs_us), (self.latency, costs_us), (self.delay, delays_us):
            histogram.add_all(values)

    def figures(self) -> Figures:
        seconds = self.seconds()
        return {
            "latency_us": self.latency.summary(),
            "delay_us": self.delay.summary(),
            "cpu_percent": round(100 * (time.process_time() - self._cpu_before) / max(seconds, 1e-6), 2),
            "seconds": round(seconds, 3),
            "models": {
                model: {
                    "samples": samples,
                    **{f"{name}_us": latency.summary()[name] for name in ("p50", "p99")},
                    "cpu_us": round(cost_us / samples, 3),
                    "cpu_percent": round(cost_us / 1e4 / max(seconds, 1e-6), 4),
                }
                for model, (latency, (samples, cost_us)) in self._models.items()
            },
        }


class Statistics:
    """Keeps two spans: the whole run, and the period since the last periodic report."""

    def __init__(self) -> None:
        self.run = Span()
        self.period = Span()
        self._before: Figures = {}

    def record(self, costs_us: Rows, delays_us: Rows, model: str = "") -> None:
        for span in (self.run, self.period):
            span.record(costs_us, delays_us, model)

    def of_run(self, counters: Figures) -> Figures:
        return counters | self.run.figures() | _process()

    def end_period(self, counters: Figures) -> Figures:
        """Counters since the start, beside the latency, CPU and rates of the period that ends now."""
        figures = counters | self.period.figures() | _process()
        figures["per_second"] = rates(counters, self._before, self.period.seconds())
        self.period, self._before = Span(), counters
        return figures


def charted(period: Figures) -> Figures:
    """The few figures of a period that the store keeps as a series."""
    per_second = {name: period["per_second"][name] for name in ("packets", "kernel_drops")}
    return per_second | {name: period[name] for name in ("cpu_percent", "rss_mb", "models")}


def rates(now: Figures, before: Figures, seconds: float) -> dict[str, float]:
    names = ("packets", "kernel_drops", "flows", "samples")
    return {name: round((now[name] - before.get(name, 0)) / max(seconds, 1e-6), 2) for name in names}


def line(figures: Figures) -> str:
    counts = ("packets", "kernel_drops", "flows", "flows_evicted", "samples", "samples_shed", "incidents")
    fields = {name: figures[name] for name in counts} | {"skipped": sum(figures["skipped"].values())}
    fields |= {f"latency_{name}_us": value for name, value in figures["latency_us"].items()}
    fields |= {name: figures[name] for name in ("cpu_percent", "peak_rss_mb")}
    return " ".join(f"{name}={value}" for name, value in fields.items())


def _process() -> Figures:
    try:
        # Not getrusage: on Linux its peak includes that of the parent at the time of the fork.
        sizes = dict(re.findall(rb"Vm(RSS|HWM):\s*(\d+) kB", Path("/proc/self/status").read_bytes()))
        now, peak = int(sizes[b"RSS"]), int(sizes[b"HWM"])
    except OSError:
        now = peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (10 if sys.platform == "darwin" else 0)
    return {
        "cpu_seconds": round(time.process_time(), 3),
        "rss_mb": round(now / 1024, 1),
        "peak_rss_mb": round(peak / 1024, 1),
    }
