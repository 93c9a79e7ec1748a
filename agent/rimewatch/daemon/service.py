"""The capture loop, and the housekeeping between its batches."""

import contextlib
import logging
import math
import signal
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import msgspec
from msgspec.structs import replace

from rimewatch import __version__, version
from rimewatch.capture.live import bpf
from rimewatch.capture.live.source import LiveCapture
from rimewatch.config import Config, PrometheusSettings
from rimewatch.daemon import heap
from rimewatch.daemon.briefing import Briefing
from rimewatch.daemon.comeback import Comeback
from rimewatch.daemon.control import ControlSocket, Request
from rimewatch.daemon.errands import Errands
from rimewatch.daemon.health import Health, Reading
from rimewatch.daemon.instrumented_sensor import MeasuredSensor
from rimewatch.daemon.last_config import LastConfig
from rimewatch.daemon.notify import Notifier
from rimewatch.daemon.places import Places
from rimewatch.daemon.statistics import Figures, charted, line, rates
from rimewatch.daemon.status import Status
from rimewatch.errors import InputError
from rimewatch.eve import notice
from rimewatch.output.network import cause_of
from rimewatch.signals import STOP, Signals
from rimewatch.text import printable

if TYPE_CHECKING:
    from rimewatch.daemon.prometheus import Exporter

VERSION = version.installed() or __version__  # read now, as an upgrade replaces the file

log = logging.getLogger(__name__)

RATE_WINDOW_TICKS = 10
BULKY = ("site", "tables", "evidence", "store", "models", "lineup")
OWN_ADDRESSES_S = 10
TRIM_S = 10
MAX_INCIDENTS_SHOWN = 100


