"""What a baseline holds: each device's habits, the rules accepted and proposed, and other detectors' sections."""

import os
from typing import Annotated, Any, Literal

import msgspec

from rimewatch.incidents.rules import Rule
from rimewatch.site.record import DeviceRecord
from rimewatch.text import counted, span

FORMAT = 3
MAX_DEVICES = 2000
SHORTEST_RELEARN_S, LONGEST_RELEARN_S = 600, 8 * 86400

Count = Annotated[int, msgspec.Meta(ge=0)]
Verdict = Literal["steady", "varied", "too little seen"]
Habits = dict[str, list[str]]  # service: peers


class Profile(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """One device's habits. Times are on the baseline's clock, `observed_s`."""

    id: str  # the directory's
    verdict: Verdict = "too little seen"
    uses: Habits = {}  # devices, domains and outside networks
    offers: Habits = {}  # its clients
    # Peers under "uses SERVICE" or "offers SERVICE", from which nothing is inferred. MACs under "lends ADDRESS", and
    # under the kinds of change "replaced", "twin" and "new_mac".
    accepted: Habits = {}
    usual_bytes: Annotated[float, msgspec.Meta(ge=0)] = 0.0  # sent in a minute: the geometric mean of the active ones
    peak_bytes: Count = 0
    peak_peers: Count = 0  # hosts turned to in a minute
    active_minutes: Count = 0
    longest_pause_s: Count = 0  # between two of those; 0 if its silence is no news
    first_s: Count = 0
    last_s: Count = 0
    changed_s: Count = 0  # when it last showed a new habit
    browses: bool = False  # it turns to so many outside hosts that they are not kept
    hides_names: bool = False  # most of those had no name, as the sensor does not see its look-ups
    overflowed: bool = False  # some habit did not fit
    relearn_s: Count = 0  # how much longer it is learned, if the site no longer is
    newcomer: bool = False  # it came after the site was learned, so its writes never are
    until: Count = 0  # the stamp at which a guest is new again

    def peer_lists(self) -> list[list[str]]:
        accepted = [peers for key, peers in self.accepted.items() if key.startswith(("uses", "offers"))]
        return [*self.uses.values(), *self.offers.values(), *accepted]

    def habit_count(self) -> int:
        return sum(map(len, (*self.uses.values(), *self.offers.values())))


class Proposal(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """Incidents of one family and actor seen while learning, and the narrowest rule that covers them."""

    number: int
    key: str
    rule: Rule
    example: str  # a reason that one of them gave
    incidents: Count = 0
    bursts: Count = 0  # times that it came back to its first target

    @property
    def recurs(self) -> bool:
        return self.incidents >= 2 or self.bursts >= 3

    @property
    def hides_changes_to_controllers(self) -> bool:
        """Such a rule is never offered: it would also hide whoever takes over the engineer's PC."""
        return self.rule.family == "ics_command" and self.rule.kind not in ("read", "walk")


class Exposure(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A service that should not be reached from outside, and was while the site was learned."""

    device: str
    service: str
    text: str


class Baseline(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    format: int = FORMAT
    id: str = msgspec.field(default_factory=lambda: os.urandom(6).hex())
    observed_s: Count = 0  # how long the sensor listened, which neither downtime nor a clock step adds to
    learning: bool = False
    after_damage: bool = False  # it is being learned because the one before was lost
    full: bool = False  # devices were left out, so an unknown one need not be new
    rules: list[Rule] = []
    proposals: list[Proposal] = []
    exposures: list[Exposure] = []
    devices: Annotated[list[Profile], msgspec.Meta(max_length=MAX_DEVICES)] = []
    sections: dict[str, dict[str, Any]] = {}  # by detector; see `Section`
    domains: bytes = b""  # see `Peers`
    memory: dict[str, dict[str, Any]] = {}  # what the watches remember; this and the next are filled only in files
    site: Annotated[list[DeviceRecord], msgspec.Meta(max_length=MAX_DEVICES)] = []  # who the devices are

    def profile(self, id: str) -> Profile | None:
        return next((each for each in self.devices if each.id == id), None)

    def proposed(self) -> list[Proposal]:
        accepted = [rule.conditions() for rule in self.rules]
        offered = (each for each in self.proposals if each.recurs and not each.hides_changes_to_controllers)
        return [each for each in offered if each.rule.conditions() not in accepted]

    def census(self) -> dict[str, int]:
        verdicts = [device.verdict for device in self.devices]
        return {verdict: verdicts.count(verdict) for verdict in ("steady", "varied", "too little seen")}

    def relearning_s(self) -> int:
        """How long something is learned that comes after the rest."""
        return min(max(self.observed_s, SHORTEST_RELEARN_S), LONGEST_RELEARN_S)

    def summary(self, goal_s: float | None = None) -> str:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in self.census().items() if count)
        devices = counted(len(self.devices), "device") + (f" ({counts})" if counts else "")
        if not self.learning:
            return f"{devices}, from {span(self.observed_s)} of traffic"
        return f"learning, {span(self.observed_s)}{f' of {span(goal_s)}' if goal_s else ''} observed, {devices}"

    def rename(self, old: str, id: str) -> None:
        """Give a device another id wherever it is named. If a device has that id, the two become one."""
        self.rename_own(old, id, self.profile(old), self.profile(id))
        self.rename_peers({old: id})

    def rename_peers(self, ids: dict[str, str]) -> None:
        """The part of `rename` that goes through every device's habits, and so is best done for many at once."""
        for device in self.devices:
            for peers in device.peer_lists():
                if not ids.keys().isdisjoint(peers):
                    peers[:] = dict.fromkeys(ids.get(peer, peer) for peer in peers)

    def rename_own(self, old: str, id: str, part: Profile | None, whole: Profile | None) -> None:
        """The rest of `rename`, given the profiles that have the two ids."""
        if part and whole:
            _absorb(whole, part)
            self.devices[:] = [other for other in self.devices if other is not part]
        elif part:
            part.id = id
        for exposure in self.exposures:
            exposure.device = id if exposure.device == old else exposure.device
        for values in self.sections.values():
            for key in keys_naming(values, old):
                values.setdefault(" ".join(id if word == old else word for word in key.split()), values.pop(key))

    def forget(self, id: str) -> None:
        """Drop a device's habits, and what other detectors have learned of it."""
        self.devices[:] = [other for other in self.devices if other.id != id]
        self.exposures[:] = [exposure for exposure in self.exposures if exposure.device != id]
        for values in self.sections.values():
            for key in keys_naming(values, id):
                del values[key]


def keys_naming(values: dict[str, Any], id: str) -> list[str]:
    return [key for key in values if id in key and id in key.split()]


def _absorb(whole: Profile, part: Profile) -> None:
    for ours, theirs in ((whole.uses, part.uses), (whole.offers, part.offers), (whole.accepted, part.accepted)):
        for service, peers in theirs.items():
            ours[service] = list(dict.fromkeys(ours.get(service, []) + peers))
    figures = "usual_bytes", "peak_bytes", "peak_peers", "active_minutes", "longest_pause_s", "last_s"
    for field in (*figures, "browses", "hides_names", "overflowed"):
        setattr(whole, field, max(getattr(whole, field), getattr(part, field)))
    whole.first_s = min(whole.first_s, part.first_s)
    whole.verdict = min(whole.verdict, part.verdict, key=("varied", "steady", "too little seen").index)
