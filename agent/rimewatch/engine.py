"""The one engine behind live capture, replay and evaluation: frames and a clock in, alerts out."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from rimewatch.detect.detector import Detector, Site
from rimewatch.detect.model.bundle import Bundle
from rimewatch.detect.model.detector import Scored
from rimewatch.detect.model.models import Models
from rimewatch.detect.registry import DETECTORS
from rimewatch.eve import Event
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.parties import ids, raise_if_critical
from rimewatch.incidents.tracker import Incidents, key_of
from rimewatch.incidents.wall_clock import WallClock
from rimewatch.meter.decode import Decoder
from rimewatch.meter.layout import LINK, Frames, Rows, Step, address, halves
from rimewatch.meter.meter import Meter
from rimewatch.recent import Recent
from rimewatch.site.coverage import Coverage, own_addresses
from rimewatch.site.link_counts import HistorySettings
from rimewatch.site.networks import Networks

if TYPE_CHECKING:
    from rimewatch.store.history import History
    from rimewatch.store.writer import Writer

__all__ = ["Engine", "Scored", "table_memory_mb"]

log = logging.getLogger(__name__)

_time = attrgetter("time")

MEMORY_MB = 150
FIXED_MB = 90  # Python, numpy, onnxruntime, buffers and a baseline


def table_memory_mb(memory_mb: float = MEMORY_MB) -> float:
    """What is left of the process's allowance for the tables that grow with traffic."""
    return max(memory_mb - FIXED_MB, 4)


