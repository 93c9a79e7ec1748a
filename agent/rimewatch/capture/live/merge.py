"""Puts the frames of several interfaces into one order of time."""

import numpy as np

from rimewatch.capture.batch import NO_FRAMES
from rimewatch.meter.layout import Frames

MAX_HELD_BYTES = 8 << 20


class Merger:
    """Holds frames back until every interface has been heard up to their time.

    The two halves of a tapped link arrive on two interfaces, and an answer metered before its question would turn
    the flow round.
    """

    def __init__(self) -> None:
        self._held: list[Frames] = []

    def __bool__(self) -> bool:
        return bool(self._held)

    def add(self, frames: Frames) -> None:
        if len(frames.index):
            self._held.append(Frames(bytes(frames.data), frames.index.copy()))

    def release(self, horizon: int, now: int) -> Frames:
        """Give up the frames stamped up to `horizon`, and first those from before the clock was set back."""
        if sum(len(frames.data) for frames in self._held) > MAX_HELD_BYTES:
            horizon = now
        due, waiting = [], []
        for frames in self._held:
            stamps = frames.index["stamp"]
            early = (stamps > horizon) & (stamps <= now)
            if early.any():
                waiting.append(Frames(frames.data, frames.index[early]))
            if not early.all():
                due.append(Frames(frames.data, frames.index[~early]))
        self._held = waiting
        return _join(due, now) if due else NO_FRAMES


def _join(parts: list[Frames], now: int) -> Frames:
    start = 0
    for part in parts:
        part.index["offset"] += start
        start += len(part.data)
    index = np.concatenate([part.index for part in parts], dtype=parts[0].index.dtype)
    order = np.lexsort((index["stamp"], index["stamp"] <= now))
    return Frames(b"".join(part.data for part in parts), index[order])
