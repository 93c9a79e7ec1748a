"""Replays captures to get their story."""

import dataclasses
import time
from collections.abc import Iterable, Iterator, Sequence
from ipaddress import ip_address
from pathlib import Path

import msgspec
import numpy as np

from rimewatch.capture.files import read_frames
from rimewatch.config import Config
from rimewatch.detect.baseline import open_site
from rimewatch.detect.baseline.baseline import Baseline, Device
from rimewatch.detect.baseline.watch import Watch
from rimewatch.detect.model.bundle import Bundle
from rimewatch.engine import Engine, Scored
from rimewatch.incidents.finding import Finding
from rimewatch.meter.layout import SECOND, Frames, Step
from rimewatch.report.story import Alert, Story

LAST_SECOND = 200_000_000_000  # a damaged stamp beyond this has no date


class Census(Watch):
    """Learns every device, attackers too, only to list them."""

    def observe(self, step: Step) -> Iterator[Finding]:
        return super().observe(dataclasses.replace(step, earlier=[]))


def read_captures(paths: Sequence[Path], model: Path, config: Config, baseline: Path | None) -> Story:
    story = Story([path.name for path in paths], live=False)
    batches, census = read_frames(paths), Census(Baseline(learning=True))
    site = open_site(config.site, baseline, None)

    def scored(batch: Scored) -> None:
        if len(batch.rows):
            story.latency.add(batch.rows["stamp"][-1] / SECOND, batch.inference_us, len(batch.rows))

    engine = Engine(
        Bundle(model),
        lambda event: story.add(msgspec.convert(event, Alert)),
        memory_mb=config.memory_mb,
        detectors=[*site.detectors, census],
        silenced=site.silenced,
        on_scored=scored,
    )
    for frames in _pieces(batches):
        began = time.process_time()
        engine.feed(frames)
        _count(story, frames, time.process_time() - began)
    engine.finish()
    story.devices = _with_culprits(census.baseline.devices, story)
    story.notes += [
        f"The rule “{rule['rule']}” hid {rule['hidden']:,} findings."
        for rule in site.status()["rules"]
        if rule["hidden"]
    ]
    story.notes += [
        f"{count:,} packets were skipped: {why}." for why, count in engine.counters()["skipped"].items() if count
    ]
    return story


def _with_culprits(devices: list[Device], story: Story) -> list[Device]:
    """A scanner that nobody answered has not proved to be a device, yet the reader will look for it."""
    listed = {address for device in devices for address in device.addresses} | {"0.0.0.0"}
    macs = {alert.src_ip: alert.rimewatch.src_mac for alert in story.incidents.values() if alert.rimewatch.sources <= 1}
    missing = [address for address in macs if address not in listed and ip_address(address).is_private]
    return devices + [Device(id=each, verdict="too little seen", mac=macs[each], addresses=[each]) for each in missing]


def _pieces(batches: Iterable[Frames]) -> Iterator[Frames]:
    """Small pieces at first, so that even a short capture gives a curve of cost over time."""
    seen = 0
    for data, index in batches:
        while len(index):
            size = max(64, seen // 100)
            yield Frames(data, index[:size])
            seen, index = seen + len(index[:size]), index[size:]


def _count(story: Story, frames: Frames, cpu_s: float) -> None:
    seconds, counts = np.unique(np.clip(frames.index["stamp"] // SECOND, 0, LAST_SECOND), return_counts=True)
    for second, count in zip(seconds.tolist(), counts.tolist(), strict=True):
        story.packets.add(second, count)
        story.cpu.add(second, 100 * cpu_s * count / len(frames.index))