class Engine:
    """Runs every listed detector. `settings` has their sections as attributes; without it they take their defaults.

    The alerts of incidents that a rule silences go to `emit_muted`, and never to `emit`.
    """

    def __init__(
        self,
        site: Site | Bundle,
        emit: Callable[[Event], None],
        *,
        emit_muted: Callable[[Event], None] | None = None,
        memory_mb: int = MEMORY_MB,
        settings: Any = None,
        models_only: bool = False,
    ) -> None:
        tables_mb = table_memory_mb(memory_mb)
        self.site = site if isinstance(site, Site) else Site([site])
        self.devices, self.site.notify = self.site.devices, emit
        self.site.detectors[:0] = [kind(self.site) for kind in DETECTORS]
        self._models_only = models_only  # the watches still run, since the models ask them things
        self._decoder = Decoder(memory_mb=0.07 * tables_mb)
        self._tunnel_senders = Networks()
        self._decoder.carriers.believe_only(self.devices.networks, self._tunnel_senders)
        self._meter = Meter(
            (),
            snapshots=True,
            finished=False,
            memory_mb=0.85 * tables_mb,
            inside=self.devices.networks,
            indicators=self.site.indicators,
        )
        # What rules hide is tracked too, so that no baseline learns it. It has room of its own, and pushes out nothing.
        self._trackers = [Incidents(to, int(6 * tables_mb), self.devices) for to in (emit, emit_muted, None)]
        self._incidents, self._silenced, self._own = self._trackers
        self._own_flows: set[tuple[str, str, int]] = set()
        self._pressure_reported = False
        self._wall_clock: WallClock | None = None  # a capture's own stamps are never corrected
        self.history: History | None = None
        self.reconfigure(self.site.bundles, settings)

    def reconfigure(self, bundles: Sequence[Bundle], settings: Any = None) -> None:
        """Swap the models and settings. Flows, context and open incidents stay. A bad bundle changes nothing."""
        detectors, before, self.site.bundles = self.site.detectors, self.site.bundles, bundles
        try:
            for detector in detectors:
                detector.configure(getattr(settings, detector.section or "", None) or detector.Settings())
        except BaseException:
            self.site.bundles = before
            raise
        if hasattr(settings, "devices"):
            self.devices.configure(settings.devices, settings.output.home_networks)
            self.devices.coverage.configure(
                settings.telemetry.sustained_s, settings.capture.promiscuous, settings.own_ports()
            )
            self._tunnel_senders.configure(settings.capture.tunnel_senders)
        self._followers: Sequence[Detector] = [detector for detector in detectors if detector.follows_incidents]
        self._troubled: list[Detector | Coverage] = [
            *(each for each in detectors if type(each).troubles is not Detector.troubles),
            self.devices.coverage,
        ]
        for tracker in self._trackers:
            tracker.release_model()
            tracker.listeners = [detector.follow for detector in self._followers]
        features = [name for detector in detectors for name in detector.features]
        finished = any(detector.wants_finished for detector in detectors)
        settled = [name for detector in detectors for name in detector.settled_features]
        self._meter.select(features, snapshots=True, finished=finished, settled=settled)
        self._subscribe()
        self._history_settings = getattr(settings, "history", HistorySettings())
        if self.history:
            self.history.configure(self._history_settings)

    def keep_history(self, writer: "Writer", *, live: bool) -> "History":
        """From now on, record who talks to whom."""
        from rimewatch.store.history import History  # which a replay with no state does without

        self.history = History(self.devices, self._meter, writer, live=live)
        self.history.configure(self._history_settings)
        self._subscribe()
        return self.history

    def _subscribe(self) -> None:
        self._meter.subscribe({*self.devices.events, *(kind for each in self.site.detectors for kind in each.events)})

    def ignore(self, endpoints: Sequence[tuple[str, int]]) -> None:
        """Never alert on what this machine sends to these collectors. Anyone else's traffic to them still counts."""
        own, self.devices.coverage.collectors = own_addresses(), [ip for ip, _ in endpoints]
        self._own_flows = {(source, address(*halves(ip)), port) for ip, port in endpoints for source in own}

    def feed(self, frames: Frames) -> Rows:
        """Returns the decoded packets, which are valid until the next call."""
        self.feed_packets(frames.data, packets := self._decoder.decode(frames))
        if self.history and (repeats := self._decoder.repeated_broadcasts()) is not None:
            self._meter.count_repeats(repeats)
        return packets

    def mark_harmless(self) -> None:
        self._meter.mark_harmless()

    def expect_live_clock(self) -> None:
        self._meter.expect_live_clock()
        self._wall_clock = WallClock()
        self.devices.coverage.is_live = True

    def feed_packets(self, data: Any, packets: Rows) -> None:
        self._take(self._meter.feed(data, packets))

    def advance(self, stamp: int) -> None:
        self._take(self._meter.advance(stamp))

    def finish(self) -> None:
        self._take(self._meter.finish())
        for tracker in self._trackers:
            tracker.finish()

    def close(self) -> None:
        for detector in self.site.detectors:
            detector.close()

    def troubles(self) -> dict[tuple[str, str], str]:
        """The detectors' blind spots, by detector and kind."""
        return {(each.name, kind): text for each in self._troubled for kind, text in each.troubles().items()}

    def totals(self) -> dict[str, Any]:
        """Those of the counters that are cheap enough to read every second."""
        samples, one_way = self.site.detector(Models).samples, round(self.devices.coverage.one_way_share, 3)
        return self._decoder.counters() | self._meter.totals() | {"samples": samples, "one_way_share": one_way}

    def counters(self) -> dict[str, Any]:
        incidents, counters = self._incidents, self.totals() | self._meter.counters()
        counters["tables"]["incidents"] = {"used": len(incidents.open), "capacity": incidents.capacity}
        counters["tables"]["devices"] = self.devices.use()
        counters["parsers"]["tunnels_not_believed"] = self._decoder.carriers.disbelieved
        counters["parsers"] |= (
            self.devices.counters()
            | {"entries_evicted": Recent.all_evicted, "incidents_folded": incidents.folded}
            | {"news_put_off": incidents.news_put_off}
            | self.devices.coverage.counters()
            | (self.history.counters() if self.history else {})
        )
        return counters | {
            "incidents": incidents.opened,
            "incidents_closed_early": incidents.closed_early,
            "detectors": {each.name: dict(counts) for each in self.site.detectors if (counts := each.counters())},
        }

    def open_incidents(self) -> list[Event]:
        return [incident.so_far() for incident in self._incidents.open.values()]

    def open_alerts(self) -> list[Event]:
        """The same, with those that are muted."""
        return [each.so_far() for tracker in (self._incidents, self._silenced) for each in tracker.open.values()]

    def devices_in(self, alert: Event) -> tuple[str | None, str | None]:
        """The ids of the source and target of an open incident, whose alert is being emitted."""
        ours = alert["rimewatch"]
        tracker = self._silenced if "muted" in ours else self._incidents
        incident = tracker.telling
        is_open = incident and incident.id == ours["incident"] and ours["state"] != "close"
        return ids(incident.typical, self.devices) if incident and is_open else (None, None)

    def _take(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if self._wall_clock and (jump := self._wall_clock.jump(step)):
                for tracker in self._trackers:
                    tracker.shift(jump, step.time)
            self.devices.observe(step)
            findings: list[Finding] = []
            for detector in self.site.detectors:
                if step.time >= detector.wakes_at or not step.kinds.isdisjoint(detector.events):
                    findings += detector.observe(step)
            findings.sort(key=_time)
            for finding in findings:
                self._review(step, finding.time)
                self._track(finding)
            self._review(step, step.time + 1)
            for tracker in self._trackers:
                if tracker.open:
                    tracker.advance(step.time)
        if not self._pressure_reported and self._meter.evicted:
            self._pressure_reported = True
            log.warning("the flow table is full: the oldest unanswered flows are now scored and ended early")

    def _review(self, step: Step, until: int) -> None:
        for detector in self._followers:
            if step.time >= detector.wakes_at:
                for finding in detector.review(step, until):
                    self._track(finding)

    def _track(self, finding: Finding) -> None:
        if self._models_only and all(finding.model != bundle.label for bundle in self.site.running):
            return
        if self._wall_clock:
            self._wall_clock.correct(finding)
        raise_if_critical(finding, self.devices)
        sent_from = "0.0.0.0" if finding.proto == LINK else finding.src_ip
        finding.tunnel_sender = self._decoder.carriers.sender(
            finding.segment, sent_from, finding.dest_ip, finding.src_mac, finding.sources > 1, finding.stamp
        )
        polls_us = finding.family.name == "c2" and self.devices.coverage.is_own_service(
            finding.dest_ip, finding.dest_port
        )
        if polls_us or (finding.src_ip, finding.dest_ip, finding.dest_port) in self._own_flows:
            self._own.add(finding)
        elif rule := self.site.rules.silence(finding):
            finding.muted_by = str(rule)
            self._silenced.add(finding)
        else:
            self._end_lapsed_silence(finding)
            self._incidents.add(finding)

    def _end_lapsed_silence(self, finding: Finding) -> None:
        """What goes on after its rule has expired, or was removed, is news."""
        if not self._silenced.open:
            return
        self._silenced.advance(finding.time)
        muted = self._silenced.open.get(key := key_of(finding))
        if muted and not self.site.rules.matching(replace(muted.latest, stamp=finding.stamp)):
            self._silenced.close_now(key, finding.time)
            finding.urgent = True
