"""The figures of `--stats`, and of the periodic line. docs/reference/metrics.md defines them."""

import re
import resource
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from rimewatch.meter.core.histogram import Histogram
from rimewatch.meter.layout import Rows

Figures = dict[str, Any]


class Span:
    """Latency and CPU since this object was made, or else the one that it is to begin with."""

    def __init__(self, begins_with: "Span | None" = None) -> None:
        self.delay = Histogram()
        self.costs: defaultdict[str, Histogram] = defaultdict(Histogram)  # by model
        self._began: float = begins_with._began if begins_with else time.monotonic()
        self._cpu_before: float = begins_with._cpu_before if begins_with else time.process_time()

    def seconds(self) -> float:
        return time.monotonic() - self._began

    def absorb(self, other: "Span") -> None:
        self.delay.absorb(other.delay)
        for model, costs in other.costs.items():
            self.costs[model].absorb(costs)

    def figures(self) -> Figures:
        seconds, latency = self.seconds(), Histogram()
        for costs in self.costs.values():
            latency.absorb(costs)
        return {
            "latency_us": latency.summary(),
            "delay_us": self.delay.summary(),
            "cpu_percent": round(100 * (time.process_time() - self._cpu_before) / max(seconds, 1e-6), 2),
            "seconds": round(seconds, 3),
            "models": {
                model: {
                    "samples": costs.total,
                    **{f"{name}_us": costs.summary()[name] for name in ("p50", "p99")},
                    "cpu_us": round(costs.sum / costs.total, 3),
                    "cpu_percent": round(costs.sum / 1e4 / max(seconds, 1e-6), 4),
                }
                for model, costs in self.costs.items()
            },
        }


class Statistics:
    """Keeps two spans: the whole run, and the period since the last periodic report."""

    def __init__(self) -> None:
        self.period = Span()
        self._ended = Span()  # the run, without the present period
        self._before: Figures = {}

    def record(self, costs_us: Rows, delays_us: Rows, model: str = "") -> None:
        self.period.costs[model].add_all(costs_us)
        self.period.delay.add_all(delays_us)

    def of_run(self, counters: Figures) -> Figures:
        run = Span(self._ended)
        run.absorb(self._ended)
        run.absorb(self.period)
        return counters | run.figures() | _process()

    def end_period(self, counters: Figures) -> Figures:
        """Counters since the start, beside the latency, CPU and rates of the period that ends now."""
        figures = counters | self.period.figures() | _process()
        figures["per_second"] = rates(counters, self._before, self.period.seconds())
        self._ended.absorb(self.period)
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
