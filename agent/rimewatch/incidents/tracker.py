"""Add findings up to incidents, which open, update and close."""

import heapq
import itertools
import os
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter

from rimewatch.eve import Event, timestamp
from rimewatch.incidents.alert import Summary, alert
from rimewatch.incidents.commands import CommandLog
from rimewatch.incidents.crowds import Admission, Crowd, Likeness, likeness_of, size_class
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.incidents.headline import worded
from rimewatch.incidents.news import News
from rimewatch.incidents.parties import names
from rimewatch.meter.layout import NEVER, SECOND
from rimewatch.recent import Recent
from rimewatch.site.directory import Directory

FIRST_UPDATE = 60 * SECOND  # the wait doubles with each update ...
LONGEST_WAIT = 3600 * SECOND  # ... up to this
LATEST = 121 * SECOND  # from a flow's last packet to its finding
ADDRESSES = 32  # remembered on each side of an incident
CROWD = 8  # from this many addresses on, samples are thinned and the context's count is the better one
SHARED_FROM = 16  # in a smaller table, severity alone decides what stays
LASTING = 24  # reasons that one incident keeps

Key = tuple[str, int, str]


def key_of(finding: Finding) -> Key:
    kind = finding.family.key
    pair = f"{finding.src_ip} {finding.dest_ip}"
    if finding.dest_mac and "0.0.0.0" in (finding.src_ip, finding.dest_ip):
        pair = f"{finding.src_mac} {finding.dest_mac}"
    subject = finding.key or (
        finding.src_ip if kind == "source" else finding.dest_ip if kind == "destination" else pair
    )
    return finding.family.name, finding.segment, subject


class Side:
    """The addresses on one side of an incident."""

    def __init__(self) -> None:
        self.weights: dict[str, int] = {}
        self.reported = 0

    def add(self, address: str, weight: int, reported: int) -> None:
        if address in self.weights or len(self.weights) < ADDRESSES:
            self.weights[address] = self.weights.get(address, 0) + (weight or 1)
        if reported > self.reported:
            self.reported = reported

    def count(self) -> int:
        return max(len(self.weights), self.reported if len(self.weights) >= CROWD or self.is_spread() else 0)

    def is_spread(self) -> bool:
        return len(self.weights) > 2 and max(self.weights.values()) <= 2


