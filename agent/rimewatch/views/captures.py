"""Replays captures to get their story."""

import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from rimewatch.capture.files import read_frames
from rimewatch.config import Config
from rimewatch.detect.baseline.baseline import Baseline
from rimewatch.detect.baseline.detector import BaselineDetector
from rimewatch.detect.detector import Site
from rimewatch.engine import Scored
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.layout import SECOND, Frames, Step
from rimewatch.sensor import Options, assemble
from rimewatch.views.controllers import controllers_in
from rimewatch.views.devices import listing
from rimewatch.views.story import Alert, Health, Story

LAST_SECOND = 200_000_000_000  # a damaged stamp beyond this has no date


class Census(BaselineDetector):
    """Learns what every device does, attackers too, only to show it."""

    def follow(self, incident: Incident, findings: Sequence[Finding], opened: bool) -> None:
        pass

    def review(self, step: Step, until: int) -> Iterable[Finding]:
        super().review(step, until)
        return ()


def read_captures(paths: Sequence[Path], config: Config, options: Options) -> Story:
    story = Story([path.name for path in paths], live=False)
    health = story.health[""] = Health()
    batches, census = read_frames(paths), Baseline(learning=True)

    def scored(batch: Scored) -> None:
        if len(batch.rows):
            health.latency.add(batch.rows["stamp"][-1] / SECOND, float(batch.inference_us.sum()), len(batch.rows))

    engine = assemble(config, options, lambda event: story.add(Alert.of(event)), on_scored=scored)
    beside = Site(engine.site.bundles, census)
    beside.devices = engine.devices
    engine.site.detectors.append(Census(beside))
    engine.reconfigure(engine.site.bundles, config)
    for frames in _pieces(batches):
        began = time.process_time()
        engine.feed(frames)
        _count(health, frames, time.process_time() - began)
    engine.finish()
    health.detectors = engine.counters()["detectors"]
    story.devices = listing(engine.devices.listed(), census.devices)
    story.controllers = controllers_in(engine.devices)
    story.notes += [
        f"The rule “{rule['rule']}” hid {rule['hidden']:,} findings."
        for rule in engine.site.rules.status()
        if rule["hidden"]
    ]
    story.notes += [
        f"{count:,} packets were skipped: {why}." for why, count in engine.counters()["skipped"].items() if count
    ]
    return story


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
