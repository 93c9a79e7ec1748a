"""The part of a baseline that another detector owns."""

from collections import Counter
from typing import Any

import msgspec

from rimewatch.detect.baseline.baseline import Baseline
from rimewatch.detect.baseline.changes import Change
from rimewatch.detect.baseline.peers import Peers
from rimewatch.detect.baseline.reporter import Reporter
from rimewatch.incidents.finding import Severity

MAX_BYTES = 1 << 20  # of one section's JSON, so that whatever is learned can be loaded again


class Section:
    """Small JSON values, saved with the baseline.

    A key is words joined by spaces. Where a word is a device's id, the key goes when that device is relearned.
    Room is shared out by the second word.
    """

    def __init__(self, name: str, baseline: Baseline, peers: Peers, reporter: Reporter) -> None:
        self.name, self.full = name, False
        self.values = baseline.sections.setdefault(name, {})
        self._baseline, self._peers, self._reporter = baseline, peers, reporter
        self._shares: Counter[str] = Counter()  # in bytes
        for key, value in self.values.items():
            self._shares[_owner(key)] += _size(key, value)
        self._bytes = self._shares.total()
        self._greediest: str | None = None

    def learns(self, actor: str, *others: str, ahead_s: float = 0) -> bool:
        """Whether what one device does to others is learned, and not judged, this far into the present step."""
        if self._baseline.learning:
            return True
        profiles = self._peers.profiles
        if actor not in profiles or profiles[actor].newcomer:
            return False
        return any(profiles[id].relearn_s > ahead_s for id in (actor, *others) if id in profiles)

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    def put(self, key: str, value: Any) -> None:
        owner, growth = _owner(key), _size(key, value) - (_size(key, self.values[key]) if key in self.values else 0)
        while self._bytes + growth > MAX_BYTES:
            greediest = self._greediest = self._greediest or max(
                self._shares, key=self._shares.__getitem__, default=owner
            )
            self.full = True
            if self._shares[owner] + growth >= self._shares[greediest] // 2:
                return
            self._greediest = None
            latest = next((each for each in reversed(self.values) if _owner(each) == greediest), None)
            self._count(greediest, -_size(latest, self.values.pop(latest)) if latest else -self._shares[greediest])
        self.values[key] = value
        self._count(owner, growth)

    def offer(self, key: str, value: Any, *, device: str, text: str, severity: Severity, stamp: int) -> None:
        """List a change under `rimewatch accept`, which would put this value under this key."""
        value = msgspec.json.decode(msgspec.json.encode(value))  # as it will be read back
        fields: dict[str, Any] = {"value": value, "text": text, "severity": severity, "stamp": stamp}
        change = Change(device=device, kind="section", service=self.name, peer=key, **fields)
        named = map(self._peers.directory.by_id, (device, *key.split()))
        change.critical = any(each.critical for each in named if each)
        if not (same := self._reporter.logged(change.key)) or same.value != value:
            self._reporter.record(change)

    def _count(self, owner: str, growth: int) -> None:
        self._shares[owner] += growth
        self._bytes += growth


def _size(key: str, value: Any) -> int:
    return len(key) + len(msgspec.json.encode(value))


def _owner(key: str) -> str:
    return key.split(" ", 2)[:2][-1]
