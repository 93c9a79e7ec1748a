"""Every sink behind one: storm control first, then syslog and the log files."""

import logging
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rimewatch import eve
from rimewatch.eve import Event
from rimewatch.output.destinations import Destinations, choose
from rimewatch.output.disk import DiskWorker, EventLog
from rimewatch.output.health import Outlet
from rimewatch.output.readable import counted, printable
from rimewatch.output.seam import Sink
from rimewatch.output.settings import OutputSettings
from rimewatch.output.spool import URGENT, rank
from rimewatch.output.storm import BACKGROUND_S, StormControl

__all__ = ["OutputSettings", "Outputs", "send_test", "validate"]

log = logging.getLogger(__name__)

MB = 1 << 20
STATS_BYTES = 5 * MB
DELIVER_S, CLOSE_S = 2.0, 2.7  # of closing: for the collectors, and in all


class Outputs:
    """With neither directory this is a replay: it uses only `extra_syslog`, keeps no files and runs on packet time.

    `extra_sinks` get every event, before storm control. `health`, `counters` and `endpoints` may be called from any
    thread; the rest from one.
    """

    def __init__(
        self,
        settings: OutputSettings,
        *,
        extra_syslog: Sequence[str] = (),
        state_dir: Path | None,
        logs_dir: Path | None,
        extra_sinks: Sequence[Sink] = (),
        live: bool = False,
    ) -> None:
        self._live = bool(live or state_dir or logs_dir)
        self._extra_syslog, self._extra_sinks = extra_syslog, extra_sinks
        self._clock = _LiveClock() if self._live else _PacketClock()
        self._storm = StormControl(settings)
        self._logs_dir = logs_dir
        self._eve: EventLog | None = None
        self._eve_enabled = False
        self._stats = EventLog(logs_dir / "stats.json", STATS_BYTES, 1, MB // 4) if logs_dir else None
        self._syslog = Destinations(state_dir / "spool" if state_dir else None, int(settings.spool_mb * MB))
        self.reconfigure(settings)
        self._disk = DiskWorker(self._work_on_disk, self._close_files) if state_dir or logs_dir else None
        self._closed = False

    def reconfigure(self, settings: OutputSettings) -> None:
        """Apply new settings, keeping what is undelivered. If they are bad, raise InputError and change nothing."""
        chosen = choose(settings, self._extra_syslog, configured=self._live)
        spool_bytes, eve_bytes = int(settings.spool_mb * MB), int(settings.eve.max_mb * MB)
        self._syslog.configure(chosen, settings.hostname, spool_bytes)
        self._storm.reconfigure(settings)
        self._eve_enabled = settings.eve.enabled
        if self._eve:
            self._eve.max_bytes, self._eve.keep, self._eve.spool.max_bytes = eve_bytes, settings.eve.keep, spool_bytes
        elif self._logs_dir and settings.eve.enabled:
            self._eve = EventLog(self._logs_dir / "eve.json", eve_bytes, settings.eve.keep, spool_bytes)

    def send(self, event: Event) -> None:
        if event["event_type"] != "alert" or event["rimewatch"].get("test"):
            self._route(event)
        else:
            self._clock.see(event)
            self._summarise(self._clock.now())
            if self._storm.admit(event, self._clock.now()):
                self._route(event)
        for sink in self._extra_sinks:  # last, so that whatever was shown has been spooled
            sink.send(event)

    def tick(self) -> None:
        """Send the summaries and the warnings about sinks that are due. Call it about once a second."""
        self._summarise(self._clock.now())
        for outlet in self._outlets():
            self._warn(outlet.warnings(time.monotonic()))

    def health(self) -> list[dict[str, Any]]:
        return [outlet.health() for outlet in self._outlets()]

    def counters(self) -> dict[str, int]:
        """`alerts` is the sum of `passed`, `summarised` (in a storm) and `folded` (scans from outside)."""
        return dict(self._storm.counts)

    def endpoints(self) -> list[tuple[str, int]]:
        """The collectors' addresses and ports, as far as their names have been resolved."""
        return [endpoint for each in self._syslog.running.values() for endpoint in each.endpoints]

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        began = time.monotonic()
        self._summarise(float("inf"))
        for outlet in self._outlets():
            self._warn(outlet.losses())
        for destination in self._syslog.running.values():
            destination.finish()
        for destination in self._syslog.running.values():
            destination.stop(began + DELIVER_S)
        if self._disk:
            self._disk.close(began + CLOSE_S)
        for outlet in self._outlets():
            _report_undelivered(outlet)
        for sink in self._extra_sinks:
            sink.close()

    def _outlets(self) -> list[Outlet]:
        files = (self._eve if self._eve_enabled else None, self._stats)
        return [*self._syslog.running.values(), *filter(None, files)]

    def _route(self, event: Event) -> None:
        kind = event["event_type"]
        file = self._stats if kind in ("stats", "heartbeat") else self._eve if self._eve_enabled else None
        destinations = () if kind == "stats" else self._syslog.running.values()
        if not file and not destinations:
            return
        importance, body = rank(event), eve.to_json(event).encode()
        for destination in destinations:
            destination.add(importance, body)
        if file and self._disk:
            file.spool.add(importance, body)
            if importance <= URGENT:
                self._disk.hurry()

    def _summarise(self, now: float) -> None:
        for tally in self._storm.due(now):
            self._route(tally.summary(eve.now() if self._live else tally.last_timestamp))

    def _warn(self, warnings: Iterable[Event]) -> None:
        for warning in warnings:
            log.warning("%s", printable(warning["rimewatch"]["message"]))
            self._route(warning)

    def _work_on_disk(self) -> None:
        for file in filter(None, (self._eve, self._stats)):
            file.flush()
        self._syslog.maintain()

    def _close_files(self) -> None:
        for file in filter(None, (self._eve, self._stats)):
            file.close()
        for spool in self._syslog.spools.values():
            spool.close()


def _report_undelivered(outlet: Outlet) -> None:
    if waiting := len(outlet.spool.undelivered()):
        fate = "kept for the next start" if outlet.spool.on_disk else "not delivered"
        log.warning("%s: %s %s: %s", outlet.name, counted(waiting, "message"), fate, outlet.health()["error"])


class _LiveClock:
    """Monotonic, as a Pi's wall clock may step by years."""

    def see(self, alert: Event) -> None:
        pass

    def now(self) -> float:
        return time.monotonic()


class _PacketClock:
    """The time that has passed in the captures. It never runs back, though a later file may be an older one."""

    def __init__(self) -> None:
        self._latest = self._elapsed = 0.0

    def see(self, alert: Event) -> None:
        seen = eve.moment_of(alert).timestamp()
        self._elapsed += max(seen - self._latest, 0)
        if not self._latest - BACKGROUND_S < seen < self._latest:
            self._latest = seen

    def now(self) -> float:
        return self._elapsed


def validate(settings: OutputSettings, extra_syslog: Sequence[str] = ()) -> None:
    """Raise InputError for a bad URL or certificate file, without connecting to anything."""
    choose(settings, extra_syslog, configured=True)


def send_test(settings: OutputSettings, alerts: Iterable[Event], extra_syslog: Sequence[str] = ()) -> list[dict]:
    """Send alerts, marked as a test, to every syslog destination and say how each fared. No file is touched."""
    outputs = Outputs(settings, extra_syslog=extra_syslog, state_dir=None, logs_dir=None, live=True)
    for alert in alerts:
        outputs.send({**alert, "rimewatch": {**alert["rimewatch"], "test": True}})
    outputs.close()
    return outputs.health()
