"""What surrounds the reading of captures: a progress line, pacing in real time, and why nothing came out."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from rimewatch.capture.batch import Batch
from rimewatch.errors import InputError
from rimewatch.meter.layout import SECOND, Frames

REDRAW_S = 0.5
TICK_S = 0.1  # how often a paced silence moves the clock
LONGEST_SILENCE = 600 * SECOND  # a longer one is a clock step or a gap between files, and is not waited for

_SKIPS = {
    "not_ip": "not IP or ARP",
    "truncated": "cut off before the end of their headers (capture with a longer snap length, as with tcpdump -s 0)",
    "malformed": "malformed",
    "unknown_link": "of a link type that Rimewatch does not read (capture on an Ethernet, Wi-Fi or IP interface)",
    "encrypted": "encrypted Wi-Fi (capture on the access point or on its wired side)",
    "tunnel_overhead": "later fragments of a tunnel, or refusals of it",
    "too_deep": "nested past the limit on headers",
}


@contextmanager
def progress() -> Iterator[Callable[[int, int], None] | None]:
    """An `on_read` for `read_frames` that keeps one line up to date on a terminal. Short runs show nothing."""
    if not sys.stderr.isatty():
        yield None
        return
    started = drawn = time.monotonic()

    def draw(done: int, total: int) -> None:
        nonlocal drawn
        if total and time.monotonic() - drawn >= REDRAW_S:  # a pipe has no end to show progress towards
            drawn = time.monotonic()
            left = (drawn - started) * max(total - done, 0) / done
            # The cursor goes back to the margin, so that an alert or a warning overwrites the line.
            sys.stderr.write(f"\x1b[K{min(done / total, 1):.0%} of {total / 1e6:,.0f} MB, {left:.0f} s left\r")
            sys.stderr.flush()

    try:
        yield draw
    finally:
        if drawn != started:
            sys.stderr.write("\x1b[K")
            sys.stderr.flush()


def paced(batches: Iterable[Batch], speed: float, clock: Any = time) -> Iterator[Batch]:
    """Deliver frames `speed` times as fast as they were captured.

    The clock moves on during silences, so that timeouts fire when they would have live.
    """
    if not 0 < speed < math.inf:
        raise InputError(f"--speed {speed}: must be a number above 0")
    return _pace(batches, speed, clock)


def _pace(batches: Iterable[Batch], speed: float, clock: Any) -> Iterator[Batch]:
    started, previous = None, 0
    reached = 0  # microseconds of the capture's time, less its steps
    for (data, index), _ in batches:
        stamps = index["stamp"]
        if started is None:
            started, previous = clock.monotonic(), stamps[0]
        gaps = np.diff(stamps, prepend=previous)
        gaps[(gaps < -SECOND) | (gaps > LONGEST_SILENCE)] = 0
        times = reached + np.cumsum(gaps)
        due = np.maximum.accumulate(times)
        previous, reached = stamps[-1], times[-1]
        sent = 0
        while sent < len(index):
            now = (clock.monotonic() - started) * speed * SECOND
            ready = int(np.searchsorted(due, now, "right"))
            if ready > sent:
                yield Batch(Frames(data, index[sent:ready]))
                sent = ready
                continue
            wait = int(due[sent] - now) + 1
            if wait > TICK_S * speed * SECOND:
                yield Batch(quiet_until=int(stamps[sent]) - wait)
            clock.sleep(min(max(wait / speed / SECOND, 0.001), TICK_S))


def why_nothing(counters: Mapping[str, Any]) -> str | None:
    """Why a capture gave no flow, or why most of it went unread. None if it was read as usual.

    `counters` are the decoder's, with the meter's `flows` where that is known.
    """
    packets = counters["packets"]
    if not packets:
        return "the capture holds no packets"
    skipped = {reason: count for reason, count in counters["skipped"].items() if reason != "duplicate"}
    unread = sum(skipped.values())
    causes = "; ".join(
        f"{count:,} {_SKIPS.get(reason, reason)}" for reason, count in sorted(skipped.items(), key=lambda s: -s[1])
    )
    if unread == packets:
        return f"none of the {packets:,} packets could be metered: {causes}"
    if counters.get("flows") == 0:
        return f"no flows: the {packets:,} packets are ARP" + (f" or were skipped: {causes}" if causes else "")
    if unread - skipped.get("not_ip", 0) - skipped.get("tunnel_overhead", 0) > packets / 2:
        return f"{unread:,} of the {packets:,} packets could not be metered: {causes}"
    return None
