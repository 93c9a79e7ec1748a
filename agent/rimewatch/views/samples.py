"""Reads a sample log's latency and CPU, for a report's charts."""

import csv
import io
import math
from typing import Any

from rimewatch.views.alert import seconds_of
from rimewatch.views.report import Health

HEADER_START = b"time,flow,src_ip,"


def read_samples(file: Any, health: Health) -> tuple[int, int]:
    """Count the rows that were of use, and those that were damaged."""
    good = bad = 0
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
            good += 1
