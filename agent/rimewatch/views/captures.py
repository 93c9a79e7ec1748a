"""Replays captures to fill a report."""

import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from rimewatch.capture.files import read_frames
from rimewatch.config import Config
from rimewatch.engine import Scored
from rimewatch.eve import Event
from rimewatch.meter.layout import SECOND, Frames
from rimewatch.sensor import Options, assemble
from rimewatch.site.directory import Directory
from rimewatch.store import database, traffic
from rimewatch.store.queries import Described
from rimewatch.store.writer import Writer
from rimewatch.views.alert import Alert
from rimewatch.views.report import Health, Report

LAST_SECOND = 200_000_000_000  # a damaged stamp beyond this has no date


def described(directory: Directory) -> dict[str, Described]:
    """Its devices by id."""
    return {device.id: directory.record(device).describe() for device in directory.listed()}


def read_captures(paths: Sequence[Path], config: Config, options: Options, since: float | None = None) -> Report:
    report = Report([path.name for path in paths], live=False, since=since)
    health = report.health[""] = Health()
    batches = read_frames(paths)

    def scored(batch: Scored) -> None:
        if len(batch.rows):
            health.latency.add(batch.rows["stamp"][-1] / SECOND, float(batch.inference_us.sum()), len(batch.rows))

    def take(event: Event) -> None:
        if event["event_type"] == "alert":
            report.add(Alert.of(event))

    engine = assemble(config, options, take, emit_muted=take, on_scored=scored)
    with tempfile.TemporaryDirectory(prefix="rimewatch-") as folder:
        with closing(Writer(Path(folder), live=False)) as writer:
            writer.start()
            engine.keep_history(writer, live=False)
            for frames in _pieces(batches):
                began = time.process_time()
                engine.feed(frames)
                _count(health, frames, time.process_time() - began)
            engine.finish()
        report.notes += writer.troubles().values()
        if not writer.is_failing:
            with database.reading(Path(folder)) as db:
                report.links = traffic.links(db, since)
    health.detectors = engine.counters()["detectors"]
    report.devices = described(engine.devices)
    report.cut()
    report.notes += [
        f"The rule “{rule['rule']}” hid {rule['hidden']:,} findings."
        for rule in engine.site.rules.status()
        if rule["hidden"]
    ]
    report.notes += [
        f"{count:,} packets were skipped: {why}." for why, count in engine.counters()["skipped"].items() if count
    ]
    return report


def _pieces(batches: Iterable[Frames]) -> Iterator[Frames]:
    """Small pieces at first, so that even a short capture gives a curve of cost over time."""
    seen = 0
    for data, index in batches:
        while len(index):
            size = max(64, seen // 100)
            yield Frames(data, index[:size])
            seen, index = seen + len(index[:size]), index[size:]


def _count(health: Health, frames: Frames, cpu_s: float) -> None:
    seconds, counts = np.unique(np.clip(frames.index["stamp"] // SECOND, 0, LAST_SECOND), return_counts=True)
    for second, count in zip(seconds.tolist(), counts.tolist(), strict=True):
        health.packets.add(second, count)
        health.cpu.add(second, 100 * cpu_s * count / len(frames.index))
