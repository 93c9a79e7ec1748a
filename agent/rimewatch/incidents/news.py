"""Decide when an open incident has something to tell that the operator has not heard."""

from collections.abc import Sequence

from rimewatch.incidents.finding import Finding
from rimewatch.meter.layout import SECOND
from rimewatch.recent import Recent

BURST, REFILL = 12, 30 * SECOND  # one incident may give this much news at once, and then one in this time
GATHER = 3 * SECOND  # a new target waits for others, so that a sweep is told as one
SLOWING = 4  # each time that new targets are told, the next must wait this many times as long
CROWD = 8  # once the operator knows of this many targets, one more is no news ...
LULL = 60 * SECOND  # ... unless the source had paused this long, and SLOWING times longer than ever before
REMEMBERED = 256  # acts, targets and successes of one incident

Act = tuple[int, int, str]


def _act(finding: Finding) -> Act:
    return finding.family.signature_id, 0 if finding.act else finding.proto, finding.act


class News:
    """What one incident has told, and the finding that waits to be told next.

    News that comes too fast is put off and merged, and never dropped.
    """

    def __init__(self, evidence: Sequence[Finding]) -> None:
        self.waiting: Finding | None = None
        self.due = 0  # when `waiting` is to be told
        self._known: Recent[object, None] = Recent(REMEMBERED)
        self._unproven: Recent[Act | None, int] = Recent(REMEMBERED)  # findings of each new act, or of new targets
        self._untold: set[str] = set()  # new targets that are not yet proven
        self._longest_pause = 0
        self._latest = evidence[0].time
        self._rested_at = 0  # when the whole of BURST is there again
        self._targets_wait, self._targets_due = GATHER, 0
        self._waits_for_targets = False
        for finding in evidence:
            self._ends_lull(finding.time)
            self._learn(_act(finding))
            self._learn(finding.dest_ip)
            self._learn_success(finding)
        self._told_targets = max(len({finding.dest_ip for finding in evidence}), evidence[-1].targets)

    def consider(self, finding: Finding, *, is_graver: bool) -> None:
        """Take a finding that has joined the incident."""
        if self._ends_lull(finding.time):
            self._told_targets = 0
        if self._learn(finding.dest_ip) and (self._told_targets < CROWD or finding.critical):
            self._untold.add(finding.dest_ip)
        certain = self._learn_success(finding) or finding.urgent or is_graver
        is_told = (act := _act(finding)) in self._known
        if is_told:
            self._learn(act)  # so that a crowd of targets does not push it out
        if certain or (not is_told and self._proves(act, finding)):
            self._learn(act)
            self._untold.discard(finding.dest_ip)
            affordable = self._rested_at - (BURST - 1) * REFILL
            self._put(finding, finding.time if is_graver else max(finding.time, affordable), for_targets=False)
        elif finding.dest_ip in self._untold and self._proves(None, finding):
            self._untold.clear()
            self._put(finding, max(finding.time + GATHER, self._targets_due), for_targets=True)

    def take(self, time: int, targets: int) -> Finding | None:
        """The finding to quote, if one waits. `targets` is the count that its alert will give."""
        finding, self.waiting = self.waiting, None
        if finding:
            self._rested_at = max(self._rested_at, time) + REFILL
            self._told_targets = targets
            if self._waits_for_targets:
                self._targets_wait *= SLOWING
                self._targets_due = time + self._targets_wait
        return finding

    def put_off(self, until: int) -> None:
        """Tell nothing before then, unless it is graver."""
        self.due, self._targets_due = until, max(self._targets_due, until)
        self._rested_at = max(self._rested_at, until + (BURST - 1) * REFILL)

    def _put(self, finding: Finding, due: int, *, for_targets: bool) -> None:
        """Of two that wait, quote an act before a target, then the graver, then the later."""
        if self.waiting is None:
            self.waiting, self.due, self._waits_for_targets = finding, due, for_targets
            return
        if (for_targets, finding.rank) <= (self._waits_for_targets, self.waiting.rank):
            self.waiting, self._waits_for_targets = finding, for_targets
        self.due = min(self.due, due)

    def _proves(self, what: Act | None, finding: Finding) -> bool:
        """News takes as many findings as an opening does, so that a model's stray verdict is none."""
        if self._unproven.put(what, self._unproven.get(what, 0) + 1) >= finding.family.evidence:
            del self._unproven[what]
            return True
        return False

    def _ends_lull(self, time: int) -> bool:
        pause, longest = time - self._latest, self._longest_pause
        self._latest, self._longest_pause = time, max(pause, longest)
        return pause >= max(LULL, SLOWING * longest)

    def _learn_success(self, finding: Finding) -> bool:
        return finding.succeeded is True and self._learn((_act(finding), finding.dest_ip))

    def _learn(self, what: object) -> bool:
        is_new = what not in self._known
        self._known.put(what, None)
        return is_new
