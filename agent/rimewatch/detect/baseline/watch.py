"""Paces the traffic into ticks, and has each contact learned or judged.

Contacts wait one tick before they are looked at, so that an incident that they belong to has time to open.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from rimewatch.detect.baseline import deviations, habits
from rimewatch.detect.baseline.baseline import Baseline, Device
from rimewatch.detect.baseline.changes import ChangeLog, ChangeReporter
from rimewatch.detect.baseline.contacts import Contact, ContactMeter
from rimewatch.detect.baseline.deviations import Change, Deviations, Peer
from rimewatch.detect.baseline.directory import Directory
from rimewatch.detect.baseline.learner import Learner
from rimewatch.detect.baseline.masks import Masks
from rimewatch.detect.baseline.proposals import Proposer
from rimewatch.domains import owner
from rimewatch.incidents.finding import Finding
from rimewatch.incidents.rules import PORTED
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.app.arp import Claim, How
from rimewatch.meter.app.dhcp import HostName, Lease
from rimewatch.meter.app.dns import Resolved
from rimewatch.meter.layout import SECOND, Rows, Step, address, mac

TICK = 10 * SECOND
MINUTE = 60 * SECOND
LONGEST_LULL = 600 * SECOND  # a longer silence is a dead link or a clock step, and counts as one minute
ORDINARY = (How.ASK, How.ANSWER, How.ANNOUNCE, How.POLL)
MAX_NAMES = 6000


class Watch:
    def __init__(self, baseline: Baseline, noticed: ChangeLog | None = None, goal_s: float | None = None) -> None:
        self.goal_s = goal_s  # learning ends once this much was observed
        self.on_tick: Callable[[int], None] = lambda now: None
        self._meter = ContactMeter()
        self._hostnames: dict[str, str] = {}
        self._names: dict[int, str] = {}
        self._masks, self._deviations, self._directory = Masks(), Deviations(), Directory()
        self._due: int | None = None
        self._heard_at: int | None = None  # the last tick that had packets
        self._heard = self._minute_open = False
        self._fresh: list[Contact] = []
        self._held: list[Contact] = []
        self._held_totals: list[Contact] = []
        self._found: list[Finding] = []
        self._marks: set[str | int] | None = None
        self._now = self._clock_offset = 0
        self._rest: tuple[Any, ...] | None = None  # the packets, snapshots and events of this step not yet taken
        self.adopt(baseline, noticed or ChangeLog(baseline=baseline.id))

    def adopt(self, baseline: Baseline, noticed: ChangeLog) -> None:
        self.baseline = baseline
        self.reporter = ChangeReporter(noticed)
        self._directory.load(baseline, noticed.newcomers)
        self._learner, self._proposer = Learner(baseline, self._directory), Proposer(baseline)
        self._relearning = [device for device in baseline.devices if device.relearn_s]
        self._refocus()

    @property
    def learning(self) -> bool:
        return self.baseline.learning or bool(self._relearning)

    def summarise(self) -> Baseline:
        """The baseline, with the verdicts on what is being learned brought up to date."""
        for device in self.baseline.devices if self.baseline.learning else self._relearning:
            device.verdict = habits.verdict_on(device)
        self.baseline.routers = sorted(str(mac(router)) for router in self._directory.routers)
        return self.baseline

    def end_learning(self) -> None:
        self.summarise()
        self.baseline.learning = False
        self.baseline.proposals[:] = [proposal for proposal in self.baseline.proposals if proposal.recurs]

    def shed(self) -> dict[str, int]:
        return {"contacts": self._meter.shed}

    def follow(self, incident: Incident, findings: Sequence[Finding], opened: bool) -> None:
        if opened:
            self._masks.add(incident)
        if opened and self.learning:
            self._learner.forget(incident, {finding.dest_port for finding in findings})
        if opened and self.baseline.learning:
            self._proposer.opened(incident, findings)
        elif self.baseline.learning:
            self._proposer.continued(incident, findings[0])

    def review(self, step: Step, until: int) -> list[Finding]:
        packets, rows, events = self._rest or (step.packets, step.snapshots.rows, step.events)
        now = min(until, step.time)
        while self._due is None or now >= self._due:
            if self._due is not None:
                cuts = (
                    _before(packets, self._due),
                    _before(rows, self._due),
                    bisect_left(events, self._due, key=attrgetter("time")),
                )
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
        found, self._found = self._found, []
        return found

    def _take(self, packets: Rows, rows: Rows, events: list[Any]) -> None:
        if len(packets):
            self._heard = self._minute_open = True
            self._clock_offset = int(packets["stamp"][-1] - packets["time"][-1])
            self._meter.count(packets)
        for event in events:
            if isinstance(event, Resolved):
                _remember(self._hostnames, event.address, event.name)
            elif isinstance(event, HostName):
                _remember(self._names, event.mac, event.name)
            elif isinstance(event, Lease) or (isinstance(event, Claim) and event.kind in ORDINARY):
                self._directory.vouched[event.segment, address(0, 0xFFFF << 32 | event.address)] = event.mac
        if len(rows):
            self._minute_open = True
            self._meter.sift(rows, self._fresh)
        if self.baseline.learning and len(packets):
            for incident in self._masks.incidents():
                self._proposer.take_probes(incident, packets)

    def _tick(self, now: int, ends_minute: bool) -> None:
        self._now = now
        self._directory.tidy(now)
        self._directory.settled = not self.baseline.learning
        self._masks.settle(now - 2 * MINUTE)
        involved, learning = self._masks.involved, self.learning
        for contact in self._held:
            if not ((contact.src in involved or contact.dst in involved) and self._is_in_incident(contact)):
                self._consider(contact, learning)
        for total in self._held_totals:
            self._consider_minute(total)
        self._held, self._fresh, self._held_totals = self._fresh, [], []
        if ends_minute and self._minute_open:
            floors = (0, 0) if self.learning else (deviations.LEAST_BYTES, deviations.LEAST_PEERS)
            self._held_totals, self._minute_open = self._meter.close_minute(*floors), False
        if self._heard:
            lull = TICK if self._heard_at is None else now - self._heard_at
            self._count_time((lull if lull <= LONGEST_LULL else MINUTE) // SECOND)
            self._heard, self._heard_at = False, now
        self.on_tick(now)
        self._refocus()

    def _refocus(self) -> None:
        """Once learning is over only steady devices' totals matter, and others' contacts only if they may be new."""
        marks = None if self.learning else self._directory.steady_marks()
        if marks is not self._marks:
            self._marks = marks
            self._meter.focus(marks)
        self._meter.wants_strangers = not self.baseline.full and self.reporter.welcomes(self._now + self._clock_offset)

    def _count_time(self, seconds: int) -> None:
        if not self.learning:
            return
        self.baseline.observed_s += seconds
        self._directory.verdicts_changed()
        for device in self._relearning:
            device.relearn_s = max(device.relearn_s - seconds, 0)
            device.verdict = habits.verdict_on(device)
        self._relearning = [device for device in self._relearning if device.relearn_s]
        if self.baseline.learning and self.goal_s and self.baseline.observed_s >= self.goal_s:
            self.end_learning()

    def _is_in_incident(self, contact: Contact) -> bool:
        incident = self._masks.covering(contact.segment, contact.src, contact.dst, contact.time)
        # A sweep's first probes come before the model is sure of it, and its rule must cover them too.
        if incident and self.baseline.learning and contact.opened and not contact.talked and not contact.group:
            port = contact.dst_port if contact.proto in PORTED else 0
            self._proposer.cover(incident, contact.src, contact.dst, port)
        return incident is not None

    def _consider(self, contact: Contact, learning: bool) -> None:
        directory, segment, near = self._directory, contact.segment, contact.near
        client = directory.find(segment, contact.src, contact.src_mac, near)
        if client is None and contact.proven:
            client = self._meet(contact, contact.src, contact.src_mac, contact.src_private)
        if contact.group:
            return
        server = directory.find(segment, contact.dst, contact.dst_mac, near)
        if server is None and not (near or contact.dst_private or (segment, contact.dst) in directory.vouched):
            if contact.dst_mac not in directory.routers:
                directory.note_router(contact.dst_mac)
        elif server is None and contact.talked:
            server = self._meet(contact, contact.dst, contact.dst_mac, contact.dst_private)
        if learning and self._learn(contact, client, server):
            return
        if not contact.opened:
            return
        change = None
        if client and client.verdict == "steady":
            change = self._deviations.uses(
                client, contact, self._peer(contact, server, contact.dst, contact.dst_private)
            )
        if server and server.verdict == "steady" and contact.talked and not change:
            change = self._deviations.offers(
                server, contact, self._peer(contact, client, contact.src, contact.src_private)
            )
        if change:
            self._report(change, contact)

    def _learn(self, contact: Contact, client: Device | None, server: Device | None) -> bool:
        """Learn a contact if either end is being learned. Its other end then takes on the habit too."""
        if not (self.baseline.learning or (client and client.relearn_s) or (server and server.relearn_s)):
            return False
        if client:
            peer = self._peer(contact, server, contact.dst, contact.dst_private)
            self._learner.uses(client, contact, peer.name, peer.domain)
        if server and contact.talked:
            self._learner.offers(server, contact, self._peer(contact, client, contact.src, contact.src_private).name)
        if client and self.baseline.learning and not client.name:
            client.name = self._names.get(contact.src_mac, "") if client.mac else ""
        return True

    def _peer(self, contact: Contact, device: Device | None, address: str, private: bool) -> Peer:
        if device:
            return Peer(address, device.id, None, self._directory.former.get((contact.segment, address)))
        if private or contact.near or (contact.segment, address) in self._directory.vouched:
            return Peer(address, address)
        return Peer(address, habits.network_of(address), owner(self._hostnames.get(address, "")))

    def _meet(self, contact: Contact, address: str, sender: int, private: bool) -> Device | None:
        """Take note of a host that the baseline lacks, if it is one of the site's."""
        baseline, directory = self.baseline, self._directory
        if not (private or contact.near or (contact.segment, address) in directory.vouched):
            opens = contact.opened and address == contact.src
            return directory.adopt_ipv6(contact.segment, address, sender) if opens else None
        if not (self._learner.has_room() if baseline.learning else not baseline.full):
            return None
        if not baseline.learning and not self.reporter.welcomes(contact.stamp):
            return None
        device = directory.create(contact.segment, address, sender, contact.near, self._names.get(sender, ""))
        if baseline.learning:
            self._learner.admit(device, contact)
            return device
        if oldest := self.reporter.welcome(device, contact.stamp):
            directory.remove(oldest)
        hardware = f", with MAC {device.mac}," if device.mac else ""
        text = f"{device.label}{hardware} was not seen while the site was learned"
        self._report(Change(device=device.id, kind="new_device", text=text), contact)
        return device

    def _consider_minute(self, total: Contact) -> None:
        device = self._directory.at(total.segment, total.src)
        covering = self._masks.covering
        if not device or covering(total.segment, total.src, total.dst, total.time):
            return
        besieged = covering(total.segment, total.dst, total.src, total.time)  # its replies are not its habit
        if self.baseline.learning or device.relearn_s:
            self._learner.minute(device, None if besieged else total)
        elif device.verdict == "steady" and not besieged and (change := self._deviations.minute(device, total)):
            self._report(change, total)

    def _report(self, change: Change, contact: Contact) -> None:
        if finding := self.reporter.report(change, contact, self._now):
            self._found.append(finding)


def _remember(names: dict[Any, str], key: Any, name: str) -> None:
    names.pop(key, None)
    if len(names) >= MAX_NAMES:
        for old in list(names)[: MAX_NAMES // 4]:
            del names[old]
    names[key] = name


def _before(rows: Rows, time: int) -> int:
    return bisect_left(rows["time"], time)
