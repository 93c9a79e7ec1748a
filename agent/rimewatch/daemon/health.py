"""Notices when the sensor is blind or half blind, so that it does not look healthy."""

from collections import deque
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from rimewatch.config import TelemetrySettings

DROP_SHARE = 0.001  # of the packets in a window
DROP_SECONDS = 3  # with drops, in a window; a single burst is not "sustained"
SETTLE_S = 3  # a link that is merely starting up is no news


class Reading(NamedTuple):
    """The daemon's counters at one moment of the monotonic clock."""

    time: float
    states: dict[str, str]
    packets: dict[str, int]  # by interface
    kernel_drops: int
    blind_spots: Mapping[tuple[str, str], str] = MappingProxyType({})  # by detector and kind


class Change(NamedTuple):
    kind: str  # interface, silence, drops, or one that the site or a detector names
    message: str
    active: bool  # false when the trouble has ended


class Health:
    def __init__(self, settings: TelemetrySettings) -> None:
        self.settings = settings
        self.troubles: dict[tuple[str, str], str] = {}  # (kind, interface or detector) -> message
        self._since: dict[tuple[str, str], float] = {}
        self._heard: dict[str, tuple[int, float]] = {}  # an interface's count, and when it last changed
        self._window: deque[Reading] = deque()

    def observe(self, reading: Reading) -> list[Change]:
        """Call about once a second. Each trouble is reported when it begins and when it ends."""
        found = self._interfaces(reading) | self._drops(reading)
        found |= {(kind, f"detector {name}"): text for (name, kind), text in reading.blind_spots.items()}
        self._since = {key: self._since.get(key, reading.time) for key in found}
        patience = {"interface": SETTLE_S}
        now = {key: text for key, text in found.items() if reading.time - self._since[key] >= patience.get(key[0], 0)}
        changes = [Change(key[0], f"over: {text}", False) for key, text in self.troubles.items() if key not in now]
        changes += [Change(key[0], text, True) for key, text in now.items() if key not in self.troubles]
        self.troubles = now
        return changes

    def _interfaces(self, reading: Reading) -> dict[tuple[str, str], str]:
        found, heard = {}, {}
        for name, state in reading.states.items():
            count, last = self._heard.get(name, (None, 0.0))
            if count != reading.packets[name] or state != "up":
                last = reading.time
            heard[name] = reading.packets[name], last
            if state != "up":
                found["interface", name] = f"interface {name} is {state}, so nothing is captured there"
            elif reading.time - last >= self.settings.silence_s:
                found["silence", name] = (
                    f"no packet on {name} for {self.settings.silence_s:g} s; check the cable, the mirror and the filter"
                )
        self._heard = heard
        return found

    def _drops(self, reading: Reading) -> dict[tuple[str, str], str]:
        window = self._window
        window.append(reading)
        while reading.time - window[0].time > max(self.settings.sustained_s, DROP_SECONDS + 1):
            window.popleft()
        dropped = reading.kernel_drops - window[0].kernel_drops
        if not dropped:
            return {}
        share = dropped / (dropped + max(sum(reading.packets.values()) - sum(window[0].packets.values()), 0))
        seconds_with_drops = len({earlier.kernel_drops for earlier in window}) - 1
        if ("drops", "") in self.troubles or (share >= DROP_SHARE and seconds_with_drops >= DROP_SECONDS):
            return {("drops", ""): f"the kernel drops {share:.1%} of the packets, as they come too fast to be read"}
        return {}
