"""Joins a sensor to its store: incidents and traffic go in, and decisions come out."""

import contextlib
import json
import threading
import time
from functools import partial
from pathlib import Path

from rimewatch.daemon.control import Request
from rimewatch.daemon.places import Places
from rimewatch.decisions.desk import Desk, InLoop
from rimewatch.decisions.plan import plan
from rimewatch.detect.model.models import Models
from rimewatch.errors import InputError
from rimewatch.eve import Event
from rimewatch.sensor import Sensor
from rimewatch.store import queries, rows, samples
from rimewatch.store.database import reading
from rimewatch.store.keeper import Keeper
from rimewatch.views.wording import describe

NOT_IN_A_CLOSE = ("status", "advice", "filter", "handled", "news", "previous_severity")
COUNTS_EVERY_S = 60  # of open incidents, between their alerts
ORDINARY_EVERY_S = 3 * 3600  # the sample of ordinary rows is saved this often
FRESH_TRAFFIC_S = 5  # so that no reader can wear out the disk


def open_store(places: Places, *, live: bool) -> Keeper:
    return Keeper(places.state, places.logs, describe, live=live)


class Recorder:
    def __init__(self, sensor: Sensor, keeper: Keeper, config: Path | None, *, live: bool) -> None:
        self._sensor, self._keeper = sensor, keeper
        self._counted_at, self._freshened_at = time.monotonic(), -FRESH_TRAFFIC_S - 1.0
        self._ends: dict[str, str] = {}  # of the open incidents, as last recorded
        if live:
            self._close_interrupted()
        keeper.start()
        named = [("config", json.dumps(config and str(config.absolute())).encode())]
        keeper.writer.submit(lambda db: rows.put(db, "sensor", named), "state")
        self._history = sensor.engine.keep_history(keeper.writer, live=live)
        self._desk = Desk(keeper, sensor.outputs.send if live else None)
        self._desk.before_summary = self._record_counts
        self._desk.after_models_change = self._change_models
        self._models, self._is_live = sensor.engine.site.detector(Models), live
        self._sampled_at = time.monotonic()
        sensor.recorders.append(self._record)

    def tick(self) -> None:
        self._keeper.tick()
        self._desk.tick()
        if time.monotonic() - self._counted_at >= COUNTS_EVERY_S:
            self._record_counts()
            self._record_samples(ordinary=time.monotonic() - self._sampled_at >= ORDINARY_EVERY_S)

    def close(self) -> None:
        self._desk.tick()
        self._record_samples(ordinary=True)
        if not self._is_live:
            self._models.end_day()
        self._keeper.close()
        self._desk.send_waiting()

    def answer(self, request: Request, in_loop: InLoop) -> object:
        """On a thread of the control socket."""
        if request.ask == "traffic":
            return in_loop(self._freshen_traffic).wait(3)
        if request.action is None:
            raise InputError("the request names no action")
        if request.ask == "decide":
            return self._desk.decide(request.action, request.by, in_loop)
        with reading(self._keeper.folder) as db:
            return plan(db, request.action, request.by, time.time_ns() // 1000)[0]

    def _close_interrupted(self) -> None:
        """A collector would show for ever as open what a crash or a power cut has left so."""
        with contextlib.suppress(InputError), reading(self._keeper.folder) as db:
            for alert in queries.alerts(db, queries.Filter(state="open", muted=False)):
                ours = {key: value for key, value in alert["rimewatch"].items() if key not in NOT_IN_A_CLOSE}
                self._sensor.outputs.send(alert | {"rimewatch": ours | {"state": "close"}})

    def _record(self, alert: Event) -> None:
        self._keeper.record(alert, self._sensor.engine.devices_in(alert))
        if alert["rimewatch"]["state"] == "open":
            self._history.hurry()

    def _record_counts(self) -> None:
        before, self._ends, self._counted_at = self._ends, {}, time.monotonic()
        for alert in self._sensor.engine.open_alerts():
            ours = alert["rimewatch"]
            self._ends[ours["incident"]] = ours["end"]
            if before.get(ours["incident"]) != ours["end"]:
                self._keeper.record(self._sensor.outputs.signed(alert), (None, None), is_event=False)

    def _record_samples(self, *, ordinary: bool) -> None:
        self._sampled_at = time.monotonic() if ordinary else self._sampled_at
        if kept := self._models.take_rows(ordinary=ordinary):
            self._keeper.writer.submit(partial(samples.save, kept=kept, stamp=self._keeper.stamp), "samples")

    def _change_models(self) -> None:
        self._record_samples(ordinary=False)
        self._sensor.restart_models()

    def _freshen_traffic(self) -> threading.Event:
        saved = threading.Event()
        if time.monotonic() - self._freshened_at < FRESH_TRAFFIC_S or self._keeper.writer.is_failing:
            saved.set()
        else:
            self._freshened_at = time.monotonic()
            self._history.save()
            self._record_samples(ordinary=time.monotonic() - self._sampled_at >= COUNTS_EVERY_S)
            self._keeper.writer.submit(lambda db: None, "traffic", saved)
        return saved
