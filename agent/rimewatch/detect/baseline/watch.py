"""Paces traffic into ticks for a baseline, and keeps its clock.

Contacts wait one tick before they are looked at, so that an incident that they belong to has time to open.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from rimewatch.detect.baseline import deviations, habits
from rimewatch.detect.baseline.baseline import MAX_DEVICES, Baseline
from rimewatch.detect.baseline.beacons import Calls
from rimewatch.detect.baseline.changes import Change, ChangeLog
from rimewatch.detect.baseline.contacts import Contact, ContactMeter
from rimewatch.detect.baseline.incident_overlap import NOT_HOSTILE, Masks
from rimewatch.detect.baseline.inspector import Inspector
from rimewatch.detect.baseline.peers import Peers
from rimewatch.detect.baseline.presence import ACQUAINTANCE, Presence
from rimewatch.detect.baseline.proposals import Proposer
from rimewatch.detect.baseline.reporter import Reporter
from rimewatch.detect.baseline.sections import Section
from rimewatch.detect.baseline.silence import LEAST_S, SilenceWatch
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.app.names.dns import Resolved
from rimewatch.meter.flow.beacons import Beat
from rimewatch.meter.layout import SECOND, Rows, Step
from rimewatch.site.device import Device, Merged
from rimewatch.site.directory import FEW_STRAYS, Directory
from rimewatch.site.record import mac_text

TICK = 10 * SECOND
MINUTE = 60 * SECOND
LONGEST_LULL = 30 * 3600 * SECOND  # a sleeper wakes daily; longer is a dead link, or the gap between two captures

EVENTS = (Resolved, Beat)

_time = attrgetter("time")


class Watch:
    def __init__(self, baseline: Baseline, directory: Directory, log: ChangeLog | None = None) -> None:
        self.goal_s: float | None = None  # learning ends once this much was observed
        self.on_tick: Callable[[int], None] = lambda now: None
        self.meter, self._directory = ContactMeter(), directory
        directory.subscribe(Resolved, directory.hostnames.resolved)
        self.reporter = Reporter(log or ChangeLog(baseline=baseline.id), directory.is_critical)
        self.peers = Peers(directory, self.meter.focus)
        self.silence = SilenceWatch(self.peers, self.meter, self.reporter)
        self.missed_at: int | None = None  # when an ordinary host's exchange last had to be left out
        self._masks = Masks(directory.is_outside)
        self._due: int | None = None
        self._ticked_at: int | None = None
        self._heard_at = self._clock_offset = self._missed = self._summarised_at = 0
        self._heard = self._minute_open = self._ended = False
        self.edited = False  # the baseline has changed though nothing is learned; whoever saves it clears this
        self._joined: set[tuple[str, int]] = set()  # the MACs that the operator has given to devices
        self._merged: list[tuple[str, str]] = []  # ids that other devices' habits may still name, and the new ones
        self._told: dict[int, Change] = {}  # by the identity of a finding that is being tracked
        self._news: list[Any] = []  # the directory's, until it is old enough to be judged
        self._fresh: list[Any] = []  # contacts and beats
        self._held: list[Any] = []
        self._held_totals: list[Contact] = []
        self._rest: tuple[Any, ...] | None = None  # the packets, snapshots and events of this step not yet taken
        self.adopt(baseline, self.reporter.log)

    def adopt(self, baseline: Baseline, log: ChangeLog) -> None:
        """Judge by this baseline from now on. The devices of one that comes from a file join the directory."""
        self._finish_merges()
        self.baseline, records, baseline.site = baseline, baseline.site, []
        self._directory.restore(replace(record, known=None) for record in records)  # our own configuration counts
        for record in records:
            if (device := self._directory.by_mac(record.mac)) and not self._directory.by_id(record.id):
                baseline.rename(record.id, device.id)
        self._join_accepted_macs()
        self.reporter.adopt(log)
        self._index()
        self.meter.forget_passed()

    def _index(self) -> None:
        baseline, peers = self.baseline, self.peers
        peers.adopt(baseline)
        self.sections: dict[str, Section] = {}
        self._crowded: tuple[int | None, list[str]] = None, []  # as of a tick
        calls = Calls(baseline, lambda: self.section("calls"), peers)
        self._inspector = Inspector(baseline, peers, self.reporter, self._masks, self.meter, calls)
        self._presence = Presence(baseline, peers, self.reporter, self._masks, self._inspector.learner)
        self._proposer = Proposer(baseline, self._directory)
        self._relearning = [device for device in baseline.devices if device.relearn_s]
        self._guests = [device for device in baseline.devices if device.until]
        self.silence.watch(baseline)
        self.meter.focus.strangers = baseline.learning and not baseline.full

    def _join_accepted_macs(self) -> None:
        directory, before, self._joined = self._directory, self._joined, set()
        for profile in list(self.baseline.devices):
            if not (profile.accepted and (device := directory.by_id(profile.id))):
                continue
            for kind in ("replaced", "twin"):
                for mac in map(habits.mac_number, profile.accepted.get(kind, ())):
                    self._joined.add((profile.id, mac))
                    if (other := directory.by_mac(mac)) and other is not device:
                        self.baseline.rename(other.id, profile.id)
                    directory.join(device, mac, as_port=kind == "twin")
        for id, mac in before - self._joined:  # the decision was undone
            if device := directory.by_id(id):
                directory.part(device, mac)

    @property
    def learning(self) -> bool:
        return self.baseline.learning or bool(self._relearning)

    def distrusts(self, source: str, target: str, time: int) -> bool:
        """Whether the source is behind an incident, so that nothing it does is learned."""
        return self._masks.taints_between(source, target, time)

    def section(self, name: str) -> Section:
        if name not in self.sections:
            self.sections[name] = Section(name, self.baseline, self.peers, self.reporter)
        return self.sections[name]

    def summarise(self) -> Baseline:
        """The baseline, with what is being learned brought up to date."""
        self._finish_merges()
        for profile in self.baseline.devices if self.baseline.learning else self._relearning:
            profile.verdict = habits.verdict_on(profile, self._directory.by_id(profile.id))
        if self.baseline.learning:
            self._proposer.update_rules()
        self.baseline.domains = self.peers.domains()
        return self.baseline

    def export(self) -> Baseline:
        """The same for a file, which must also say who the devices are."""
        devices = filter(None, (self._directory.by_id(profile.id) for profile in self.baseline.devices))
        records = [replace(self._directory.record(device), facts={}) for device in devices]
        return replace(self.summarise(), site=records)

    def lately(self) -> Baseline:
        """The same, but up to a minute old, for those who ask every second."""
        if self.reporter.now - self._summarised_at >= MINUTE:
            self._summarised_at = self.reporter.now
            self.summarise()
        return self.baseline

    def crowded(self) -> list[str]:
        """The devices whose habits did not fit."""
        if self._crowded[0] != self.reporter.now:
            devices = (each for each in self.baseline.devices if each.overflowed and not each.browses)
            self._crowded = self.reporter.now, list(map(self.peers.label, devices))
        return self._crowded[1]

    def end_learning(self) -> None:
        stamp = self.reporter.now + self._clock_offset  # the directory has seen the rest of the step
        heard = [each for each in self._directory if each.latest()[0] and each.first_seen <= stamp]
        heard = [each for each in heard if mac_text(each.mac) not in self._masks.suspects]
        is_flooded = sum(not each.confirmed for each in heard) > FEW_STRAYS
        for device in heard:  # those that sent too little to be learned are not new either
            if device.confirmed or not is_flooded:
                self._inspector.learner.admit(device)
        baseline = self.summarise()
        for profile in baseline.devices:
            self._inspector.learner.conclude(profile)
        baseline.learning = baseline.after_damage = False
        baseline.proposals[:] = [proposal for proposal in baseline.proposals if proposal.recurs]
        self.adopt(baseline, self.reporter.log)

    def follow(self, incident: Incident, findings: Sequence[Finding], opened: bool) -> None:
        if findings[0].model == "baseline":
            if (change := self._told.get(id(findings[-1]))) and change.incident != incident.id:
                change.incident, self.reporter.dirty = incident.id, True
            return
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
            if self._due is not None and (self._held or self._news or self._held_totals or self._minute_open):
                self._due += TICK
            else:  # nothing is waiting, so skip the silence
                self._due = (int(min([*packets["time"][:1], *rows["time"][:1], now])) // TICK + 1) * TICK
        self._rest = (packets, rows, events) if until <= step.time else None
        if self._rest is None:
            self._take(packets, rows, events)
            if step.last:
                self._tick(step.time, True)
                self._tick(step.time, False)
        if not self.reporter.found:
            return []
        found, self.reporter.found = self.reporter.found, []
        self._told = {id(finding): change for finding, change in found}
        return [finding for finding, _ in found]

    def _events(self, step: Step) -> list[Any]:
        events, news = step.of(*EVENTS) if step.events else [], self._directory.news
        for device in self._directory.moved:  # at once, or the prefilter would drop its first contacts
            self.peers.watch(device)
        return sorted([*events, *news], key=_time) if news else events

    def _take(self, packets: Rows, rows: Rows, events: list[Any]) -> None:
        if len(packets):
            self._heard = self._minute_open = True
            stamp, time = packets.item(-1)[:2]
            self._clock_offset = stamp - time
            self.meter.count(packets)
            if self._masks.any and self.baseline.learning:
                self._proposer.take_probes(self._masks, packets)
        if len(rows):
            self._minute_open = True
            self.meter.sift(rows, self._fresh)
        for event in events:
            if type(event) is Resolved:
                self.peers.resolved(event)
            elif type(event) is Beat:
                self._fresh.append(event)
            elif type(event) is not Merged:
                self._news.append(event)
            elif event.gone in self.peers.profiles:
                self._merge(event.gone, event.device)

    def _merge(self, gone: str, device: Device) -> None:
        profiles = self.peers.profiles
        self.baseline.rename_own(gone, device.id, part := profiles.pop(gone), profiles.get(device.id))
        profiles.setdefault(device.id, part)
        self.peers.watch(device)
        self._merged.append((gone, device.id))
        self.edited = True

    def _finish_merges(self) -> None:
        """Each would go through the whole baseline, so they wait until that is next judged by or saved."""
        if not self._merged:
            return
        ids: dict[str, str] = {}
        while self._merged:
            gone, kept = self._merged.pop()
            ids[gone] = ids.get(kept, kept)
        self.baseline.rename_peers(ids)
        self._inspector.learner.recount()
        self.silence.watch(self.baseline)

    def _tick(self, now: int, ends_minute: bool) -> None:
        self.reporter.now = self.peers.now = now
        self._finish_merges()
        self._count_time(now)
        inspector = self._inspector
        self._masks.settle(now - 2 * MINUTE)
        inspector.judges_early = self.goal_s is not None
        if self._news:
            due = bisect_left(self._news, now - ACQUAINTANCE * (not self.baseline.learning) + 1, key=_time)
            self._presence.take(self._news[:due])
            del self._news[:due]
        waiting = [each for each in self._held if type(each) is Contact and not inspector.contact(each)]
        for beat in self._held:
            if type(beat) is Beat:
                inspector.beat(beat)
        for total in self._held_totals:
            inspector.minute(total)
        self._held, self._fresh, self._held_totals = waiting + self._fresh, [], []
        if ends_minute and self._minute_open:
            floors = (0, 0) if self.learning else (deviations.LEAST_BYTES, deviations.LEAST_PEERS)
            self._held_totals, self._minute_open = self.meter.close_minute(*floors), False
            self.silence.check(now, now + self._clock_offset, self._heard_at)
            self._see_guests_out(now, now + self._clock_offset)
        if self.meter.missed != self._missed:
            self._missed, self.missed_at = self.meter.missed, now
        self.meter.focus.strangers = self.baseline.learning and len(self.baseline.devices) < MAX_DEVICES
        self.on_tick(now)

    def _see_guests_out(self, now: int, stamp: int) -> None:
        """A guest that is heard after its time loses its habits, and is new again."""
        for guest in [each for each in self._guests if each.until <= stamp]:
            device = self._directory.by_id(guest.id)
            if device is None or self.silence.last_heard(device, now)[1]:
                self.summarise().forget(guest.id)
                for peers in (peers for each in self.baseline.devices for peers in each.peer_lists()):
                    peers[:] = [peer for peer in peers if peer != guest.id]
                self.adopt(self.baseline, self.reporter.log)
                self.edited = True
                if device:
                    self._presence.arrived(device, stamp, 0, "is here after the date until which it was accepted")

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
        if self._directory.coverage.is_blind:
            self.silence.restart(now)
        elif lull <= LONGEST_LULL:
            self._pass(seconds)

    def _pass(self, seconds: int) -> None:
        baseline = self.baseline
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
