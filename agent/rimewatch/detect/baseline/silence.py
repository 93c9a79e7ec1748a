"""Notices that devices which always talk have stopped. Those that stop together are one incident."""

from collections.abc import Container, Iterable

from rimewatch.detect.baseline.baseline import Baseline, Profile
from rimewatch.detect.baseline.changes import Change
from rimewatch.detect.baseline.contacts import ContactMeter
from rimewatch.detect.baseline.habits import goes_outside, would_be_missed
from rimewatch.detect.baseline.peers import Peers
from rimewatch.detect.baseline.reporter import Reporter, Sighting
from rimewatch.meter.layout import SECOND
from rimewatch.site.device import Device
from rimewatch.text import span

LEAST_S = 600  # a restart or an update takes less
TIMES_LONGEST = 3  # of the pauses that it was seen to make
SLACK_S = 60  # pauses are learned in whole minutes
TOGETHER = 1800 * SECOND  # as machines are switched off one after another


class SilenceWatch:
    def __init__(self, peers: Peers, meter: ContactMeter, reporter: Reporter) -> None:
        self._peers, self._meter, self._reporter = peers, meter, reporter
        self._watched: list[Profile] = []
        self.trouble: str | None = None
        self._since = 0  # silence is counted from here at the earliest
        self._group: tuple[str, int] | None = None  # the key of the latest incident, and when its last device stopped

    def watch(self, baseline: Baseline) -> None:
        self._watched = [] if baseline.learning else [each for each in baseline.devices if would_be_missed(each)]
        self._watched = [each for each in self._watched if not each.until]  # guests leave

    def restart(self, now: int) -> None:
        """The sensor has been deaf for a while, which says nothing about any one device."""
        self._since = now

    def last_heard(self, device: Device, now: int, lent: Iterable[str] | None = None) -> tuple[int, bool]:
        """When it last sent, or else when this was first asked; and whether it has sent since."""
        held = [address for address, _ in self._peers.directory.identities.holdings(device)]
        held += self._lent().get(device.id, ()) if lent is None else lent
        heard = [self._meter.last_heard(sender, now) for sender in (*device.macs, *held)]
        real = [time for time, has_sent in heard if has_sent]
        return (max(real), True) if real else (min(heard, default=(now,))[0], False)

    def check(self, now: int, stamp: int, heard_at: int) -> None:
        """Call once a minute. `heard_at` is when the sensor last heard anyone."""
        stopped, has_witness, heard_any, lent = {}, False, False, self._lent()
        for profile in self._watched:
            if (device := self._peers.directory.by_id(profile.id)) is None or device.stated.retired or device.is_pc:
                continue
            last, has_sent = self.last_heard(device, now, lent.get(device.id, ()))
            heard_any |= has_sent and not device.has_role("router")
            if (now - max(last, self._since)) // SECOND > profile.longest_pause_s + SLACK_S:
                stopped[profile.id] = profile, device, max(last, self._since)
            else:
                has_witness |= not device.has_role("router")
                if has_sent and last >= self._since:
                    self._reporter.drop((profile.id, "silence", "", ""))
        self.trouble = None
        for profile, device, last in stopped.values() if now - heard_at < LEAST_S * SECOND // 2 else ():
            if (now - last) // SECOND < max(LEAST_S, TIMES_LONGEST * profile.longest_pause_s):
                continue
            if not heard_any and len(stopped) > 1:
                self.trouble = "none of the devices that always talk has been heard; check the mirror and the switch"
            # Without another device that still talks, a cloud device's silence may as well be the link's.
            elif (has_witness or not goes_outside(profile)) and not self._is_unasked(profile, device, last, stopped):
                self._report(profile, device, (now - last) // SECOND, last, stamp)

    def _lent(self) -> dict[str, list[str]]:
        """By device, the addresses at which another stands in for it."""
        lent: dict[str, list[str]] = {}
        for (address, _), id in self._peers.stand_ins.items():
            lent.setdefault(id, []).append(address)
        return lent

    def _is_unasked(self, profile: Profile, device: Device, last: int, stopped: Container[str]) -> bool:
        """It only ever answers, and its clients have stopped too or do not know the address that it last moved to."""
        clients = [client for clients in profile.offers.values() for client in clients]
        holdings = self._peers.directory.identities.holdings(device)
        taken = max((held.former[-1][0] if held.former else held.since for _, held in holdings), default=0)
        has_moved = len(device.addresses) > 1 and last - taken < SLACK_S * SECOND
        return bool(clients) and not profile.uses and (has_moved or all(client in stopped for client in clients))

    def _report(self, profile: Profile, device: Device, seconds: int, last: int, stamp: int) -> None:
        if self._reporter.logged((profile.id, "silence", "", "")):
            return
        text = (
            f"{self._peers.label(profile)} stopped sending, for {span(seconds)} or more; "
            f"while it was learned, it never paused for more than {span(profile.longest_pause_s + SLACK_S)}"
        )
        is_together = self._group and abs(last - self._group[1]) <= TOGETHER
        self._group = self._group[0] if self._group and is_together else f"silence {profile.id} {stamp}", last
        address = self._peers.address_of(device) if device.addresses else "0.0.0.0"
        seen = Sighting(stamp, 0, address, device.mac, "::" if ":" in address else "0.0.0.0")
        self._reporter.report(Change(device=profile.id, kind="silence", text=text), seen, key=self._group[0])
