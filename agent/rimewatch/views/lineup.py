"""The running models in words: their cost, their drift, and how a shadow differs from the live ones."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from rimewatch.text import columns, local_time

LITTLE_DRIFT, MUCH_DRIFT = 0.15, 0.3


def drift(figures: Mapping[str, Any] | None) -> str:
    if not figures:
        return "not known yet"
    most = max(figures["rows"], figures["scores"])
    amount = "little" if most < LITTLE_DRIFT else "some" if most < MUCH_DRIFT else "much"
    where = f"; most in {', '.join(figures['features'])}" * (figures["rows"] >= LITTLE_DRIFT)
    return f"{amount} (rows {figures['rows']:.2f}, scores {figures['scores']:.2f}{where})"


def _moment(timestamp: str) -> str:
    return local_time(datetime.fromisoformat(timestamp).timestamp())


def lines(status: Mapping[str, Any]) -> Iterator[str]:
    models = status["lineup"]["models"]
    rows = [["Role", "Model", "Samples", "Median", "p99", "CPU a sample"]]
    for model in models:
        cost = status["models"].get(model["label"], {})
        times = [f"{cost[name]:.2f} µs" if cost else "-" for name in ("p50_us", "p99_us", "cpu_us")]
        rows.append([model["role"], model["label"], f"{cost.get('samples', 0):,}", *times])
    yield from columns(rows)
    for model in models:
        yield ""
        yield f"Drift of {model['label']} from its training: {drift(model['drift'])}"
        yield f"  and from its first day here: {drift(model['drift_since_first_day'])}"
    if found := status["lineup"]["comparison"]:
        yield ""
        alone = f"{found['only_live']} by the live model alone, {found['only_shadow']} by the shadow alone"
        yield f"Incidents: {found['both']} opened by both, {alone}"
        rows = [
            [each["opened_by"], _moment(each["start"]), each["family"], each["src_ip"], each["dest_ip"]]
            for each in found["incidents"]
        ]
        yield from columns([["Only", "Start", "Family", "Source", "Target"], *rows] if rows else [])
