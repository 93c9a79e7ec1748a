"""Kinds of incident, and the evidence that detectors give for them."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

Severity = Literal[1, 2, 3, 4]  # 1 is highest


class Family(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A kind of incident: how it is keyed, what evidence opens it and how its alerts are titled."""

    name: str
    signature: str
    signature_id: int
    category: str
    severity: Severity
    key: Literal["source", "destination", "pair"] = "source"
    threshold: float = 0.5  # the score from which a sample counts as evidence
    evidence: int = 1  # this many findings ...
    window_s: float = 60.0  # ... within this time open an incident
    quiet_s: float = 120.0  # and it closes after this long without one


class Reason(NamedTuple):
    feature: str
    value: float | str
    text: str


class Reasons(Protocol):
    """Called only for a finding that an alert quotes, so it may be costly."""

    def __call__(self) -> list[Reason]: ...


class Command(NamedTuple):
    """What a controller was told."""

    action: str  # completes "told the controller to"
    mode: Literal["run", "stop", ""] = ""  # what that leaves it in, where the protocol says
    waited: int = 0  # from the request to its finding


@dataclass(slots=True)
class Finding:
    """One piece of evidence. Findings of one family and key add up to an incident."""

    family: Family
    time: int
    stamp: int
    src_ip: str
    dest_ip: str
    proto: int
    score: float
    reasons: Reasons
    model: str  # the bundle, or the name of the detector
    src_port: int = 0  # for ICMP, its type
    dest_port: int = 0  # for ICMP, its code
    segment: int = 0
    src_mac: str | None = None
    dest_mac: str | None = None  # only where the protocol runs without IP
    flows: int = 1  # new flows that it stands for
    counted_by: int = 0  # the place of its model; models side by side count the same flows
    sources: int = 1  # what the context knows of a crowd, whose samples are thinned
    targets: int = 1
    latency_us: float = 0.0
    sample: Any = None  # the row of features that a model scored
    key: str | None = None  # replaces the addresses that the family is keyed on
    is_contact: bool = False  # it shares an incident with any `c2` finding between the same two hosts
    # In place of the family's. One above its incident's raises that for good, and is quoted in an update at once.
    severity: Severity | None = None
    # Reasons that stay with the incident, such as the commands of a session. A later one with the same feature and
    # value replaces the earlier.
    lasting: tuple[Reason, ...] = ()
    verified: bool = False  # the source has shown that it receives at its address: it is not forged
    tunnel_sender: str = ""  # who sent the tunnel that its packets came in; the engine fills it in
    reminds: bool = True  # its incident gives updates for as long as it goes on
    # A finding is news to an open incident if its signature, `act` or `dest_ip` is new there, or it is a first success.
    act: str = ""  # tells kinds of act within one signature apart, such as "stop". The default is the IP protocol.
    succeeded: bool | None = None  # None where that is not known
    urgent: bool = False  # it is news whatever the incident has told
    headline: str = ""  # its fact, with the fields of `headline.worded`: "{target} stopped by {source}". No wire text.
    command: Command | None = None  # joins the incident's list of commands
    kind: str = ""  # what a rule's `class` matches, such as "write"
    critical: bool = False  # set by the engine: one of its two sides is a critical device
    muted_by: str = ""  # set by the engine: the rule that silences it

    @property
    def rank(self) -> Severity:
        return self.severity or self.family.severity
