"""Reads a sample log's latency and CPU, for a report's charts."""

import csv
import io
import math
import re
from typing import Any

from rimewatch.views.alert import seconds_of
from rimewatch.views.report import Cost, Health, Report

HEADER_START = b"time,flow,src_ip,"
LABEL = re.compile(r".+@[0-9a-f]{8}(?=:)")  # before the verdict, where models ran side by side
MAX_MODELS = 32


def read_samples(file: Any, name: str, report: Report) -> tuple[int, int]:
    """Count the rows that were of use, and those that were damaged."""
    good = bad = 0
    health = report.health.setdefault(name, Health(of_samples=True))
    rows = csv.DictReader(io.TextIOWrapper(file, "utf-8-sig", "replace"))
    while True:
        try:
            row = next(rows)
            time, latency, cpu = seconds_of(row["time"]), float(row["inference_us"]), float(row["cpu_percent"])
            if not (0 <= latency < math.inf and 0 <= cpu < math.inf):
                raise ValueError("a figure is out of range")
        except StopIteration:
            return good, bad
        except (csv.Error, KeyError, TypeError, ValueError):
            bad += 1
        else:
            health.latency.add(time, latency)
            health.cpu.add(time, cpu)
            model = LABEL.match(row["verdict"] or "")
            key = f"{model[0]} in {name}" if model else name
            if key in report.costs or len(report.costs) < MAX_MODELS:
                (report.costs.get(key) or report.costs.setdefault(key, Cost())).add(latency, cpu)
            good += 1
