"""Notices that a device which always talks has stopped, and tells that from a sensor that has stopped hearing."""

from rimewatch.detect.baseline.baseline import Baseline, Profile
from rimewatch.detect.baseline.changes import Change
from rimewatch.detect.baseline.contacts import ContactMeter
from rimewatch.detect.baseline.habits import goes_outside, would_be_missed
from rimewatch.detect.baseline.reporter import Reporter, Sighting
from rimewatch.detect.baseline.roster import mac_number
from rimewatch.meter.layout import SECOND
from rimewatch.text import counted, span

LEAST_S = 600  # a restart or an update takes less
TIMES_LONGEST = 3  # of the pauses that it was seen to make
SLACK_S = 60  # pauses are learned in whole minutes
CROWD = 3  # this many that stop together, if they are most of them, have one cause


class SilenceWatch:
    def __init__(self, meter: ContactMeter, reporter: Reporter) -> None:
        self._meter, self._reporter = meter, reporter
        self._watched: list[Profile] = []
        self._routers: list[str] = []
        self._outage: set[str] = set()  # devices that stopped together
        self._since: dict[str, int] = {}  # a device's silence is counted from here at the earliest

    def watch(self, baseline: Baseline) -> None:
        self._watched = [] if baseline.learning else list(filter(would_be_missed, baseline.devices))
        self._routers = baseline.routers

    def restart(self, now: int) -> None:
        """The sensor has heard nothing at all for a while, which says nothing about any one device."""
        self._since = dict.fromkeys((profile.id for profile in self._watched), now)

    def trouble(self) -> str | None:
        if not self._outage:
            return None
        return f"{counted(len(self._outage), 'device')} that always talk stopped together; check the mirror and switch"

    def check(self, now: int, stamp: int, heard_at: int) -> None:
        """Call once a minute. `heard_at` is when the sensor last heard anyone."""
        silent_s, stopped = {}, []
        for profile in self._watched:
            last = max(self._meter.last_heard(address, now) for address in profile.addresses)
            silent_s[profile.id] = (now - max(last, self._since.get(profile.id, last))) // SECOND
            if silent_s[profile.id] > profile.longest_pause_s + SLACK_S:
                stopped.append(profile)
            elif self._is_reported(profile) and self._meter.was_heard(profile.addresses):
                self._reporter.drop((profile.id, "silence", "", ""))
        ids = {profile.id for profile in stopped}
        if self._outage and 2 * len(ids & self._outage) < len(self._outage):  # the rest get time to come back
            self._since |= dict.fromkeys(self._outage, now)
            self._outage = set()
            return
        for profile in stopped:
            seconds = silent_s[profile.id]
            if profile.id in self._outage or seconds < max(LEAST_S, TIMES_LONGEST * profile.longest_pause_s):
                continue
            if self._is_reported(profile) or not (together := self._stopped_together(stopped, seconds)):
                witnessed = not goes_outside(profile) or self._has_witness(ids)
                if now - heard_at < LEAST_S * SECOND // 2 and witnessed and not _only_answers(profile, ids):
                    self._report(profile, seconds, stamp)
            else:
                self._outage |= together

    def _stopped_together(self, stopped: list[Profile], seconds: int) -> set[str]:
        """Those that have stopped, if they are most of the ones that should have been heard in this time."""
        due = sum(each.longest_pause_s + SLACK_S < seconds and not self._is_reported(each) for each in self._watched)
        together = {each.id for each in stopped if not self._is_reported(each)}
        return together if len(together) >= max(min(CROWD, due), 2) and 2 * len(together) > due else set()

    def _has_witness(self, stopped: set[str]) -> bool:
        """Without another device that still talks, a cloud device's silence may as well be the link's."""
        return any(each.id not in stopped and each.mac not in self._routers for each in self._watched)

    def _is_reported(self, profile: Profile) -> bool:
        return self._reporter.logged((profile.id, "silence", "", "")) is not None

    def _report(self, profile: Profile, seconds: int, stamp: int) -> None:
        text = (
            f"{profile.label} stopped sending, for {span(seconds)} or more; "
            f"while it was learned, it never paused for more than {span(profile.longest_pause_s + SLACK_S)}"
        )
        change = Change(device=profile.id, kind="silence", text=text)
        nobody = "::" if ":" in profile.address else "0.0.0.0"
        self._reporter.report(
            change, Sighting(stamp, profile.segment, profile.address, mac_number(profile.mac), nobody)
        )


def _only_answers(profile: Profile, stopped: set[str]) -> bool:
    """It speaks only when asked, and all who asked have stopped too."""
    clients = {client for clients in profile.offers.values() for client in clients}
    return bool(clients) and not profile.uses and clients <= stopped
