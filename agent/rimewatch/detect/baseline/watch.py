"""Paces traffic into ticks for a baseline, and keeps its clock.

Contacts wait one tick before they are looked at, so that an incident that they belong to has time to open.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from rimewatch.detect.baseline import deviations, habits
from rimewatch.detect.baseline.baseline import MAX_DEVICES, Baseline
from rimewatch.detect.baseline.beacons import Calls
from rimewatch.detect.baseline.beat import Beat
from rimewatch.detect.baseline.changes import ChangeLog
from rimewatch.detect.baseline.contacts import Contact, ContactMeter
from rimewatch.detect.baseline.incident_overlap import NOT_HOSTILE, Masks
from rimewatch.detect.baseline.inspector import Inspector
from rimewatch.detect.baseline.peers import Peers
from rimewatch.detect.baseline.proposals import Proposer
from rimewatch.detect.baseline.reporter import Reporter
from rimewatch.detect.baseline.rhythms import Rhythms
from rimewatch.detect.baseline.roster import Roster
from rimewatch.detect.baseline.sections import Section
from rimewatch.detect.baseline.silence import LEAST_S, SilenceWatch
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.app.link.dhcp import Lease
from rimewatch.meter.app.names.dns import Resolved
from rimewatch.meter.layout import SECOND, Rows, Step
from rimewatch.site.device import Arrival, Takeover
from rimewatch.site.directory import Directory

TICK = 10 * SECOND
MINUTE = 60 * SECOND
LONGEST_LULL = 30 * 3600 * SECOND  # a sleeper wakes daily; longer is a dead link, or the gap between two captures

EVENTS = frozenset((Resolved, Lease))

_time = attrgetter("time")


class Watch:
    def __init__(self, baseline: Baseline, directory: Directory, log: ChangeLog | None = None) -> None:
        self.goal_s: float | None = None  # learning ends once this much was observed
        self.on_tick: Callable[[int], None] = lambda now: None
        self.meter, self._directory = ContactMeter(), directory
        self.reporter = Reporter(log or ChangeLog(baseline=baseline.id), directory.is_critical)
        self.silence = SilenceWatch(self.meter, self.reporter)
        self.missed_at: int | None = None  # when an ordinary host's exchange last had to be left out
        self._masks = Masks(directory.is_outside)
        self.rhythms, self._peers = Rhythms(), Peers()
        self._due: int | None = None
        self._ticked_at: int | None = None
        self._heard_at = self._clock_offset = self._missed = self._summarised_at = 0
        self._heard = self._minute_open = self._ended = False
        self._fresh: list[Any] = []  # contacts, beats and the directory's news
        self._held: list[Any] = []
        self._held_totals: list[Contact] = []
        self._rest: tuple[Any, ...] | None = None  # the packets, snapshots and events of this step not yet taken
        self.adopt(baseline, self.reporter.log)

    def adopt(self, baseline: Baseline, log: ChangeLog) -> None:
        self.baseline = baseline
        self.reporter.adopt(log)
        self.roster = Roster(baseline, log.newcomers, self._directory, self.meter.focus)
        self._peers.adopt(baseline)
        self.sections: dict[str, Section] = {}
        calls = Calls(baseline, lambda: self.section("calls"), self.rhythms, self._peers)
        self._inspector = Inspector(baseline, self.roster, self.reporter, self._masks, self.meter, self._peers, calls)
        self._proposer = Proposer(baseline)
        self._relearning = [device for device in baseline.devices if device.relearn_s]
        self.silence.watch(baseline)
        self.meter.forget_passed()
        self.meter.focus.strangers = not baseline.full

    @property
    def learning(self) -> bool:
        return self.baseline.learning or bool(self._relearning)

    def distrusts(self, source: str, target: str, time: int) -> bool:
        """Whether the source is behind an incident, so that nothing it does is learned."""
        return self._masks.taints_between(source, target, time)

    def section(self, name: str) -> Section:
        if name not in self.sections:
            self.sections[name] = Section(name, self.baseline, self.roster.by_id, self.reporter)
        return self.sections[name]

    def summarise(self) -> Baseline:
        """The baseline, with what is being learned brought up to date."""
        for profile in self.baseline.devices if self.baseline.learning else self._relearning:
            profile.verdict = habits.verdict_on(profile)
            if (device := self._directory.by_id(profile.id)) and device.name:
                profile.name = device.name
        if self.baseline.learning:
            self.baseline.routers = self.roster.routers()
            heard = {device.id for device in self._directory.listed() if device.mac} - self._masks.suspects
            glimpsed = heard.union(self.baseline.glimpsed).difference(self.roster.by_id)
            self.baseline.glimpsed = sorted(glimpsed)[:MAX_DEVICES]
            self._proposer.update_rules()
        self.baseline.domains = self._peers.domains()
        return self.baseline

    def lately(self) -> Baseline:
        """The same, but up to a minute old, for those who ask every second."""
        if self.reporter.now - self._summarised_at >= MINUTE:
            self._summarised_at = self.reporter.now
            self.summarise()
        return self.baseline

    def end_learning(self) -> None:
        baseline = self.summarise()
        for profile in baseline.devices:
            self._inspector.learner.conclude(profile)
        baseline.learning = baseline.after_damage = False
        baseline.proposals[:] = [proposal for proposal in baseline.proposals if proposal.recurs]
        self.adopt(baseline, self.reporter.log)

    def follow(self, incident: Incident, findings: Sequence[Finding], opened: bool) -> None:
        mask = self._masks.add(incident, findings)
        # A monitor that sweeps all day has other business too, which would be news later if it were never learned.
        if self.baseline.learning and self._proposer.follow(mask, findings, opened):
            mask.taints = False
        if opened and self.learning and mask.family not in NOT_HOSTILE:
            ports = {finding.dest_port for finding in findings}
            for contact in self._inspector.learner.forget(mask, ports, mask.taints):
                self.meter.postpone(contact)

    def review(self, step: Step, until: int) -> list[Finding]:
        packets, rows, events = self._rest or (step.packets, step.snapshots.rows, self._events(step))
        now, self._ended = min(until, step.time), step.last
        while self._due is None or now >= self._due:
            if self._due is not None:
                cuts = _before(packets, self._due), _before(rows, self._due), bisect_left(events, self._due, key=_time)
                self._take(packets[: cuts[0]], rows[: cuts[1]], events[: cuts[2]])
                packets, rows, events = packets[cuts[0] :], rows[cuts[1] :], events[cuts[2] :]
                self._tick(self._due, self._due % MINUTE == 0)
            if self._due is not None and (self._held or self._held_totals or self._minute_open):
                self._due += TICK
            else:  # nothing is waiting, so skip the silence
                self._due = (int(min([*packets["time"][:1], *rows["time"][:1], now])) // TICK + 1) * TICK
        self._rest = (packets, rows, events) if until <= step.time else None
        if self._rest is None:
            self._take(packets, rows, events)
            if step.last:
                self._tick(step.time, True)
                self._tick(step.time, False)
        found, self.reporter.found = self.reporter.found, []
        return found

    def _events(self, step: Step) -> list[Any]:
        answers, news = [event for event in step.events if type(event) in EVENTS], self._directory.news
        news = [each for each in news if type(each) in (Arrival, Takeover)]
        return sorted([*answers, *news], key=_time) if news else answers

    def _take(self, packets: Rows, rows: Rows, events: list[Any]) -> None:
        if len(packets):
            self._heard = self._minute_open = True
            self._clock_offset = int(packets["stamp"][-1] - packets["time"][-1])
            self.meter.count(packets)
            if self.baseline.learning:
                for mask in self._masks:
                    self._proposer.take_probes(mask, packets)
        if len(rows):
            self._minute_open = True
            self.meter.sift(rows, self._fresh)
            self.rhythms.read(rows, self._fresh)
        learns = self.baseline.learning or bool(self.baseline.top_up_s)
        for event in events:
            if type(event) is Resolved:
                self._peers.resolved(event, learns)
            elif type(event) is Lease:
                self._inspector.leased(event)
            else:
                self._fresh.append(event)

    def _tick(self, now: int, ends_minute: bool) -> None:
        self.reporter.now = now
        self._count_time(now)
        inspector = self._inspector
        self._masks.settle(now - 2 * MINUTE)
        inspector.judges_early = self.goal_s is not None
        # Contacts come first however the packets were cut, as they say more of a device than its arrival does.
        for contact in self._held:
            if type(contact) is Contact:
                inspector.contact(contact)
        for news in self._held:
            if type(news) is Beat:
                if inspector.beat(news):
                    self.rhythms.settle(news)
            elif type(news) is not Contact:
                inspector.news(news)
        for total in self._held_totals:
            inspector.minute(total)
        self._held, self._fresh, self._held_totals = self._fresh, [], []
        if ends_minute and self._minute_open:
            floors = (0, 0) if self.learning else (deviations.LEAST_BYTES, deviations.LEAST_PEERS)
            self._held_totals, self._minute_open = self.meter.close_minute(*floors), False
            self.silence.check(now, now + self._clock_offset, self._heard_at)
        if self.meter.missed != self._missed:
            self._missed, self.missed_at = self.meter.missed, now
        self.rhythms.learns = self.learning or bool(self.baseline.top_up_s)
        full = self.baseline.full or self.reporter.has_welcomed_enough(now + self._clock_offset)
        full = full or (self.baseline.learning and len(self.baseline.devices) >= MAX_DEVICES)
        self.meter.focus.strangers = not full
        self.on_tick(now)

    def _count_time(self, now: int) -> None:
        """Count the time that the sensor listened, from its first packet on."""
        heard, self._heard = self._heard, False
        if not heard and (self._ticked_at is None or self._ended):
            return
        if self._ticked_at is None:
            self._ticked_at = self._heard_at = now - TICK
        lull, seconds, self._ticked_at = now - self._heard_at, (now - self._ticked_at) // SECOND, now
        if heard:
            self._heard_at = now
            if lull >= LEAST_S * SECOND // 2:
                self.silence.restart(now)
        if lull <= LONGEST_LULL and not self._directory.coverage.is_blind:
            self._pass(seconds)

    def _pass(self, seconds: int) -> None:
        baseline = self.baseline
        baseline.top_up_s = max(baseline.top_up_s - seconds, 0)
        if not self.learning:
            return
        baseline.observed_s += seconds
        for profile in self._relearning:
            profile.relearn_s = max(profile.relearn_s - seconds, 0)
            if not profile.relearn_s:
                self._inspector.learner.conclude(profile)
                self.silence.watch(baseline)
        self._relearning = [profile for profile in self._relearning if profile.relearn_s]
        if baseline.learning and self.goal_s and baseline.observed_s >= self.goal_s:
            self.end_learning()


def _before(rows: Rows, time: int) -> int:
    return bisect_left(rows["time"], time)
