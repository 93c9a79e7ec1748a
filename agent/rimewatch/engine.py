"""The one engine behind live capture, replay and evaluation: frames and a clock in, alerts out."""

import logging
import socket
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

import psutil

from rimewatch.detect.arp.watch import ArpWatch
from rimewatch.detect.detector import Detector
from rimewatch.detect.model.bundle import Bundle
from rimewatch.detect.model.detector import ModelDetector, Scored
from rimewatch.eve import Event
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.tracker import Incidents
from rimewatch.meter.decode import Decoder
from rimewatch.meter.layout import Frames, Rows, Step, address, halves
from rimewatch.meter.meter import Meter

__all__ = ["Engine", "Scored", "table_memory_mb"]

log = logging.getLogger(__name__)

MEMORY_MB = 150
FIXED_MB = 90  # Python, numpy, onnxruntime, buffers and a baseline

Silenced = Callable[[Finding], bool] | None


def table_memory_mb(memory_mb: float = MEMORY_MB) -> float:
    """What is left of the process's allowance for the tables that grow with traffic."""
    return max(memory_mb - FIXED_MB, 4)


class Engine:
    def __init__(
        self,
        bundle: Bundle,
        emit: Callable[[Event], None],
        *,
        memory_mb: int = MEMORY_MB,
        detectors: Sequence[Detector] = (),
        silenced: Silenced = None,
        on_scored: Callable[[Scored], None] | None = None,
    ) -> None:
        tables_mb = table_memory_mb(memory_mb)
        self._decoder = Decoder(memory_mb=0.07 * tables_mb)
        self._meter = Meter((), snapshots=True, finished=False, memory_mb=0.85 * tables_mb)
        self._incidents = Incidents(emit, capacity=int(6 * tables_mb))
        self._arp = ArpWatch()
        self._on_scored = on_scored
        self._own_flows: set[tuple[str, str, int]] = set()
        self._samples = 0
        self._pressure_reported = False
        self.reconfigure(bundle, detectors=detectors, silenced=silenced)

    def reconfigure(self, bundle: Bundle, detectors: Sequence[Detector] = (), silenced: Silenced = None) -> None:
        """Swap the model and detectors. Flows, context and open incidents stay. A bad bundle changes nothing."""
        self._model = ModelDetector(bundle, self._on_scored)
        self._detectors: list[Detector] = [self._model, self._arp, *detectors]
        self._silenced = silenced
        finished = any(detector.wants_finished for detector in self._detectors)
        self._meter.select(bundle.manifest.features, snapshots=True, finished=finished)

    def ignore(self, endpoints: Iterable[tuple[str, int]]) -> None:
        """Never alert on what this machine sends to these collectors. Anyone else's traffic to them still counts."""
        own = [
            entry.address.partition("%")[0]
            for entries in psutil.net_if_addrs().values()
            for entry in entries
            if entry.family in (socket.AF_INET, socket.AF_INET6)
        ]
        self._own_flows = {(source, address(*halves(ip)), port) for ip, port in endpoints for source in own}

    def feed(self, frames: Frames) -> None:
        self.feed_packets(frames.data, self._decoder.decode(frames))

    def feed_packets(self, data: Any, packets: Rows) -> None:
        self._take(self._meter.feed(data, packets))

    def advance(self, stamp: int) -> None:
        self._take(self._meter.advance(stamp))

    def finish(self) -> None:
        self._take(self._meter.finish())
        self._incidents.finish()

    def counters(self) -> dict[str, Any]:
        incidents, counters = self._incidents, self._decoder.counters() | self._meter.counters()
        counters["tables"]["incidents"] = {"used": len(incidents.open), "capacity": incidents.capacity}
        return counters | {
            "samples": self._samples,
            "incidents": incidents.opened,
            "incidents_closed_early": incidents.closed_early,
        }

    def open_incidents(self) -> list[Event]:
        return [incident.event("update", incident.latest.time) for incident in self._incidents.open.values()]

    def _take(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self._samples += len((step.finished if self._model.wants_finished else step.snapshots).rows)
            for detector in self._detectors:
                step.earlier.extend(list(detector.observe(step)))
            for finding in sorted(step.earlier, key=attrgetter("time")):
                own = (finding.src_ip, finding.dest_ip, finding.dest_port) in self._own_flows
                if not own and not (self._silenced and self._silenced(finding)):
                    self._incidents.add(finding)
            self._incidents.advance(step.time)
        if not self._pressure_reported and self._meter.evicted:
            self._pressure_reported = True
            log.warning("the flow table is full: the oldest unanswered flows are now scored and ended early")
