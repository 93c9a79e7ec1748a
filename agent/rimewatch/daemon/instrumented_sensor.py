"""The sensor of `run` and `replay`, with what it records: statistics, the sample log, evidence and its state."""

import contextlib
import json
import logging
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rimewatch.capture.batch import Batch
from rimewatch.capture.evidence.settings import FOLDER_NAME, EvidenceSettings
from rimewatch.config import Config
from rimewatch.daemon.places import Places
from rimewatch.daemon.statistics import Figures, Statistics, charted, line
from rimewatch.detect.model.bundle import Bundle
from rimewatch.engine import Scored
from rimewatch.eve import Event
from rimewatch.files import write_atomically
from rimewatch.meter.layout import Frames
from rimewatch.sensor import Options, Sensor

if TYPE_CHECKING:
    from rimewatch.daemon.evidence import Evidence
    from rimewatch.daemon.recorder import Recorder
    from rimewatch.daemon.samples import SampleLog

log = logging.getLogger(__name__)


class MeasuredSensor(Sensor):
    def __init__(
        self,
        config: Config,
        options: Options,
        sinks: Sequence[Any],
        *,
        live: bool = False,
        places: Places | None = None,
    ) -> None:
        self.recorder: Recorder | None = None
        self.statistics = Statistics()
        self._samples: SampleLog | None = None
        self._evidence: Evidence | None = None
        self._fed_at = 0.0
        keeper = None
        if places:
            from rimewatch.daemon import recorder

            keeper = recorder.open_store(places, live=live)
        self._places = places
        state_dir, logs_dir = places[:2] if places and live else (None, None)  # a replay sends and spools nothing
        super().__init__(
            config,
            options,
            sinks,
            live=live,
            state_dir=state_dir,
            logs_dir=logs_dir,
            on_scored=self._scored,
            keeper=keeper,
        )
        self._open_sample_log(config)
        self._open_evidence(config.evidence)
        if keeper:
            self.recorder = recorder.Recorder(self, keeper, options.config, live=live)

    def load_models(self, config: Config) -> list[Bundle]:
        """Those in use, where the files have not changed."""
        read = super().load_models(config)
        return [next((old for old in self.bundles if old.manifest == new.manifest), new) for new in read]

    def emit(self, alert: Event) -> None:
        if self._evidence and alert["event_type"] == "alert":
            self._evidence.note(alert)
        super().emit(alert)

    def feed(self, frames: Frames) -> None:
        self._fed_at = time.perf_counter()
        if not self._evidence:
            self.engine.feed(frames)
            return
        for part in [frames] if self._live and not self._config.evidence.payloads else self._evidence.portions(frames):
            self._evidence.keep(part, self.engine.feed(part))

    def advance(self, stamp: int) -> None:
        self._fed_at = time.perf_counter()
        super().advance(stamp)
        if self._evidence:
            self._evidence.advance(stamp)

    def finish(self) -> None:
        self._fed_at = time.perf_counter()
        super().finish()
        if self._evidence:
            self._evidence.advance(0)
            self._evidence.flush()

    def replay(self, batches: Iterable[Batch]) -> None:
        """Take a source to its end, and log the statistics now and then."""
        ticked = time.monotonic()
        for batch in batches:
            batch.give_to(self)
            if time.monotonic() - ticked >= 1:
                ticked = time.monotonic()
                self.tick()
                if self.statistics.period.seconds() >= self._config.telemetry.interval_s:
                    log.info("%s", line(self.statistics.end_period(self.counters())))

    def tick(self) -> None:
        """Call about once a second."""
        self.outputs.tick()
        if self.recorder:
            self.recorder.tick()

    def reconfigure(self, config: Config, bundles: Sequence[Bundle]) -> None:
        with contextlib.ExitStack() as undo:
            undo.callback(self._open_sample_log, self._config)
            self._open_sample_log(config)
            super().reconfigure(config, bundles)
            undo.pop_all()
        self._open_evidence(config.evidence)

    def counters(self, kernel_drops: int = 0) -> Figures:
        parts = {"evidence": self._evidence, "store": self.keeper}
        return super().counters(kernel_drops) | {name: part.counters() for name, part in parts.items() if part}

    def troubles(self) -> dict[tuple[str, str], str]:
        """By part and kind."""
        loss = self._evidence and self._evidence.trouble()
        store = (
            {("store", f"store_{kind}"): text for kind, text in self.keeper.troubles().items()} if self.keeper else {}
        )
        stand_in = self._options.spares and self._options.spares.trouble(self.bundles)
        ours = {("sensor", kind): text for kind, text in (("evidence", loss), ("model", stand_in)) if text}
        return self.engine.troubles() | store | ours

    def sink_health(self) -> list[Figures]:
        return super().sink_health() + ([self._samples.health()] if self._samples else [])

    def close_with(self, counters: Figures) -> None:
        """Close, and write `--stats`. One failure does not keep the rest from being saved."""
        with contextlib.ExitStack() as steps:  # run in reverse
            if self._options.stats:
                steps.callback(self._write_stats, self._options.stats, counters)
            if self._samples:
                steps.callback(self._samples.close)
            steps.callback(self.close)
            if self.keeper and not self._live:
                period = self.statistics.end_period(counters)
                self.keeper.record_period(period | {"replay": True, "troubles": []}, charted(period), self.keeper.stamp)
            if self.recorder:
                self.recorder.close()

    def _write_stats(self, path: Path, counters: Figures) -> None:
        figures = self.statistics.of_run(counters) | {"sinks": self.sink_health()}
        write_atomically(path, json.dumps(figures, indent=2).encode() + b"\n")

    def _open_evidence(self, settings: EvidenceSettings) -> None:
        asked = self._options.evidence
        folder = asked or (self._places.logs / FOLDER_NAME if self._places and settings.enabled else None)
        if not folder:
            self._evidence = None
        elif self._evidence:
            self._evidence.configure(settings)
        else:
            from rimewatch.daemon.evidence import Evidence

            self._evidence = Evidence(folder, settings, rotates=not asked, live=self._live)
            self.engine.mark_harmless()

    def _open_sample_log(self, config: Config) -> None:
        path = self._options.sample_log
        if path is None and config.telemetry.sample_log and self._logs_dir:
            path = self._logs_dir / "samples.csv"
        max_mb = config.telemetry.sample_log_mb if self._live else None
        old = self._samples
        if old and (old.path, old.max_mb) == (path, max_mb):
            return
        if path:
            from rimewatch.daemon.samples import SampleLog

        self._samples = SampleLog(path, max_mb) if path else None
        if old:
            old.close()

    def _scored(self, scored: Scored) -> None:
        if not len(scored.rows):
            return
        if self._live:
            delays = np.maximum(time.time() * 1e6 - scored.rows["stamp"], 0)
        else:  # a file's stamps say nothing about how long we took
            delays = np.full(len(scored.rows), (time.perf_counter() - self._fed_at) * 1e6)
        self.statistics.record(scored.inference_us, delays, scored.model)
        if self._samples:
            self._samples.write(scored, delays)
