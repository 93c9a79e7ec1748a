"""From the engine to every sink: storm control first, then the spool of each sink that wants the event."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from rimewatch import eve
from rimewatch.eve import Event
from rimewatch.output.destinations import Destinations, choose, sensor_name
from rimewatch.output.health import Health, losses
from rimewatch.output.importance import LOSSES, rank
from rimewatch.output.settings import OutputSettings
from rimewatch.output.sink import Origin
from rimewatch.output.spool import Spool
from rimewatch.output.storm import BACKGROUND_S, StormControl
from rimewatch.output.terminal import Display
from rimewatch.text import counted, printable

log = logging.getLogger(__name__)

MB = 1 << 20
DELIVER_S, CLOSE_S = 2.0, 2.7  # of closing: for the sinks, and in all
TEST_S = 20  # a mail server may take its time
STORM = "storm control"  # named like a sink when its pending summaries are lost


class Router:
    """With neither directory this is a replay: it uses only `extra_syslog`, keeps no files and runs on packet time.

    `displays` get every event, before storm control. `health`, `counters` and `endpoints` may be called from any
    thread; the rest from one.
    """

    def __init__(
        self,
        settings: OutputSettings,
        *,
        extra_syslog: Sequence[str] = (),
        state_dir: Path | None,
        logs_dir: Path | None,
        displays: Sequence[Display] = (),
        live: bool = False,
        console_url: Callable[[], str | None] = lambda: None,
    ) -> None:
        self.origin = Origin("", console_url)
        self._live = bool(live or state_dir or logs_dir)
        self._extra_syslog, self._displays, self._logs_dir = extra_syslog, displays, logs_dir
        self._clock = _LiveClock() if self._live else _PacketClock()
        self._visiting = state_dir is None
        self.interface_of: Callable[[Event], str] | None = None  # a live source sets this
        folder = state_dir / "spool" if state_dir else None
        self._drafts = Spool(MB, folder / "summaries.pending" if folder else None)
        self._storm = StormControl(settings, self._drafts if folder else None)
        self._destinations = Destinations(folder, int(settings.spool_mb * MB))
        self.reconfigure(settings)
        self._send_left_summaries()
        self._closing = threading.Event()
        self._disk = threading.Thread(target=self._maintain_spools, name="spools", daemon=True)
        if folder:
            self._disk.start()

    def reconfigure(self, settings: OutputSettings) -> None:
        """Apply new settings, keeping what is undelivered. If they are bad, raise InputError and change nothing."""
        sinks = choose(settings, self._extra_syslog, self._live, self._logs_dir)
        for sink in sinks:
            sink.visiting, sink.origin = self._visiting, self.origin
        self._hostname = sensor_name(settings)
        self.origin.site = settings.site_name or self._hostname
        self._destinations.configure(sinks, int(settings.spool_mb * MB))
        self._storm.reconfigure(settings)

    def send(self, event: Event) -> None:
        event = self.signed(event)
        if event["event_type"] != "alert" or event["rimewatch"].get("test"):
            self._route(event)
        else:
            self._clock.see(event)
            self._summarise(self._clock.now())
            if self._storm.admit(event, self._clock.now()):
                self._route(event)
        for display in self._displays:  # last, so that whatever was shown has been spooled
            display.send(event)

    def tick(self) -> None:
        """Send the summaries and the warnings about sinks that are due. Call it about once a second."""
        self._summarise(self._clock.now())
        for sink in self._sinks():
            self._warn(sink.warnings(time.monotonic()))

    def health(self) -> list[dict[str, Any]]:
        return [sink.figures() for sink in self._sinks()]

    def shows_overview(self) -> bool:
        return any(sink.delivery.sink.shows_overview for sink in self._sinks())

    def reports_to_fleet(self) -> bool:
        return any(sink.delivery.sink.reports_to_fleet for sink in self._sinks())

    def counters(self) -> dict[str, int]:
        """`alerts` is the sum of `passed`, `summarised` (in a storm) and `folded` (scans from outside)."""
        return dict(self._storm.counts)

    def endpoints(self) -> list[tuple[str, int]]:
        """The sinks' addresses and ports, as far as their names have been resolved."""
        return [endpoint for sink in self._sinks() for endpoint in sink.delivery.endpoints]

    def signed(self, event: Event) -> Event:
        """With the names of the sensor and the interface, after the time as in Suricata."""
        origin = {"timestamp": event["timestamp"], "host": self._hostname}
        if self.interface_of and "alert" in event:
            origin["in_iface"] = self.interface_of(event)
        return origin | event

    def close(self, deliver_s: float | None = None, *, quietly: bool = False) -> None:
        if self._closing.is_set():
            return
        deadline = time.monotonic() + (deliver_s or DELIVER_S)
        self._summarise(float("inf"))
        for sink in self._sinks():
            self._warn(losses(sink.name, sink.delivery.spool))
        for sink in self._sinks():
            sink.delivery.finish()
        for sink in self._sinks():
            sink.delivery.stop(deadline)
        self._closing.set()
        if self._disk.is_alive():
            self._disk.join(max(deadline + CLOSE_S - DELIVER_S - time.monotonic(), 0))
        for sink in self._sinks():
            if (waiting := len(sink.delivery.spool)) and not quietly:
                fate = "kept for the next start" if sink.delivery.spool.on_disk else "not delivered"
                log.warning("%s: %s %s: %s", sink.name, counted(waiting, "message"), fate, sink.figures()["error"])
        for display in self._displays:
            display.close()

    def _sinks(self) -> Iterable[Health]:
        return self._destinations.running.values()

    def _route(self, event: Event) -> None:
        ours = event["rimewatch"]
        body = None
        for health in self._sinks():
            sink, importance = health.delivery.sink, rank(event)
            if ours.get("sink") in (health.name, STORM):
                if "lost" in ours:
                    importance = LOSSES
                elif not sink.hears_of_itself:
                    continue
            if "test" in ours or sink.wants(event):  # a test passes every filter, so that it tries every destination
                body = body or eve.to_json(event).encode()
                health.delivery.add(importance, body)

    def _summarise(self, now: float) -> None:
        for tally in self._storm.due(now):
            self._route(self.signed(tally.summary(eve.now() if self._live else tally.last_timestamp)))

    def _send_left_summaries(self) -> None:
        """Those that a killed process was still counting."""
        for summary in self._storm.left_behind():
            self._route(summary)
        self._warn(losses(STORM, self._drafts))

    def _warn(self, warnings: Iterable[Event]) -> None:
        for warning in warnings:
            log.warning("%s", printable(warning["rimewatch"]["message"]))
            self._route(self.signed(warning))

    def _maintain_spools(self) -> None:
        while not self._closing.wait(1):
            for spool in self._spools():
                spool.maintain()
        for spool in self._spools():
            spool.close()

    def _spools(self) -> list[Spool]:
        return [self._drafts, *self._destinations.spools.values()]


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
    choose(settings, extra_syslog, configured=True, logs=None)


def send_test(settings: OutputSettings, alerts: Iterable[Event], extra_syslog: Sequence[str] = ()) -> list[dict]:
    """Send alerts, marked as a test, to every destination and say how each fared. No file is touched."""
    router = Router(settings, extra_syslog=extra_syslog, state_dir=None, logs_dir=None, live=True)
    for alert in alerts:
        router.send({**alert, "rimewatch": {**alert["rimewatch"], "test": True}})
    router.close(TEST_S, quietly=True)
    return router.health()
