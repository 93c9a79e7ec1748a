"""The bounded table for whatever Python remembers about traffic."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import ClassVar, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Recent(OrderedDict[K, V]):
    """Forgets what was put or fetched longest ago, and counts that in `evicted`."""

    all_evicted: ClassVar[int] = 0  # from all tables of the process

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity, self.evicted = capacity, 0

    def fetch(self, key: K, new: Callable[[], V]) -> V:
        if key not in self:
            return self.put(key, new())
        self.move_to_end(key)
        return self[key]

    def put(self, key: K, value: V) -> V:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self.capacity:
            self.popitem(last=False)
            self.evicted += 1
            Recent.all_evicted += 1
        return value


def trim(table: dict[K, V], capacity: int) -> None:
    """Bound a table that has to be a plain dict, as what is saved does. The earliest entries go, and are counted."""
    while len(table) > capacity:
        del table[next(iter(table))]
        Recent.all_evicted += 1


def note(times: dict[K, int], key: K, time: int, window: int, most: int = 64) -> int:
    """Add a key with its time, and count the different ones within `window`, of which `most` are kept."""
    times.pop(key, None)
    times[key] = time
    while len(times) > most or next(iter(times.values())) < time - window:
        del times[next(iter(times))]
    return len(times)
