"""Other ways in which the same traffic could have reached a sensor, so that a model cannot learn one lab's habits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rimewatch.capture.files import read_frames
from rimewatch.meter.decode import Decoder
from rimewatch.meter.layout import ARP, PACKET, Rows
from rimewatch_trainer.captures.attacks import LabelledCapture
from rimewatch_trainer.rehearsal import Batch

TCP = 6
PORT_SHIFT = 7000
BUSIEST = 1.6
OVERLAY_PACKETS = 200_000  # captures are merged in memory


def read_packets(path: Path) -> Iterator[Batch]:
    decoder = Decoder()
    for frames in read_frames([path]):
        if len(packets := decoder.decode(frames)):
            yield frames.data, packets


@dataclass(frozen=True)
class Variation:
    stretch: float = 1.0  # of time, and so of rates and round trips
    direction: Literal["both", "requests", "replies"] = "both"
    loss: float = 0.0
    skip: int = 0  # packets before the sensor starts
    odd_ports: bool = False  # well-known TCP services move to other ports
    busier: float = 1.0  # benign rows' counts are multiplied by this, which leaves a margin above the busiest network
    seed: int = 0

    def apply(self, capture: LabelledCapture, batches: Iterator[Batch], first_stamp: int) -> Iterator[Batch]:
        rng, skip = np.random.default_rng(self.seed), self.skip
        for data, packets in batches:
            kept = rng.random(len(packets)) >= self.loss
            kept[:skip] = False
            skip = max(0, skip - len(packets))
            if self.direction != "both":
                shown = _go_one_way(capture, packets, self.direction == "requests")
                kept &= shown | ((packets["proto"] == ARP) & (not capture.attacks))  # every host's ARP is broadcast
            packets = packets[kept]
            packets["stamp"] = first_stamp + (packets["stamp"] - first_stamp) * self.stretch
            for side in ("src_port", "dst_port") if self.odd_ports else ():
                packets[side][(packets["proto"] == TCP) & (packets[side] < 1024)] += PORT_SHIFT
            yield data, packets

    def restore(self, rows: Rows, first_stamp: int) -> Rows:
        """`SAMPLE` rows with the times and ports that the manifest speaks of."""
        rows = rows.copy()
        for name in ("stamp", "start"):
            rows[name] = first_stamp + (rows[name] - first_stamp) / self.stretch
        if self.odd_ports:
            rows["dst_port"][(rows["dst_port"] >= PORT_SHIFT) & (rows["dst_port"] < PORT_SHIFT + 1024)] -= PORT_SHIFT
        return rows


def _go_one_way(capture: LabelledCapture, packets: Rows, requests: bool) -> Rows:
    if not capture.attacks:
        ports = packets["src_port"].astype(int) - packets["dst_port"]
        return np.where(ports, ports > 0, packets["src_lo"] < packets["dst_lo"]) == requests
    attacker, victim = ("src", "dst") if requests else ("dst", "src")
    return np.logical_or.reduce(
        [attack.attackers.mask(packets, attacker) & attack.victims.mask(packets, victim) for attack in capture.attacks]
    )


def draw(capture: LabelledCapture, count: int, rng: np.random.Generator) -> list[Variation]:
    """The capture as it is, and then up to `count` variations of it."""
    families = {attack.family for attack in capture.attacks}
    # A scan or a run of guesses is one at any pace. A flood, or ordinary traffic, is what it is by its pace.
    slowest = 20 if families and families <= {"scan", "brute_force"} else 1.5

    def vary(**fixed: Any) -> Variation:
        stretch = float(np.exp(rng.uniform(np.log(0.6), np.log(slowest))))
        return replace(Variation(stretch, busier=rng.uniform(1, BUSIEST), seed=int(rng.integers(2**31))), **fixed)

    choices = [
        vary(direction="requests"),
        vary(loss=0.1, odd_ports="scan" not in families, skip=0 if families else int(rng.integers(20, 400))),
        vary(direction="replies", stretch=1.0),
    ]
    return [Variation(), *choices[:count], *(vary() for _ in range(count - len(choices)))]


def load(path: Path, most: int = OVERLAY_PACKETS) -> Batch | None:
    """A whole capture in one batch, unless it is empty or too large for that."""
    chunks, parts, size = [], [], 0
    for data, packets in read_packets(path):
        parts.append(packets.copy())
        parts[-1]["offset"] += size
        chunks.append(bytes(memoryview(data)[: int((packets["offset"] + packets["captured"]).max())]))
        size += len(chunks[-1])
        if sum(map(len, parts)) > most or size > 1 << 28:
            return None
    return (b"".join(chunks), np.concatenate(parts, dtype=PACKET)) if parts else None


def overlay(attack: Batch, background: Batch, host: tuple[int, int] | None = None) -> Batch:
    """An attack in the midst of other traffic, on the attack's clock.

    With `host`, the background's busiest client takes that address, as if it had been broken into.
    """
    others = background[1].copy()
    others["offset"] += len(attack[0])
    others["stamp"] += attack[1]["stamp"][0] - int(np.median(others["stamp"]))
    if host:
        clients = others[others["src_port"] > others["dst_port"]]
        addresses, counts = np.unique((clients if len(clients) else others)["src_lo"], return_counts=True)
        for side in ("src", "dst"):
            taken = others[f"{side}_lo"] == addresses[counts.argmax()]
            others[f"{side}_hi"][taken], others[f"{side}_lo"][taken] = host
    merged = np.concatenate([attack[1], others], dtype=PACKET)
    order = np.concatenate([np.maximum.accumulate(part["stamp"]) for part in (attack[1], others)])
    return attack[0] + background[0], merged[np.argsort(order, kind="stable")]
