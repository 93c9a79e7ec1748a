"""The commands that a controller was given during one incident, in order."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from rimewatch.eve import timestamp
from rimewatch.incidents.finding import Command, Finding

MOST = 32
OUTCOMES = {True: "accepted", False: "refused", None: "unanswered"}


_stamp, _mildness = attrgetter("stamp"), attrgetter("mildness")


@dataclass(slots=True, eq=False)
class Entry:
    stamp: int
    kind: str
    command: Command
    succeeded: bool | None
    mildness: int
    times: int = 1


class CommandLog:
    """Repeats in a row share an entry. When it is full, the oldest of the mildest makes room."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._omitted = 0

    def add(self, finding: Finding, command: Command) -> None:
        mildness = 2 * finding.family.severity + (not command.mode)
        new = Entry(finding.stamp - command.waited, finding.kind, command, finding.succeeded, mildness)
        place = bisect_right(self._entries, new.stamp, key=_stamp)  # an unanswered one is heard of late
        for entry in self._entries[bisect_left(self._entries, new.stamp, key=_stamp) : place]:
            if entry.command.action == command.action and entry.succeeded is None:
                entry.succeeded = new.succeeded  # its answer came late
                return
        before = self._entries[place - 1] if place else None
        if before and (before.command.action, before.succeeded) == (command.action, new.succeeded):
            before.times += 1
            return
        self._entries.insert(place, new)
        if len(self._entries) > MOST:
            mildest = max(self._entries[:-1], key=_mildness)
            self._entries.remove(mildest)
            self._omitted += mildest.times

    def shift(self, step: int) -> None:
        for entry in self._entries:
            entry.stamp += step

    def fields(self) -> dict[str, Any]:
        """Its part of an alert."""
        if not self._entries:
            return {}
        commands = [
            {
                "at": timestamp(entry.stamp),
                "class": entry.kind,
                "action": entry.command.action,
                "outcome": OUTCOMES[entry.succeeded],
                "times": entry.times,
            }
            for entry in self._entries
        ]
        modes = [entry.command.mode for entry in self._entries if entry.command.mode and entry.succeeded is not False]
        optional = {"commands_omitted": self._omitted, "last_told": modes and modes[-1]}
        return {"commands": commands} | {key: value for key, value in optional.items() if value}
