"""A client that tries one function, unit, address or output after another.

A poller whose devices are gone looks the same for one round. It then starts again, and a tool that maps does not.
"""

from typing import NamedTuple

from rimewatch.detect.plant.wording import finding, parties
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.app.ics.requests import Probing
from rimewatch.meter.layout import SECOND, AppEvent
from rimewatch.recent import Recent
from rimewatch.site.directory import Directory

IN_FLIGHT = 2 * SECOND  # the answers to the latest requests may yet come
MAX_RUNS = 1024
SUSPECT_FOR = 600 * SECOND


class Walk(NamedTuple):
    things: str
    many: int  # failures that are a walk unless the client comes back to them
    beyond_doubt: int  # and those that no poller reaches in its first round
    round_s: int  # a poller has come back by then


WALKS = (
    Walk("function codes", 10, 10, 0),
    Walk("unit addresses", 20, 64, 960),  # a serial line carries up to 32, and meters are read every quarter of an hour
    Walk("addresses", 32, 1000, 330),
    Walk("outputs", 32, 500, 60),
)
FUNCTIONS, ADDRESSES, OUTPUTS = 0, 2, 3
BLIND_FUNCTIONS = 32  # where no answer is seen, an engineering tool's many functions all seem to fail


def _pair(event: AppEvent) -> tuple[int, ...]:
    return event.src_hi, event.src_lo, event.dst_hi, event.dst_lo


def _walked(run: Probing) -> list[int]:
    """The places in WALKS of what it has walked through."""
    places = []
    for place, (walk, failed, found) in enumerate(zip(WALKS, run.failed, run.found, strict=True)):
        least = walk.many if run.answers else BLIND_FUNCTIONS if place == FUNCTIONS else walk.beyond_doubt
        if place == OUTPUTS and run.polls:  # to an HMI a coil may as well be a lamp or a flag
            least = walk.beyond_doubt
        polls = failed < walk.beyond_doubt and 4 * run.revisited >= failed
        if failed >= max(least, 2 * found) and not polls:
            places.append(place)
    return places


def _only_stale_blocks(run: Probing) -> bool:
    return _walked(run) == [ADDRESSES] and run.failed[ADDRESSES] < WALKS[ADDRESSES].beyond_doubt


class Walks:
    def __init__(self, devices: Directory) -> None:
        self._devices = devices
        self._runs: Recent[tuple[int, ...], Probing] = Recent(
            MAX_RUNS
        )  # the latest news of each that looks like a walk
        self._urgent: set[tuple[int, ...]] = set()

    def take(self, run: Probing) -> int | None:
        """Returns when to `judge` it."""
        pair, places = _pair(run), _walked(run)
        before = self._runs.pop(pair, None)
        # A driver that starts tries each block in its list, drops the stale ones, and then begins to poll the rest.
        if not places or (before and run.polls and not before.polls and _only_stale_blocks(run)):
            return None
        self._runs.put(pair, run)
        if pair in self._urgent:
            return None
        if any(run.failed[place] >= WALKS[place].beyond_doubt for place in places):
            self._urgent.add(pair)
            return run.time + IN_FLIGHT
        return run.time + min(WALKS[place].round_s for place in places) * SECOND

    def suspects(self, event: AppEvent) -> bool:
        run = self._runs.get(_pair(event))
        return run is not None and event.time - run.time < SUSPECT_FOR

    def judge(self, then: Probing, time: int) -> Finding | None:
        pair = _pair(then)
        run = self._runs.get(pair)
        if time - then.time == IN_FLIGHT:
            self._urgent.discard(pair)
        elif run is not then:  # it has gone on, and a later call decides
            return None
        if run is None:
            return None
        place = max(_walked(run), key=run.failed.__getitem__)
        client, controller = parties(self._devices, run)
        failed, things = run.failed[place], WALKS[place].things
        if place == OUTPUTS:
            kind, text = "operate", f"{client} told {controller} to switch {failed:,} different outputs, one by one"
        else:
            tried = f"{client} tried {failed + run.found[place]:,} different {things} on {controller}"
            kind, text = "walk", f"{tried}, and {failed:,} were refused or went unanswered"
        found = finding(kind, run, time, [Reason(kind, things, f"{text} [{run.protocol}]")])
        found.act = things
        if run.polls and _only_stale_blocks(run):  # as the same driver does when it restarts
            found.severity = 3
        return found
