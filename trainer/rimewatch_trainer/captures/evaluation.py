"""Run labelled captures through the real engine, and count incidents."""

import argparse
import json
import logging
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from rimewatch.detect.model.bundle import Bundle
from rimewatch.detect.model.detector import check_deployable
from rimewatch.detect.model.families import MALFUNCTION
from rimewatch.engine import Engine
from rimewatch.errors import InputError
from rimewatch.eve import Event
from rimewatch.meter.layout import SECOND
from rimewatch.text import printable
from rimewatch_trainer.captures.attacks import Attack, LabelledCapture
from rimewatch_trainer.captures.manifests import read_manifests
from rimewatch_trainer.captures.variations import Batch, read_packets
from rimewatch_trainer.metrics import interval, percent
from rimewatch_trainer.report.page import Section

APART = "botnet"  # a bot may show nothing but an ordinary heartbeat, so these are counted apart from the attacks
# These are the watches' to catch. They often come with a scan or with each other, and an alert about that is no catch.
CAUGHT_ONLY_AS = {name: (name,) for name in ("arp_spoof", "spoof", "exploit")} | {
    "ics_command": ("ics_command", "anomaly")
}
WHOLE_LAN = 10  # devices
LONGEST_PAUSE = 600 * SECOND  # in a longer one nobody was listening: captures are stitched, and clocks are set


@dataclass
class Catch:
    family: str
    incidents: int
    right_family: bool
    seconds: float | None  # from the onset to the first alert


@dataclass
class Outcome:
    capture: str
    origin: str
    hours: float
    flows: int
    attacks: list[Catch] = field(default_factory=list)
    false_incidents: list[str] = field(default_factory=list)  # family and source of each
    notices: int = 0  # incidents that accuse nobody
    is_benign: bool = False
    devices: int = 0  # that were heard on the link itself


def replay(
    bundle: Bundle, capture: LabelledCapture, batches: Iterable[Batch] | None = None, *, watches: bool = False
) -> Outcome:
    """Through the model alone, or with the `watches` too. `batches` stands in for the capture's own packets."""
    logging.getLogger("rimewatch.engine").setLevel(logging.ERROR)  # every flood would report its full table
    events: list[Event] = []
    engine = Engine(bundle, events.append, models_only=not watches)
    first, last, listened = None, 0, 0
    for data, packets in read_packets(capture.path) if batches is None else batches:
        if len(stamps := packets["stamp"]):
            if first is None:
                first = last = int(stamps[0])
            gaps = np.diff(stamps, prepend=last)
            last, listened = int(stamps[-1]), listened + int(gaps[np.abs(gaps) <= LONGEST_PAUSE].sum())
            engine.feed_packets(data, packets)
    engine.finish()
    first = first or 0
    outcome = Outcome(capture.name, capture.origin, max(listened, 0) / SECOND / 3600, engine.counters()["flows"])
    alerts = [event for event in events if event["rimewatch"]["state"] == "open"]
    harmless = {MALFUNCTION, *["ics_command"] * capture.control_commands} - {it.family for it in capture.attacks}
    opened = len(alerts)
    alerts = [alert for alert in alerts if alert["rimewatch"]["family"] not in harmless]
    alerts = [it for it in alerts if f"{it['rimewatch']['family']}:{it['src_ip']}" not in capture.true_incidents]
    outcome.notices = opened - len(alerts)
    claimed = {family.name for family in bundle.manifest.families}
    judged = [it for it in capture.attacks if watches or it.family not in CAUGHT_ONLY_AS or it.family in claimed]
    outcome.attacks = [_catch(attack, alerts, first, len(capture.attacks) > 1) for attack in judged]
    outcome.is_benign = not capture.attacks
    outcome.devices = sum(bool(device.mac) for device in engine.devices.listed())
    if capture.other_traffic_known or not capture.attacks:
        outcome.false_incidents = [
            f"{alert['rimewatch']['family']} by {alert['src_ip']}"
            for alert in alerts
            if not any(_names(attack, alert) for attack in capture.attacks)
        ]
    return outcome


def _names(attack: Attack, alert: Event) -> bool:
    return attack.names(alert["src_ip"], alert["dest_ip"], alert["rimewatch"].get("src_mac"))


def _catch(attack: Attack, alerts: list[Event], first_stamp: int, scheduled: bool) -> Catch:
    start, end = (stamp / SECOND for stamp in attack.window(first_stamp))
    hits = [
        (datetime.fromisoformat(alert["timestamp"]).timestamp(), alert["rimewatch"]["family"])
        for alert in alerts
        if _names(attack, alert)
    ]
    if scheduled:  # one attacker may run several attacks; a flow is scored up to two minutes after it starts
        hits = [hit for hit in hits if start - 1 <= hit[0] <= end + 120]
    if attack.family in CAUGHT_ONLY_AS:
        hits = [hit for hit in hits if hit[1] in CAUGHT_ONLY_AS[attack.family]]
    seconds = round(max(0, hits[0][0] - start), 3) if hits else None
    return Catch(attack.family, len(hits), any(family == attack.label for _, family in hits), seconds)


@lru_cache(maxsize=1)
def _bundle(folder: Path, _digest: str) -> Bundle:
    return Bundle(folder)


def _replay_by_name(folder: Path, digest: str, capture: LabelledCapture, watches: bool) -> Outcome:
    return replay(_bundle(folder, digest), capture, watches=watches)


