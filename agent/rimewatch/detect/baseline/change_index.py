"""The changes in a log, by key, kind and device, and which of them gives way when the log is full."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rimewatch.detect.baseline.changes import MAX_CHANGES, Change

Key = tuple[str, str, str, str]


class ChangeIndex:
    def __init__(self, changes: Iterable[Change]) -> None:
        self.by_key: dict[Key, Change] = {}  # the latest last
        self.by_kind: defaultdict[str, dict[Key, Change]] = defaultdict(dict)
        self._by_device: dict[str, dict[int, dict[Key, int]]] = {}  # and by severity: the serial of each
        self._serials = itertools.count()
        self._claims: list[tuple[int, int, int, Key]] = []  # a heap, in which some are outdated
        for change in changes:
            self.add(change)

    def add(self, change: Change) -> None:
        self.remove(key := change.key)
        self.by_key[key] = self.by_kind[change.kind][key] = change
        self._by_device.setdefault(change.device, {}).setdefault(change.severity, {})[key] = next(self._serials)
        self._note(change.device)

    def remove(self, key: Key) -> bool:
        if (change := self.by_key.pop(key, None)) is None:
            return False
        del self.by_kind[change.kind][key]
        own = self._by_device[change.device]
        del own[change.severity][key]
        if not own[change.severity]:
            del own[change.severity]
        if own:
            self._note(change.device)
        else:
            del self._by_device[change.device]
        return True

    def of(self, device: str) -> Iterator[Change]:
        return (self.by_key[key] for keys in self._by_device.get(device, {}).values() for key in keys)

    def expendable(self) -> Key:
        """Of the devices that have most, the mildest change, and of those the oldest."""
        while (key := self._claims[0][-1]) not in self.by_key or self._claim(key[0]) != self._claims[0]:
            heapq.heappop(self._claims)
        return key

    def _claim(self, device: str) -> tuple[int, int, int, Key]:
        own = self._by_device[device]
        mildest = max(own)
        key, serial = next(iter(own[mildest].items()))
        return -sum(map(len, own.values())), -mildest, serial, key

    def _note(self, device: str) -> None:
        heapq.heappush(self._claims, self._claim(device))
        if len(self._claims) > 4 * MAX_CHANGES:
            self._claims = sorted(map(self._claim, self._by_device))
