"""What has been reported: so that nothing is reported twice in a day, and so that it can be accepted."""

import contextlib
from pathlib import Path
from typing import Annotated

import msgspec

from rimewatch.detect.baseline.baseline import FORMAT, Baseline, DamagedError, Device, read
from rimewatch.detect.baseline.contacts import Contact
from rimewatch.detect.baseline.deviations import Change
from rimewatch.detect.baseline.families import FAMILIES
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.layout import SECOND, mac

FILE_NAME = "noticed.json"
DAY = 86400 * SECOND
MAX_CHANGES = 512
MAX_NEWCOMERS = 512
MAX_PEERS = 16  # remembered for one change
DAILY_PER_DEVICE = 8
DAILY_NEWCOMERS = 50


class ChangeLog(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    baseline: str  # the id of the baseline that they depart from
    changes: Annotated[list[Change], msgspec.Meta(max_length=MAX_CHANGES)] = []  # the latest last
    newcomers: Annotated[list[Device], msgspec.Meta(max_length=MAX_NEWCOMERS)] = []

    def forget_accepted(self, baseline: Baseline) -> None:
        devices = {device.id: device for device in baseline.devices}
        self.newcomers = [device for device in self.newcomers if device.id not in devices]
        self.changes = [change for change in self.changes if not _is_accepted(change, devices.get(change.device))]


def noticed_for(baseline: Baseline, folders: list[Path]) -> ChangeLog:
    """What a daemon with its state in one of these folders has reported against this baseline."""
    for folder in folders:
        with contextlib.suppress(OSError, DamagedError):
            noticed = read(folder / FILE_NAME, ChangeLog)
            if noticed.baseline == baseline.id:
                noticed.forget_accepted(baseline)
                return noticed
    return ChangeLog(baseline=baseline.id)


def _is_accepted(change: Change, device: Device | None) -> bool:
    if device is None:
        return change.kind != "new_device"
    if change.kind in ("uses", "offers") and device.verdict == "steady":
        return set(change.peers) <= set(getattr(device, change.kind).get(change.service, ()))
    peak = device.peak_bytes if change.kind == "volume" else device.peak_peers
    return device.verdict != "steady" or change.amount <= peak


class ChangeReporter:
    def __init__(self, log: ChangeLog) -> None:
        self.log = log
        self.dirty = False
        self._newcomers_today = (0, 0)  # the day, and how many

    def welcomes(self, stamp: int) -> bool:
        """Whether another new device may be reported today. The rest wait for tomorrow."""
        day, count = self._newcomers_today
        return day != stamp // DAY or count < DAILY_NEWCOMERS

    def welcome(self, device: Device, stamp: int) -> Device | None:
        """Remember a new device, and return the one that made room for it, if any."""
        day, count = self._newcomers_today
        self._newcomers_today = stamp // DAY, count + 1 if day == stamp // DAY else 1
        self.log.newcomers.append(device)
        return self.log.newcomers.pop(0) if len(self.log.newcomers) > MAX_NEWCOMERS else None

    def report(self, change: Change, contact: Contact, now: int) -> Finding | None:
        changes = self.log.changes
        own = [other for other in changes if other.device == change.device]
        today = [other for other in own if abs(contact.stamp - other.stamp) < DAY]
        same = next((other for other in own if (other.kind, other.service) == (change.kind, change.service)), None)
        if same:
            change.peers = list(dict.fromkeys(same.peers + change.peers))[-MAX_PEERS:]
            change.amount = max(same.amount, change.amount)
        if same and same in today:
            self.dirty |= (same.peers, same.amount) != (change.peers, change.amount)
            same.peers, same.amount = change.peers, change.amount
            return None
        if len(today) >= DAILY_PER_DEVICE:
            return None
        change.stamp = contact.stamp
        changes[:] = [*(other for other in changes if other is not same), change][-MAX_CHANGES:]
        self.dirty = True
        return _finding(change, today[-2:], contact, now)


def _finding(change: Change, earlier: list[Change], contact: Contact, now: int) -> Finding:
    reasons = [_reason(each) for each in (change, *reversed(earlier))]
    return Finding(
        family=FAMILIES[change.kind],
        time=now,
        stamp=contact.stamp,
        src_ip=contact.src,
        dest_ip=contact.dst,
        proto=contact.proto,
        score=1.0,
        reasons=reasons.copy,
        model="baseline",
        src_port=contact.src_port,
        dest_port=contact.dst_port,
        segment=contact.segment,
        src_mac=mac(contact.src_mac),
        key=change.device if change.kind != "new_device" else f"new {change.device}",
    )


def _reason(change: Change) -> Reason:
    if change.kind == "new_device":
        return Reason(change.kind, change.device, change.text)
    return Reason(change.kind, change.amount or f"{change.service} {change.peers[-1]}", change.text)
