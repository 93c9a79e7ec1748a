"""Puts decisions into force, in a running sensor or in a site loaded from the file, and journals them."""

import contextlib
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.json import decode, encode

from rimewatch.decisions import silence
from rimewatch.decisions.actions import Action
from rimewatch.decisions.effects import Effect, patch_baseline, patch_notes
from rimewatch.decisions.plan import plan
from rimewatch.detect.baseline.detector import BaselineDetector
from rimewatch.errors import InputError
from rimewatch.eve import Event, notice, timestamp
from rimewatch.incidents.rules import DecidedRule
from rimewatch.meter.layout import SECOND
from rimewatch.store import lineup, rows
from rimewatch.store.database import reading
from rimewatch.store.keeper import Keeper
from rimewatch.store.queries import Decision

SAVE_WAIT_S = 20
LATE = 5 * SECOND  # a window's summary waits for the findings of its last moments
EXPIRED = 600 * SECOND  # and a rule for those of its last flows
UNTOLD, TOLD, ENDED = range(3)  # how much of a decision has gone to the destinations

InLoop = Callable[[Callable[[], Any]], Any]  # runs a function between two batches, and gives its result


class Desk:
    """With no `send`, decisions reach the destinations at the sensor's next start."""

    def __init__(self, keeper: Keeper, send: Callable[[Event], None] | None = None) -> None:
        self._keeper, self._site, self._send = keeper, keeper.site, send
        self._turn = threading.Lock()
        self._lasting: dict[int, tuple[Decision, list[DecidedRule]]] = {}
        self._outbox: deque[Event] = deque()
        self.before_summary: Callable[[], None] = lambda: None
        self.after_models_change: Callable[[], None] = lambda: None
        with contextlib.suppress(InputError), reading(keeper.folder) as db:  # the keeper reports what is wrong
            self._load(db)
        self._enforce()

    def decide(self, action: Action, by: str, in_loop: InLoop) -> Decision:
        """Returns once it is in force and on the disk. In a running sensor, call it from another thread."""
        with self._turn:
            if self._keeper.writer.is_failing or not self._wait(in_loop(self._flush)):
                raise InputError(f"nothing was decided: {self._failure()}")
            with reading(self._keeper.folder) as db:
                decision, effect = plan(db, action, by, time.time_ns() // 1000)
            swap = lineup.prepare(self._keeper.folder, self._site, effect.models[1]) if effect.models else None
            if decision.kind == "device" and not effect.notes:
                decision.id = 0
            elif not self._wait(in_loop(lambda: self._apply(decision, effect, swap))):
                raise InputError(f"decision {decision.id} is in force, but not yet saved: {self._failure()}")
            return decision

    def tick(self) -> None:
        """Call about once a second, in the loop."""
        now = self._keeper.stamp
        for id, (decision, rules) in list(self._lasting.items()):
            is_window = decision.kind == "maintenance"
            if decision.until and now > decision.until + (LATE if is_window else EXPIRED):
                del self._lasting[id]
                self._enforce()
                self._end(decision, rules[0], decision.until)
        self.send_waiting()

    def send_waiting(self) -> None:
        while self._outbox and self._send:
            self._send(self._outbox.popleft())

    def _load(self, db: sqlite3.Connection) -> None:
        query = f"told = {UNTOLD} OR told = {TOLD} AND kind IN ('mute', 'maintenance') AND undone_by IS NULL"
        for entry, effect, told, undone in db.execute(
            f"SELECT entry, effect, told, undone_by FROM decisions WHERE {query}"
        ):
            decision = decode(entry, type=Decision)
            if not undone and (rules := decode(effect, type=Effect).rules):
                self._lasting[decision.id] = decision, rules
            if told == UNTOLD and self._send:
                self._outbox.append(_event(decision))
                self._keeper.writer.submit(partial(_mark, id=decision.id, told=TOLD), "decisions")

    def _flush(self) -> threading.Event:
        """So that the plan is made from all that the sensor knows."""
        self._keeper.save(saved=(saved := threading.Event()))
        return saved

    def _wait(self, saved: threading.Event) -> bool:
        deadline = time.monotonic() + SAVE_WAIT_S
        while not saved.wait(1):
            if self._keeper.writer.is_failing or time.monotonic() > deadline:
                return False
        return True

    def _failure(self) -> str:
        return self._keeper.writer.troubles().get("unsaved", "the disk does not answer")

    def _apply(self, decision: Decision, effect: Effect, swap: Callable[[], None] | None) -> threading.Event:
        site, detector = self._site, self._site.detector(BaselineDetector)
        if swap:
            swap()
            self.after_models_change()
        if effect.patches:
            if not detector.watch or detector.watch.baseline.id != effect.baseline[0]:
                raise InputError("the baseline has been replaced meanwhile, so nothing was decided")
            site.baseline, site.changes = patch_baseline(
                detector.watch.summarise(), detector.watch.reporter.log, effect
            )
            detector.adopt()
        for id, (before, after) in effect.notes.items():
            if device := site.devices.by_id(id):
                site.devices.note(device, patch_notes(device.notes, before, after))
        if effect.rules:
            self._lasting[decision.id] = decision, effect.rules
        undone = self._lasting.pop(decision.undoes or 0, None)
        self._enforce()
        saved = threading.Event()
        told = TOLD if self._send else UNTOLD
        self._keeper.save(partial(_journal, decision=decision, effect=effect, told=told), saved=saved)
        if self._send:
            self._send(_event(decision))
            if undone and (undone[0].starts or 0) < decision.stamp:
                self._end(undone[0], undone[1][0], decision.stamp)
        return saved

    def _enforce(self) -> None:
        """A window comes before a mute, so that its summary misses nothing."""
        lasting = sorted(self._lasting.values(), key=lambda each: each[0].kind != "maintenance")
        self._site.rules.replace([rule for _, rules in lasting for rule in rules], "decisions")

    def _end(self, decision: Decision, rule: DecidedRule, ended: int) -> None:
        summaries: list[Event] = []

        def write(db: sqlite3.Connection) -> None:
            _mark(db, decision.id, ENDED)
            if decision.kind == "maintenance" and not summaries:  # a job may be run again
                summaries.append(silence.window_summary(db, decision, rule, ended))
                self._outbox.extend(summaries)

        self.before_summary()
        self._keeper.save(write)


def _journal(db: sqlite3.Connection, decision: Decision, effect: Effect, told: int) -> None:
    row = decision.id, decision.stamp, decision.kind, decision.incident, decision.until, told
    db.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, NULL, ?, ?, ?)", (*row, *map(_text, (decision, effect))))
    db.execute("UPDATE decisions SET undone_by = ? WHERE id = ?", (decision.id, decision.undoes))
    rows.put(db, "sensor", [("models", encode(after)) for after in effect.models[1:]])
    for incident, (before, after) in effect.handled.items():
        db.execute("UPDATE incidents SET handled = ? WHERE id = ? AND handled IS ?", (after, incident, before))


def _text(value: object) -> str:
    return encode(value).decode()


def _mark(db: sqlite3.Connection, id: int, told: int) -> None:
    db.execute("UPDATE decisions SET told = ? WHERE id = ?", (told, id))


def _event(decision: Decision) -> Event:
    message = f"{decision.by} decided: {decision.summary}" + (f" ({decision.note})" if decision.note else "")
    given = {"incident": decision.incident, "note": decision.note, "undoes": decision.undoes}
    details = {name: value for name, value in given.items() if value}
    event = notice("decision", message, decision=decision.id, kind=decision.kind, by=decision.by, **details)
    return event | {"timestamp": timestamp(decision.stamp)}