def replay_all(
    bundle: Bundle, captures: Sequence[LabelledCapture], jobs: int, *, watches: bool = False
) -> list[Outcome]:
    job = joblib.delayed(_replay_by_name)
    return joblib.Parallel(jobs if len(captures) > 8 else 1)(
        job(bundle.folder, bundle.manifest.digest(), capture, watches) for capture in captures
    )


def _median(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return statistics.median(present) if present else None


def _catches(catches: list[Catch]) -> dict[str, Any]:
    return {
        "attacks": len(catches),
        "caught": sum(catch.incidents > 0 for catch in catches),
        "right_family": sum(catch.right_family for catch in catches),
        "median_seconds_to_alert": _median(catch.seconds for catch in catches),
        "median_incidents": _median(catch.incidents or None for catch in catches),
    }


def _totals(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    benign = [outcome for outcome in outcomes if outcome.is_benign]
    false = sum(len(outcome.false_incidents) for outcome in benign)
    hours, flows = sum(outcome.hours for outcome in benign), sum(outcome.flows for outcome in benign)
    return _catches([catch for outcome in outcomes for catch in outcome.attacks if catch.family != APART]) | {
        "blamed_a_bystander": sum(bool(outcome.false_incidents) for outcome in outcomes if outcome.attacks),
        "benign": len(benign),
        "benign_with_alarm": sum(bool(outcome.false_incidents) for outcome in benign),
        "benign_with_notice": sum(bool(outcome.notices) for outcome in benign),
        "benign_hours": round(hours, 2),
        "benign_whole_lans": sum(outcome.devices >= WHOLE_LAN for outcome in benign),
        "false_incidents": false,
        "false_incidents_per_hour": false / hours if hours else None,
        "false_incidents_per_10000_flows": 10_000 * false / flows if flows else None,
    }


def _grouped(items: Iterable[Any], key: Callable[[Any], str]) -> dict[str, list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(sorted(groups.items()))


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    families = _grouped((catch for outcome in outcomes for catch in outcome.attacks), lambda catch: catch.family)
    origins = _grouped(outcomes, lambda outcome: outcome.origin)
    return _totals(outcomes) | {
        "by_family": {family: _catches(catches) for family, catches in families.items()},
        "by_origin": {origin: _totals(members) for origin, members in origins.items()},
        "by_capture": {
            outcome.capture: {
                "attacks": [vars(catch) for catch in outcome.attacks],
                "false_incidents": outcome.false_incidents,
            }
            for outcome in outcomes
            if outcome.attacks or outcome.false_incidents
        },
    }


def headline(summary: dict[str, Any]) -> str:
    text = (
        f"{summary['caught']} of {summary['attacks']} attacks caught, {summary['right_family']} under the right "
        f"family; {summary['benign_with_alarm']} of {summary['benign']} benign captures alarmed"
    )
    if summary["false_incidents_per_hour"] is not None and summary["false_incidents_per_10000_flows"] is not None:
        bounds = interval(summary["benign_with_alarm"] / summary["benign"], summary["benign"]) or ()
        text += (
            f" (95% interval {' to '.join(map(percent, bounds))}; "
            f"{summary['false_incidents_per_hour']:.3f} false incidents an hour "
            f"over {summary['benign_hours']:,.1f} hours, "
            f"{summary['false_incidents_per_10000_flows']:.2f} per 10,000 flows)"
        )
    return text + (f". `{APART}` is counted apart." if APART in summary["by_family"] else ".")


def sections(summary: dict[str, Any]) -> list[Section]:
    faults = []
    for name, outcome in summary["by_capture"].items():
        for catch in outcome["attacks"]:
            if not catch["incidents"] or not (catch["right_family"] or catch["family"] == APART):
                faults.append((name, "wrong family" if catch["incidents"] else "missed"))
        faults += [(name, f"false incident: {incident}") for incident in outcome["false_incidents"]]
    by_origin = ("attacks", "caught", "benign", "benign_with_alarm")
    return [
        Section(
            "Incidents by family",
            headline(summary),
            ("Family", "Attacks", "Caught", "Right family", "Median seconds to alert", "Median incidents"),
            [(family, *figures.values()) for family, figures in summary["by_family"].items()],
        ),
        Section(
            "Incidents by origin",
            header=("Origin", "Attacks", "Caught", "Benign captures", "With an alarm"),
            rows=[(origin, *(figures[key] for key in by_origin)) for origin, figures in summary["by_origin"].items()],
        ),
        Section("Misses and false incidents", header=("Capture", "What happened"), rows=faults),
    ]


def run(bundle: Bundle, paths: list[Path], args: argparse.Namespace) -> None:
    check_deployable(bundle)
    if not (captures := read_manifests(paths)):
        raise InputError(f"{paths[0]}: lists no captures")
    summary = {"model": bundle.label, "with_watches": args.with_watches} | summarise(
        replay_all(bundle, captures, joblib.cpu_count(), watches=args.with_watches)
    )
    if args.json:
        print(json.dumps(summary))
        return
    console = Console(markup=False, emoji=False, highlight=False)
    for section in sections(summary):
        table = Table(*section.header, title=section.title, title_justify="left", box=box.SIMPLE)
        table.columns[0].overflow = "fold"  # a capture's name is at the end of its path
        for row in section.rows:
            table.add_row(*(printable("-" if cell is None else str(cell)) for cell in row))
        if section.rows:
            console.print(table)
    who = "The model and the watches" if args.with_watches else "The model alone"
    console.print(f"{who}: {headline(summary)}", soft_wrap=True)