class Incident:
    news: News  # only once it is told singly

    def __init__(self, evidence: Sequence[Finding], crowd: Crowd | None = None) -> None:
        self.id = ""  # until it is opened, or folded
        self.first = self.latest = self.typical = evidence[0]
        self.start = self.end = self.first.stamp
        self.flows = self.weight = 0  # the weight also counts findings that stand for no flow
        self.crowd = crowd  # if others are folded into it
        self.is_folded = False
        self._counted: dict[int, int] = {}  # flows, by who counted them
        self.reported: Event = {}  # its latest alert
        self.sources, self.targets = Side(), Side()
        self._lasting: dict[tuple[str, float | str], tuple[int, Reason]] = {}  # each with its severity
        self.commands = CommandLog()
        for finding in evidence:
            self.add(finding)
        self.opened_at = self.reported_at = self.latest.time
        self.wait = FIRST_UPDATE

    def add(self, finding: Finding) -> None:
        # Records come when they settle, which is not quite the order of their packets. A clock may also step back.
        late = 0 < self.end - finding.stamp <= LATEST
        self.start = min(self.start, finding.stamp) if late else self.start
        self.latest, self.end = finding, self.end if late else finding.stamp
        self.ends: int = finding.time + round(finding.family.quiet_s * SECOND)
        flows, rank = finding.flows, finding.rank
        counted = self._counted[finding.counted_by] = self._counted.get(finding.counted_by, 0) + flows
        self.flows = max(self.flows, counted)
        self.weight += flows or 1
        sources, targets = finding.sources, finding.targets
        if self.crowd:
            self.crowd.add(finding)
            sources, targets = max(sources, len(self.crowd.sources)), max(targets, len(self.crowd.targets))
        self.sources.add(finding.src_ip, flows, sources)
        self.targets.add(finding.dest_ip, flows, targets)
        # Quote the gravest finding. Among equals quote the busiest source, so that a bystander who is caught up in a
        # flood is not the one named.
        if (typical := self.typical) is not finding:
            weights = self.sources.weights
            ours = -rank, weights.get(finding.src_ip, 0), finding.score + 0.01
            if ours >= (-typical.rank, weights.get(typical.src_ip, 0), typical.score):
                self.typical = finding
        if self.crowd:  # commands to many controllers make no one story
            return
        if finding.command:
            self.commands.add(finding, finding.command)
        for reason in finding.lasting:
            self._lasting[reason.feature, reason.value] = rank, reason
            if len(self._lasting) > LASTING:
                del self._lasting[max(self._lasting, key=lambda key: self._lasting[key][0])]

    def reasons(self, finding: Finding) -> list[Reason]:
        """Those of the finding quoted, and then the lasting ones, the earliest first."""
        quoted = finding.reasons()
        if self.crowd:
            return [*quoted, self.crowd.reason()]
        return quoted + [reason for _, reason in self._lasting.values() if reason not in quoted]

    @property
    def severity(self) -> int:
        return self.typical.rank

    def event(self, quoted: Finding, state: str, time: int) -> Event:
        counts = max(self.flows, 1), self.sources.count(), self.targets.count()
        summary = Summary(self.id, self.start, self.end, *counts, self.reasons(quoted), self.severity)
        event = alert(quoted, summary, state, self.end + time - self.latest.time)
        event["rimewatch"] |= self._fields()
        return event

    def _fields(self) -> Event:
        return {"folded": self.crowd.incidents} if self.crowd else self.commands.fields()

    def so_far(self) -> Event:
        """The latest alert with the present counts. Unlike `event`, it does not run the model for reasons."""
        end = timestamp(self.end)
        counts = {"flows": max(self.flows, 1), "sources": self.sources.count(), "targets": self.targets.count()}
        ours = self.reported["rimewatch"] | counts | self._fields() | {"state": "update", "end": end}
        ours = {key: value for key, value in ours.items() if key not in ("news", "previous_severity")}
        return self.reported | {"timestamp": max(end, self.reported["timestamp"]), "rimewatch": ours}


Listener = Callable[[Incident, Sequence[Finding], bool], None]  # the findings that joined it, and if they opened it


