"""Which traffic is inside an incident, silenced or not. A baseline neither learns nor judges that traffic."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from rimewatch.incidents.finding import Finding
from rimewatch.meter.layout import SECOND

MAX_EPISODES = 512  # open ones, and as many that still lack evidence
LEAD = 60 * SECOND  # an attack is under way a little before its first finding

Key = tuple[str, int, str, str]  # family, segment, source, destination; a side that is no part of the key is ""


@dataclass(slots=True)
class Episode:
    key: Key
    began: int
    until: int
    evidence: deque[Finding]
    open: bool = False


def key_of(finding: Finding) -> Key:
    side = finding.family.key
    source = "" if side == "destination" else finding.src_ip
    return finding.family.name, finding.segment, source, "" if side == "source" else finding.dest_ip


class Episodes:
    def __init__(self) -> None:
        self._waiting: dict[Key, Episode] = {}
        self._open: dict[Key, Episode] = {}
        self._by_ends: dict[tuple[int, str, str], Episode] = {}
        self.involved: set[str] = set()  # the addresses in those keys, for a quick first test

    def add(self, finding: Finding) -> tuple[Episode, bool]:
        """The finding's episode, and whether this finding opened it."""
        key, family, now = key_of(finding), finding.family, finding.time
        episode = self._open.get(key)
        if episode and now <= episode.until:
            episode.until = now + int(family.quiet_s * SECOND)
            return episode, False
        episode = self._waiting.pop(key, None) or Episode(key, now, now, deque(maxlen=family.evidence))
        episode.evidence.append(finding)
        episode.began, episode.until = episode.evidence[0].time, now + int(family.quiet_s * SECOND)
        episode.open = len(episode.evidence) == family.evidence and now - episode.began <= family.window_s * SECOND
        table = self._open if episode.open else self._waiting
        table.pop(key, None)
        if len(table) >= MAX_EPISODES:
            del table[next(iter(table))]
        table[key] = episode
        return episode, episode.open

    def open_ones(self) -> Iterable[Episode]:
        return self._open.values()

    def settle(self, oldest: int) -> None:
        """Index the episodes that can still cover traffic from `oldest` on."""
        if self._open:
            self._open = {key: episode for key, episode in self._open.items() if episode.until >= oldest}
            self._by_ends = {e.key[1:]: e for e in sorted(self._open.values(), key=lambda episode: episode.until)}
            self.involved = {address for key in self._open for address in key[2:]}

    def covering(self, segment: int, source: str, destination: str, time: int) -> Episode | None:
        for ends in ((segment, source, ""), (segment, "", destination), (segment, source, destination)):
            episode = self._by_ends.get(ends)
            if episode and episode.began - LEAD <= time <= episode.until:
                return episode
        return None
