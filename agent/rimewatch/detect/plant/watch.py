"""Judges each request that is news, and holds the finding a moment for the controller's answer."""

import heapq
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from rimewatch.detect.detector import Site
from rimewatch.detect.plant import facts, publishers
from rimewatch.detect.plant.breakers import Breakers
from rimewatch.detect.plant.families import SETTINGS
from rimewatch.detect.plant.repeats import Repeats
from rimewatch.detect.plant.walks import Walks
from rimewatch.detect.plant.wording import MODES, action_of, finding, headline_of, is_copy, told, with_addresses
from rimewatch.detect.plant.writers import Writers
from rimewatch.incidents.finding import Command, Finding, Reason, Severity
from rimewatch.meter.app.ics.requests import Answer, Effect, Identity, Overload, Probing, Request, Rivalry
from rimewatch.meter.layout import LINK, SECOND, AppEvent, Step
from rimewatch.recent import Recent

PATIENCE = SECOND  # an alert waits this long for the answer ...
LATE = 30 * SECOND  # ... and is corrected by one that comes within this time
# What a backup does each night, and some clients and IO controllers whenever they start.
HABITUAL = ("copy", "add a route", "take the address {}")
MAX_ASKED = 4096
OVERLOAD_LASTS = 60 * SECOND


@dataclass(slots=True)
class Asked:
    request: Request
    kind: str = ""  # empty where there is nothing to report
    severity: Severity | None = None
    why: Sequence[Reason] = ()
    answered: bool = False


class Watch:
    def __init__(self, site: Site) -> None:
        self.overloads = 0
        self._devices = site.devices
        self._writers, self._breakers, self._walks = Writers(site), Breakers(site.devices), Walks(site.devices)
        self._repeats = Repeats(site)
        self._asked: Recent[int, list[Asked]] = Recent(MAX_ASKED)  # by the key of the answer
        self._timers: list[tuple[int, int, Callable[[int], Finding | None]]] = []
        self._order = itertools.count()
        self._found: list[Finding] = []
        self._overload: tuple[int, str] = (-OVERLOAD_LASTS, "")
        self._now = self._step_began = 0

    def observe(self, events: Sequence[AppEvent], step: Step) -> list[Finding]:
        self._found = []
        if events:
            self._step_began = int(step.packets["time"][0])
        for read in events:
            event = with_addresses(self._devices, read) if read.proto == LINK else read
            self._run_until(event.time)
            if isinstance(event, Request):
                self._take_request(event)
            elif isinstance(event, Answer):
                self._take_answer(event)
            elif isinstance(event, Probing):
                if due := self._walks.take(event):
                    self._at(due, partial(self._walks.judge, event))
            elif isinstance(event, Identity):
                facts.note_identity(self._devices, event)
            elif isinstance(event, Rivalry):
                self._found.append(publishers.judge(self._devices, event))
            elif isinstance(event, Overload):
                self.overloads += 1
                self._overload = event.time, event.protocol
        self._run_until(step.time)
        if step.last:  # no poller will now come back
            self._found += filter(None, (action(step.time) for _, _, action in sorted(self._timers)))
            self._timers.clear()
        return self._found

    def overloaded(self) -> str:
        """The protocol whose requests were lately left out, if any."""
        time, protocol = self._overload
        return protocol if self._now - time < OVERLOAD_LASTS else ""

    def _at(self, time: int, action: Callable[[int], Finding | None]) -> None:
        heapq.heappush(self._timers, (time, next(self._order), action))

    def _run_until(self, now: int) -> None:
        self._now = now
        while self._timers and self._timers[0][0] <= now:
            time, _, action = heapq.heappop(self._timers)
            if found := action(time):
                self._found.append(found)

    def _judge(self, request: Request) -> Asked:
        effect = request.function.effect
        if effect >= Effect.PROGRAM:
            return Asked(request, effect.name.lower())
        # A broker outside the site is somebody else's to guard, and its address changes.
        if effect == Effect.READ or (request.protocol == "MQTT" and self._devices.is_outside(request.dest_ip)):
            return Asked(request)
        kind = "read" if effect == Effect.SUBSCRIBE else "write"
        if self._devices.is_outside(request.src_ip, peer=request.dest_ip):
            severity: Severity = 3 if effect == Effect.PUBLISH else 1  # a phone or a remote sensor reports its state
            return Asked(
                request, kind, severity, [Reason("outside", request.src_ip, f"{request.src_ip} is outside the site")]
            )
        reason = self._writers.judge(request, self._step_began, self._walks.suspects(request))
        return Asked(request, kind, why=[reason]) if reason else Asked(request)

    def _take_request(self, request: Request) -> None:
        asked = self._judge(request)
        if request.function.effect == Effect.OPERATE and (found := self._breakers.take(request)):
            self._found.append(found)
        if not request.key:
            facts.note_unconfirmed(self._devices, request)
            if asked.kind:
                self._found.append(self._finding(asked, request.time, None))
            return
        if asked.kind:
            self._at(request.time + PATIENCE, partial(self._give_up, asked))
        together = [other for other in self._asked.get(request.key, ()) if other.request.time == request.time]
        self._asked.put(request.key, [*together, asked])

    def _take_answer(self, answer: Answer) -> None:
        for asked in self._asked.pop(answer.key, ()):
            if answer.time - asked.request.time <= LATE:
                asked.answered = True
                facts.note_exchange(self._devices, asked.request, answer.accepted)
                if asked.kind:
                    self._found.append(self._finding(asked, answer.time, answer.accepted))

    def _give_up(self, asked: Asked, time: int) -> Finding | None:
        return None if asked.answered else self._finding(asked, time, None)

    def _finding(self, asked: Asked, time: int, accepted: bool | None) -> Finding:
        reasons = [told(self._devices, asked.kind, asked.request, accepted), *asked.why]
        found = finding(asked.kind, asked.request, time, reasons, asked.severity)
        request, action = asked.request, action_of(asked.request)
        # Each order is an act of its own. Fifty blocks of a program are one.
        act = action if asked.kind == "control" else "copy" if is_copy(request) else asked.kind
        if request.function.is_setting:
            found.family, act = SETTINGS, request.function.action
        elif act == "write":  # to operate a breaker, or to run a method, is news after a plain write
            act = request.function.action or act
        found.act, found.succeeded = act + " refused" * (accepted is False), accepted
        found.headline = headline_of(asked.kind, request, accepted)
        found.command = Command(action, MODES.get(act, ""), time - request.time)
        if act in HABITUAL and self._repeats.is_routine(found, act.format(request.target)):
            found.severity = 3
        found.urgent = self._repeats.is_news_again(found)
        return found
