"""Show a running daemon. Exits 0 if it is healthy, 1 if it has a trouble, and 2 if it does not answer."""

import argparse
import contextlib
import json
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from shlex import quote

from rimewatch.daemon import control, places
from rimewatch.daemon.status import Status
from rimewatch.errors import InputError
from rimewatch.output import readable
from rimewatch.text import counted, printable, size

READERS = ("incidents", "console")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print every figure as one JSON object")
    parser.add_argument("--socket", type=Path, metavar="PATH", help="default: the service's, or else your own run's")
    places.add_option(parser)


def run(args: argparse.Namespace) -> int:
    try:
        status = control.status_at(args.socket or places.find(args.state).socket)
    except control.NoDaemon:
        if args.state and _is_of_a_replay(args.state):
            commands = " or ".join(f"`rimewatch {name} --state {quote(str(args.state))}`" for name in READERS)
            raise InputError(f"{args.state} holds a replay, and no daemon is running on it: see {commands}") from None
        raise
    if args.json:
        print(json.dumps(status))
    else:
        for heading, text in _lines(status):
            print(f"{heading:<11} {printable(text)}")
    return 1 if status["troubles"] else 0


def _is_of_a_replay(state: Path) -> bool:
    from rimewatch.store import database, queries

    with contextlib.suppress(InputError), database.reading(state) as db:
        return bool((queries.last_status(db) or {}).get("replay"))
    return False


def _lines(status: Status) -> Iterator[tuple[str, str]]:
    uptime = timedelta(seconds=round(status["uptime_s"]))
    yield "Rimewatch", f"{status['version']}, up {uptime}, {'NOT HEALTHY' if status['troubles'] else 'healthy'}"
    yield from (("Trouble", trouble) for trouble in status["troubles"])
    if sees := status.get("sees"):
        yield "Sees", sees
    yield "Model", status["model"]
    for interface in status["interfaces"]:
        yield "Interface", "{name} {state}, {packets:,} packets, {kernel_drops:,} dropped".format_map(interface)
    rates = "{packets:,.1f} packets, {kernel_drops:,.1f} drops, {flows:,.1f} flows, {samples:,.1f} samples"
    yield "Per second", rates.format_map(status["per_second"])
    totals = "{flows:,} flows ({flows_evicted:,} evicted), {samples:,} samples ({samples_shed:,} shed)"
    yield "Totals", totals.format_map(status)
    if skipped := [f"{reason} {count:,}" for reason, count in status["skipped"].items() if count]:
        yield "Skipped", ", ".join(skipped)
    if losses := [f"{name} {count:,}" for name, count in status["parsers"].items() if count]:
        yield "Parsers", ", ".join(losses)
    yield "Tables", ", ".join(f"{name} {use['used']:,}/{use['capacity']:,}" for name, use in status["tables"].items())
    yield "Latency", "p50 {p50:,.1f} us, p99 {p99:,.1f} us, max {max:,.1f} us a sample".format_map(status["latency_us"])
    yield "Process", "{cpu_percent:.1f}% of a core, {rss_mb:.0f} MB (peak {peak_rss_mb:.0f} MB)".format_map(status)
    for sink in status["sinks"]:
        counts = "{sent:,} sent, {queued:,} waiting, {lost:,} lost".format_map(sink)
        yield "Sink", f"{sink['name']} {'ok' if sink['ok'] else 'FAILING'}, {counts}"
    for name, values in status["detectors"].items():
        if figures := [f"{key} {count:,.0f}" for key, count in values.items() if count]:
            yield "Detector", f"{name}: {', '.join(figures)}"
    if rules := status["site"]["rules"]:
        hidden = counted(sum(rule["hidden"] for rule in rules), "finding")
        yield "Rules", f"{len(rules)}, which have hidden {hidden}"
    if baseline := status["site"].get("baseline"):
        yield "Baseline", baseline["summary"]
    if evidence := status.get("evidence"):
        yield "Evidence", f"{size(evidence['bytes'])} kept; {evidence['files']:,} written, {evidence['lost']:,} lost"
    if any((store := status.get("store", {})).values()):
        yield "Store", "{rows_trimmed:,} old rows dropped for room, {writes_lost:,} writes lost".format_map(store)
    yield "Incidents", f"{status['open_incident_count']:,} open, {status['incidents']:,} since the start"
    yield from (("", readable.line(alert)) for alert in status["open_incidents"])