class Incidents:
    """Takes findings in order of time. At most `capacity` incidents are open, and four times as many suspected.

    With no `emit`, incidents are tracked in silence. One that is folded into a crowd's is too, under the crowd's id:
    listeners hear of it as of any other, and it is told after all if it comes to stand out.
    """

    def __init__(self, emit: Callable[[Event], None] | None, capacity: int, devices: Directory | None = None) -> None:
        self.listeners: list[Listener] = []
        self.opened = self.closed_early = self.folded = self.news_put_off = 0
        self.capacity = capacity
        self.open: OrderedDict[Key, Incident] = OrderedDict()  # the longest quiet comes first
        self.telling: Incident | None = None  # the one whose alert `emit` has just been given
        self._emit, self._devices = emit, devices
        # By model too: each has its own measure of evidence, and one's window must not cut another's short.
        self._suspects: Recent[tuple[Key, str], deque[Finding]] = Recent(4 * capacity)
        self._admission = Admission()
        self._members: Recent[Key, tuple[Incident, Likeness]] = Recent(capacity)  # of crowds
        self._endings: list[tuple[int, int, Key]] = []
        self._order = itertools.count()
        self._contacts: Recent[tuple[int, str, str], Key] = Recent(4 * capacity)
        self._with_news: dict[Key, Incident] = {}  # those whose news is put off
        self._next_news = NEVER  # none of it is due before this

    def add(self, finding: Finding) -> None:
        self.advance(finding.time)
        key = key_of(finding)
        if finding.is_contact or finding.family.name == "c2":  # one beacon is one incident, whoever tells of it first
            first = self._contacts.get(pair := (finding.segment, finding.src_ip, finding.dest_ip), key)
            key = self._contacts.put(pair, first if first in self.open or first in self._members else key)
        if key in self.open:
            self._join(key, incident := self.open[key], finding)
        elif (member := self._members.pop(key, None)) and finding.time < member[0].ends:
            incident, likeness = member
            self._join_member(key, incident, likeness, finding)
        else:
            self._suspect(key, finding)
            return
        for listener in self.listeners:
            listener(incident, (finding,), False)

    def advance(self, time: int) -> None:
        """Tell the news that was put off until then, and close what has gone quiet."""
        while self._next_news <= time:
            due, key = min(((each.news.due, key) for key, each in self._with_news.items()), default=(NEVER, None))
            self._next_news = due
            if key and due <= time:
                self._close_quiet(due)
                if key in self._with_news:
                    self._offer_news(key, due)
        self._close_quiet(time)

    def finish(self) -> None:
        """Close what is still open, as of its latest evidence."""
        self._endings.clear()
        for key in list(self.open):
            self._close(key, self.open[key].latest.time)

    def close_now(self, key: Key, time: int) -> None:
        self._endings = [ending for ending in self._endings if ending[2] != key]
        heapq.heapify(self._endings)
        self._close(key, time)

    def shift(self, step: int, time: int) -> None:
        """The wall clock has been set, by so many microseconds. Date what is open by the new clock, and say so."""
        for finding in {id(each): each for each in self._findings()}.values():
            finding.stamp += step
        for incident in self.open.values():
            incident.start, incident.end = incident.start + step, incident.end + step
            incident.commands.shift(step)
            self._report(incident, "update", time)
        for member, _ in self._members.values():
            member.start, member.end = member.start + step, member.end + step
            member.commands.shift(step)

    def release_model(self) -> None:
        """Work out the reasons of every finding that may yet be quoted, so that none keeps its model in memory."""
        for finding in self._findings():
            finding.reasons = finding.reasons().copy

    def _findings(self) -> Iterator[Finding]:
        incidents = *self.open.values(), *(member for member, _ in self._members.values())
        kept = ((each.first, each.typical, each.latest) for each in incidents)
        waiting = (each.news.waiting for each in self.open.values())
        return filter(None, itertools.chain(*kept, waiting, *self._suspects.values()))

    def _suspect(self, key: Key, finding: Finding) -> None:
        evidence = self._suspects.pop((key, finding.model), deque())
        evidence.append(finding)
        while finding.time - evidence[0].time > finding.family.window_s * SECOND:
            evidence.popleft()
        if len(evidence) < finding.family.evidence:
            self._suspects.put((key, finding.model), evidence)
            return
        incident = Incident(evidence)
        if self._admission.admits(likeness := self._likeness(incident.typical), finding.time):
            self._open(key, incident, evidence)
        else:
            self._fold(key, incident, likeness, evidence, is_new=True)
        for listener in self.listeners:
            listener(incident, evidence, True)

    def _join(self, key: Key, incident: Incident, finding: Finding) -> None:
        self.open.move_to_end(key)
        is_graver = finding.rank < incident.severity
        incident.add(finding)
        if not incident.crowd:  # all its findings are alike
            incident.news.consider(finding, is_graver=is_graver)
        reminds = (finding.reminds or incident.crowd) and finding.time - incident.reported_at >= incident.wait
        if reminds:
            incident.reported_at, incident.wait = finding.time, min(2 * incident.wait, LONGEST_WAIT)
        has_told = incident.news.waiting and incident.news.due <= finding.time and self._offer_news(key, finding.time)
        if reminds and not has_told:
            self._report(incident, "update", finding.time)
        if incident.news.waiting:
            self._with_news[key] = incident
            self._next_news = min(self._next_news, incident.news.due)

    def _join_member(self, key: Key, member: Incident, before: Likeness, finding: Finding) -> None:
        """A folded incident asks again to be told singly when it does something else, or has grown much larger."""
        size = size_class(member.weight)
        member.add(finding)
        likeness, grown = self._likeness(finding), size_class(member.weight)
        if (likeness != before and self._admission.admits(likeness, finding.time)) or (
            grown > size and self._admission.admits(likeness, finding.time, grown)
        ):
            member.is_folded, member.reported_at = False, finding.time
            if finding.rank == member.severity:
                member.typical = finding
            self._open(key, member, [finding])
        else:
            self._fold(key, member, likeness, [finding], is_new=False)

    def _fold(self, key: Key, member: Incident, like: Likeness, findings: Sequence[Finding], *, is_new: bool) -> None:
        self.folded += is_new
        crowd_key = findings[0].family.name, 0, f"crowd {like}"
        if (whole := self.open.get(crowd_key)) and whole.crowd:
            whole.crowd.incidents += member.id != whole.id
            for finding in findings:
                self._join(crowd_key, whole, finding)
        else:
            self._open(crowd_key, whole := Incident(findings, Crowd()), findings)
        member.id, member.is_folded = whole.id, True
        self._members.put(key, (member, like))

    def _likeness(self, finding: Finding) -> Likeness:
        return likeness_of(finding, is_outside=self._devices is not None and self._devices.is_outside(finding.src_ip))

    def _open(self, key: Key, incident: Incident, evidence: Sequence[Finding]) -> None:
        incident.id, incident.news = os.urandom(12).hex(), News(evidence)
        if len(self.open) >= self.capacity:
            self.close_now(self._expendable(), incident.latest.time)
            self.closed_early += 1
        self.open[key] = incident
        self.opened += 1
        heapq.heappush(self._endings, (incident.ends, next(self._order), key))
        self._report(incident, "open", incident.latest.time)

    def _expendable(self) -> Key:
        """The least severe, and of a family that holds most of the room if one does: it must not push out the rest.

        A crowd's goes last, since its next finding would open it again, and push out another.
        """
        ((family, held),) = Counter(map(itemgetter(0), self.open)).most_common(1)
        is_greedy = 2 * held > max(self.capacity, SHARED_FROM)
        among = [(key, each) for key, each in self.open.items() if not is_greedy or key[0] == family]
        return max(among, key=lambda pair: (not pair[1].crowd, pair[1].typical.rank))[0]

    def _close_quiet(self, time: int) -> None:
        while self._endings and self._endings[0][0] <= time:
            due, order, key = heapq.heappop(self._endings)
            if self.open[key].ends > due:
                heapq.heappush(self._endings, (self.open[key].ends, order, key))
            else:
                self._close(key, due)

    def _close(self, key: Key, time: int) -> None:
        if key in self._with_news:
            self._tell_news(key, time)
        self._report(self.open.pop(key), "close", time)

    def _offer_news(self, key: Key, time: int) -> bool:
        """Tell it, unless too many like incidents have news. Then it waits, and is merged with the next."""
        incident = self.open[key]
        is_graver = incident.reported and incident.severity < incident.reported["alert"]["severity"]
        if is_graver or not self._emit or self._admission.admits_news(incident.first.family.signature_id, key, time):
            self._tell_news(key, time)
            return True
        incident.news.put_off(time + FIRST_UPDATE)
        self.news_put_off += 1
        return False

    def _tell_news(self, key: Key, time: int) -> None:
        incident = self.open[key]
        self._with_news.pop(key, None)
        self._report(incident, "update", time, incident.news.take(time, incident.targets.count()))

    def _report(self, incident: Incident, state: str, time: int, news: Finding | None = None) -> None:
        """An update with news quotes that finding. Other alerts quote the typical one."""
        if not self._emit:
            return
        quoted, before = news or incident.typical, incident.reported
        incident.reported = incident.event(quoted, state, time)
        ours = incident.reported["rimewatch"]
        if self._devices:
            ours |= names(quoted, self._devices, time)
        if quoted.headline:
            ours["headline"] = worded(quoted.headline, incident.reported)
        if news:
            ours["news"] = True
        if before and incident.severity < before["alert"]["severity"]:
            ours["previous_severity"] = before["alert"]["severity"]
        self.telling = incident
        self._emit(incident.reported)
        self.telling = None
