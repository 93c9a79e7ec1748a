"""The log of what has been reported: so that nothing is reported twice in a day, and so that it can be accepted."""

from typing import Annotated, Any, Literal
from zlib import crc32

import msgspec

from rimewatch.detect.baseline.baseline import FORMAT, Baseline, Profile
from rimewatch.incidents.finding import Severity

MAX_CHANGES = 512

Kind = Literal[
    "new_device", "uses", "offers", "volume", "fan_out", "replaced", "borrowed", "exposure", "visitors", "silence",
    "calls", "section", "new_mac", "twin", "crowd", "routed", "new_macs",
]  # fmt: skip


class Change(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One broken habit. Accepting it takes in what `text` says, and nothing more."""

    device: str
    kind: Kind
    service: str = ""  # or the address that changed hands, or the name of a section
    peer: str = ""  # a device, a MAC, a domain or one address; or a key of that section
    value: Any = None  # for that key
    amount: int = 0
    severity: Severity = 3
    critical: bool = False  # one of its ends is, which raises its alert's severity
    text: str
    stamp: int = 0  # when it was last reported
    incident: str = ""  # the id of the latest that told of it
    dismissed: bool = False  # it is neither accepted nor reported again

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.device, self.kind, self.service, self.peer

    @property
    def number(self) -> int:
        """A digest of what accepting it takes in, so that a command once printed never takes in anything else."""
        return 100_000 + crc32(msgspec.json.encode([self.key, self.amount, self.value], order="sorted")) % 900_000

    @property
    def side(self) -> str | None:
        """Among which of the device's habits a contact would stand."""
        return "offers" if self.kind == "offers" else "uses" if self.kind in ("uses", "calls") else None

    @property
    def rank(self) -> int:
        return max(self.severity - self.critical, 1)


class ChangeLog(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    baseline: str  # the id of the baseline that they depart from
    changes: Annotated[list[Change], msgspec.Meta(max_length=MAX_CHANGES)] = []  # the latest last

    def waiting(self) -> list[Change]:
        return [
            change for change in self.changes if change.device and change.kind != "exposure" and not change.dismissed
        ]

    def about(self, id: str, mac: str | None) -> list[Change]:
        """A device's waiting changes, with those in which it has taken another's place."""
        taking = "replaced", "twin"
        return [each for each in self.waiting() if each.device == id or (each.kind in taking and each.peer == mac)]

    def forget_accepted(self, baseline: Baseline) -> None:
        profiles = {profile.id: profile for profile in baseline.devices}
        self.changes = [change for change in self.changes if _waits(change, profiles.get(change.device), baseline)]


def _waits(change: Change, profile: Profile | None, baseline: Baseline) -> bool:
    if change.kind == "section":
        return baseline.sections.get(change.service, {}).get(change.peer, ...) != change.value
    if profile is None:
        return True
    if change.kind in ("replaced", "twin", "new_mac"):
        return change.peer not in profile.accepted.get(change.kind, ())
    if profile.relearn_s or change.kind == "new_device":
        return False
    match change.kind:
        case "uses" | "offers" | "calls":
            learned = (profile.offers if change.kind == "offers" else profile.uses).get(change.service, [])
            return change.peer not in learned + profile.accepted.get(f"{change.side} {change.service}", [])
        case "volume" | "fan_out":
            return change.amount > (profile.peak_bytes if change.kind == "volume" else profile.peak_peers)
        case "borrowed":
            return change.peer not in profile.accepted.get(f"lends {change.service}", [])
        case "silence":
            return bool(profile.longest_pause_s)
    return True
