"""The bounded table in which each part of the watch remembers things."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import TypeVar

T = TypeVar("T")


class Recent(OrderedDict[Hashable, T]):
    """Forgets what was used longest ago."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity

    def fetch(self, key: Hashable, new: Callable[[], T]) -> T:
        return self.put(key, self[key] if key in self else new())

    def put(self, key: Hashable, value: T) -> T:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self.capacity:
            self.popitem(last=False)
        return value


def keep_since(times: dict[T, int], since: int, most: int) -> None:
    """Drop the entries before `since`, and the earliest beyond `most`. They must be in order of time."""
    while times and (len(times) > most or next(iter(times.values())) < since):
        del times[next(iter(times))]


def note(times: dict[T, int], key: T, time: int, window: int, most: int = 64) -> int:
    """Add a key, and count the different ones within `window`."""
    times.pop(key, None)
    times[key] = time
    keep_since(times, time - window, most)
    return len(times)