class Service:
    """`load` reads the configuration afresh, for a reload."""

    def __init__(
        self,
        config: Config,
        load: Callable[[], Config],
        capture: LiveCapture,
        sensor: MeasuredSensor,
        control: ControlSocket | None,
        notifier: Notifier,
        places: Places | None,
        last_config: LastConfig | None,
    ) -> None:
        self._config, self._load = config, load
        self._capture, self._sensor, self._notifier = capture, sensor, notifier
        self._control, self._errands = control, Errands()
        sensor.outputs.interface_of = lambda alert: capture.interface_of(alert["rimewatch"].get("src_mac"))
        self._health = Health(config.telemetry)
        self._ticked = self._beaten = self._trimmed = time.monotonic()
        heap.keep_large_blocks_apart()
        self._recent = deque([(self._ticked, self._counters())], maxlen=RATE_WINDOW_TICKS)
        self._endpoints: list[tuple[str, int]] = []
        self._addressed = 0.0
        self._last_period: Figures = {}
        self._reloads = {"done": 0, "refused": 0}
        self._last_config = last_config
        self._refusal = last_config.trouble if last_config else None
        self._comeback = places and Comeback(places.state, pulse=places.logs / "stats.json")
        self._briefing = places and Briefing(
            places.state, sensor.outputs, sensor.engine.site.memory["digest"], self.status
        )
        self._exporter: Exporter | None = None
        self._export(config.telemetry.prometheus)

    def run(self, signals: Signals) -> None:
        """Capture until told to stop."""
        wake_for = [signals.fileno(), self._errands.fileno()]
        if self._control:
            self._control.serve(self._answer)
        self._heartbeat("started")
        if self._refusal:
            self._warn("reload", self._refusal)
        elif self._last_config:
            self._last_config.keep()
        log.info("%s", self._summary())
        self._notifier.ready(self._summary())
        while True:
            if signals.fileno() in self._capture.readable:
                if (caught := signals.take()).intersection(STOP):
                    break
                if signal.SIGHUP in caught:
                    self._reload()
            batch = self._capture.read(wake_for, self._longest_wait_s())
            self._ignore_own_traffic(time.monotonic())
            batch.give_to(self._sensor)
            self._notifier.feed_watchdog()
            if self._errands.fileno() in self._capture.readable:
                self._errands.run()
            if time.monotonic() - self._ticked >= 1:
                self._tick()
        self._stop()

    def status(self) -> Status:
        counters = self._counters()
        then, before = self._recent[0]
        incidents = self._sensor.engine.open_incidents()
        incidents.sort(key=lambda alert: alert["alert"]["severity"])
        figures = self._sensor.statistics.of_run(counters)
        recent = self._last_period or figures
        figures |= {
            "version": VERSION,
            "uptime_s": figures["seconds"],
            **{name: recent[name] for name in ("latency_us", "delay_us", "cpu_percent", "seconds")},
            "per_second": rates(counters, before, time.monotonic() - then),
            "open_incident_count": len(incidents),
            "open_incidents": list(map(self._sensor.outputs.signed, incidents[:MAX_INCIDENTS_SHOWN])),
            "sinks": self._sensor.sink_health(),
            "troubles": self._troubles(),
            "sees": self._sensor.engine.devices.coverage.summary(),
            "reloads": dict(self._reloads),
        }
        return cast(Status, figures)

    def _answer(self, request: Request) -> object:
        """On a thread of the control socket. The status comes from the loop, and so shows that it is turning."""
        if request.ask == "status":
            return self._errands.call(self.status)
        if request.ask == "test":
            from rimewatch.daemon.selftest import test_alert
            from rimewatch.output.router import send_test

            return send_test(self._config.output, [test_alert()])
        if not self._sensor.recorder:
            raise InputError("this daemon keeps no state")
        return msgspec.to_builtins(self._sensor.recorder.answer(request, self._errands.call))

    def _longest_wait_s(self) -> float:
        telemetry = self._config.telemetry
        return min(self._notifier.feed_every_s or math.inf, telemetry.interval_s, telemetry.heartbeat_s)

    def _ignore_own_traffic(self, now: float) -> None:
        """A sink names each endpoint before it sends a packet there. This machine's addresses may change."""
        endpoints = self._sensor.outputs.endpoints()
        if endpoints != self._endpoints or (endpoints and now - self._addressed >= OWN_ADDRESSES_S):
            self._endpoints, self._addressed = endpoints, now
            self._sensor.engine.ignore(endpoints)

    def _counters(self) -> Figures:
        interfaces = [
            {"name": each.name, "state": each.state, "packets": each.packets, "kernel_drops": each.kernel_drops}
            for each in self._capture.interfaces.values()
        ]
        extras = {"interfaces": interfaces, "alerts": self._sensor.outputs.counters()}
        return self._sensor.counters(self._capture.kernel_drops) | extras

    def _troubles(self) -> list[str]:
        failing = [f"{sink['name']}: {sink['error']}" for sink in self._sensor.sink_health() if not sink["ok"]]
        return [*self._health.troubles.values(), *failing, *filter(None, [self._refusal])]

    def _summary(self) -> str:
        interfaces = ", ".join(f"{each.name} ({each.state})" for each in self._capture.interfaces.values())
        return printable(f"capturing on {interfaces} with model {self._sensor.model_label}")

    def _tick(self) -> None:
        now = self._ticked = time.monotonic()
        totals = self._sensor.engine.totals() | {"kernel_drops": self._capture.kernel_drops}
        self._recent.append((now, totals))
        self._sensor.tick()
        self._watch(now, totals)
        if self._comeback and (back := self._comeback.news()):
            self._sensor.outputs.send(back)
        if self._briefing:
            self._briefing.tick(self._troubles(), self._config.telemetry.interval_s)
        if self._sensor.statistics.period.seconds() >= self._config.telemetry.interval_s:
            log.info("%s", self._end_period(self._counters()))
        if now - self._beaten >= self._config.telemetry.heartbeat_s:
            self._heartbeat("running")
        if now - self._trimmed >= TRIM_S:
            self._trimmed = now
            heap.trim()
        if self._exporter:
            self._exporter.status = self.status()

    def _watch(self, now: float, totals: Figures) -> None:
        states = {name: each.state for name, each in self._capture.interfaces.items()}
        packets = {name: each.packets for name, each in self._capture.interfaces.items()}
        blind_spots = self._sensor.troubles()
        reading = Reading(now, states, packets, totals["kernel_drops"], blind_spots)
        for change in self._health.observe(reading):
            self._warn(change.kind, change.message, active=change.active)
            self._notifier.status(self._summary())

    def _end_period(self, counters: Figures) -> str:
        self._last_period = self._sensor.statistics.end_period(counters)
        message = line(self._last_period)
        if keeper := self._sensor.keeper:
            status = {**self.status(), "open_incidents": []}
            keeper.record_period(status, charted(self._last_period), time.time_ns() // 1000)
        # These are written every minute to what may be an SD card, so the bulky parts stay out.
        figures = {name: value for name, value in self._last_period.items() if name not in BULKY}
        figures["sample_latency_us"] = figures.pop("latency_us")  # in an alert that key is a number
        self._sensor.outputs.send(notice("stats", message, **figures))
        return message

    def _heartbeat(self, state: str) -> None:
        self._beaten = time.monotonic()
        counters = self._counters()
        troubles = [] if state == "started" else self._troubles()  # no link or collector has had time to come up
        counts = {name: counters[name] for name in ("packets", "kernel_drops", "incidents")}
        summary = " ".join(f"{name}={count}" for name, count in counts.items())
        message = "; ".join([f"{state}: {summary}", *troubles])
        self._sensor.outputs.send(notice("heartbeat", message, state=state, healthy=not troubles, **counts))

    def _warn(self, kind: str, message: str, *, active: bool = True) -> None:
        log.warning("%s", printable(message))
        self._sensor.outputs.send(notice("warning", message, kind=kind, active=active))

    def _reload(self) -> None:
        """Packets wait in the kernel's ring meanwhile, and the engine keeps its flows and incidents."""
        self._notifier.reloading()
        try:
            self._apply(self._load())
        except Exception as error:  # even a fault of ours: a restart would meet it again, and leave no sensor
            self._reloads["refused"] += 1
            self._refusal = f"reload refused, so the old configuration and model stay in use: {cause_of(error)}"
            self._warn("reload", self._refusal)
        else:
            self._reloads["done"] += 1
            self._refusal = None
            if self._last_config:
                self._last_config.keep()
            log.info("reloaded: %s", self._summary())
        self._notifier.ready(self._refusal or self._summary())

    def _apply(self, wanted: Config) -> None:
        old = self._config
        fixed = {name: getattr(old.capture, name) for name in ("buffer_mb", "batch_ms", "method")}
        new = replace(wanted, memory_mb=old.memory_mb, capture=replace(wanted.capture, **fixed))
        bpf.compile_for_link(new.capture.filter)  # the likely faults show before anything is touched
        old_bundles, bundles = self._sensor.bundles, self._sensor.load_models(new)
        with contextlib.ExitStack() as undo:
            if new.telemetry.prometheus != old.telemetry.prometheus:
                undo.callback(self._export, old.telemetry.prometheus)
                self._export(new.telemetry.prometheus)
            self._sensor.reconfigure(new, bundles)
            undo.callback(self._sensor.reconfigure, old, old_bundles)
            self._capture.reconfigure(new.capture)
            undo.pop_all()
        self._config = new
        self._health.settings = new.telemetry
        if new != wanted:
            self._warn("reload", "memory_mb and capture's buffer_mb, batch_ms and method change only at a restart")

    def _export(self, settings: PrometheusSettings) -> None:
        if self._exporter:
            self._exporter.close()
            self._exporter = None
        if settings.enabled:
            from rimewatch.daemon.prometheus import Exporter

            self._exporter = Exporter(settings, self.status())

    def _stop(self) -> None:
        self._notifier.stopping()
        if self._control:
            self._control.close()
        for frames in self._capture.drain():
            if len(frames.index):
                self._sensor.feed(frames)
        self._sensor.finish()
        counters = self._counters()
        self._end_period(counters)
        log.info("stopped: %s", line(self._sensor.statistics.of_run(counters)))
        self._heartbeat("stopped")
        if self._comeback:
            self._comeback.stop()
        self._sensor.close_with(counters)
