"""The part of a baseline that another detector owns."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import msgspec

from rimewatch.detect.baseline.baseline import Baseline, Profile
from rimewatch.detect.baseline.changes import Change
from rimewatch.detect.baseline.reporter import Reporter
from rimewatch.incidents.finding import Severity

MAX_KEYS = 8192


class Section:
    """Small JSON values, saved with the baseline.

    A key is words joined by spaces. Where a word is a device's id, the key follows that device when it is replaced,
    and goes when it is relearned. Room is shared out by the second word.
    """

    def __init__(self, name: str, baseline: Baseline, profiles: Mapping[str, Profile], reporter: Reporter) -> None:
        self.name, self.full = name, False
        self.values = baseline.sections.setdefault(name, {})
        self._baseline, self._profiles, self._reporter = baseline, profiles, reporter
        self._shares: Counter[str] = Counter()  # kept only once it is full

    def learns(self, *devices: str, ahead_s: float = 0) -> bool:
        """Whether what these devices do is learned, rather than judged, this far into the step that is under way."""
        if self._baseline.learning or self._baseline.top_up_s > ahead_s:
            return True
        return any(profile.relearn_s > ahead_s for id in devices if (profile := self._profiles.get(id)))

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    def put(self, key: str, value: Any) -> None:
        if key in self.values or len(self.values) < MAX_KEYS or self._make_room(_owner(key)):
            self.values[key] = value

    def offer(self, key: str, value: Any, *, device: str, text: str, severity: Severity, stamp: int) -> None:
        """List a change under `rimewatch accept`, which would put this value under this key."""
        value = msgspec.json.decode(msgspec.json.encode(value))  # as it will be read back
        fields: dict[str, Any] = {"value": value, "text": text, "severity": severity, "stamp": stamp}
        change = Change(device=device, kind="section", service=self.name, peer=key, **fields)
        change.critical = any(
            self._reporter.is_critical(each.segment, each.address) for each in self._named(key, device)
        )
        if not (same := self._reporter.logged(change.key)) or same.value != value:
            self._reporter.record(change)

    def _named(self, key: str, device: str) -> list[Profile]:
        return [self._profiles[word] for word in (device, *key.split()) if word in self._profiles]

    def _make_room(self, owner: str) -> bool:
        if not self.full:
            self.full, self._shares = True, Counter(map(_owner, self.values))
        ((greediest, most),) = self._shares.most_common(1)
        if self._shares[owner] + 1 >= most:
            return False
        self.values.pop(next((key for key in reversed(self.values) if _owner(key) == greediest), ""), None)
        self._shares.update({greediest: -1, owner: 1})
        return True


def _owner(key: str) -> str:
    return key.split(" ", 2)[:2][-1]
