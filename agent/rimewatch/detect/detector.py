"""What a detector declares and does, and what it may ask of the sensor around it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeVar

import msgspec

from rimewatch.eve import Event
from rimewatch.incidents.finding import Family, Finding
from rimewatch.incidents.rules import Rules
from rimewatch.incidents.tracker import Incident
from rimewatch.meter.app.indicators.lists import Indicators
from rimewatch.meter.layout import Step
from rimewatch.site.directory import Directory

if TYPE_CHECKING:
    from rimewatch.detect.baseline.baseline import Baseline
    from rimewatch.detect.baseline.changes import ChangeLog
    from rimewatch.detect.model.bundle import Bundle
    from rimewatch.detect.model.detector import Scored

D = TypeVar("D", bound="Detector")


class Advice(NamedTuple):
    """What to do about an incident, and how to find its packets."""

    # Each may name {source}, {target} and {mac}, and the commands of `incidents/advice.py`, such as {accept}. Give a
    # command a step of its own, which the console and reports may leave out.
    steps: tuple[str, ...]
    # Its packets are those between the two hosts on the alert's port, or on any port; all of the source's or the
    # target's; or those that the source's MAC sent.
    packets: Literal["service", "hosts", "source", "target", "mac"] = "service"
    protocols: str = ""  # a further term of the Wireshark filter, such as "dhcp || icmpv6"
    goes_on: bool = False  # the traffic may outlast the incident, so the filter gets no end


@dataclass
class Site:
    """What the detectors of one engine share."""

    bundles: "Sequence[Bundle]"  # they run side by side
    baseline: "Baseline | None" = None
    state_dir: Path | None = None  # only a daemon has one
    on_scored: "Callable[[Scored], None] | None" = None
    notify: Callable[[Event], None] = lambda event: None  # for a daemon's notices, which are no alerts
    # What watches remember across restarts, such as the site's DHCP servers: a small dict of JSON values for each.
    # It is filled before `configure`, and saved when it changes.
    memory: defaultdict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    promoted: "Bundle | None" = None  # by the operator, to the place of the first of `bundles`
    shadow: "Bundle | None" = None  # its incidents are only compared with the others'
    lineup_fault: str = ""  # why one of those two does not run
    live: bool = False
    indicator_files: Sequence[Path] = ()  # named on the command line
    indicators: Indicators = field(default_factory=Indicators)  # the lists that the meter matches
    changes: "ChangeLog | None" = None  # what has been reported against the baseline
    is_kept: bool = False  # in a store, so that it is learned for as long as the configuration says
    rules: Rules = field(init=False)
    detectors: "list[Detector]" = field(default_factory=list)
    devices: Directory = field(init=False)  # it has seen each step before any detector does

    def __post_init__(self) -> None:
        self.devices = Directory()
        self.rules = Rules(self.devices)

    @property
    def running(self) -> "Sequence[Bundle]":
        return [self.promoted, *self.bundles[1:]] if self.promoted else self.bundles

    def detector(self, kind: type[D]) -> D:
        """Another detector, to ask things of. From `configure` on, all of them exist."""
        for detector in self.detectors:
            if isinstance(detector, kind):
                return detector
        raise LookupError(kind)


class Detector:
    """Subclass this, and add the class to `registry.DETECTORS`. One instance lives as long as its engine."""

    name: ClassVar[str]
    families: ClassVar[Mapping[Family, Advice]] = {}
    section: ClassVar[str | None] = None  # its key in the configuration ...
    Settings: ClassVar[type[msgspec.Struct]] = msgspec.Struct  # ... and what stands under it, all with defaults
    counted: ClassVar[Mapping[str, str]] = {}  # what each key of `counters` counts; these only ever rise
    gauged: ClassVar[Mapping[str, str]] = {}  # the same for those that may fall

    # What it wants from the meter and the tracker. These are read after each `configure`.
    events: Sequence[Any] = ()  # kinds of parser event
    features: Sequence[str] = ()
    settled_features: Sequence[str] = ()
    wants_finished = False
    follows_incidents = False  # `follow` and `review` are called

    # Before this time, `review` is not called, and `observe` only for a step that holds one of its `events`. One
    # that needs nothing else sets it to NEVER, since a live sensor pays for every idle call with cold caches.
    wakes_at = 0

    def __init__(self, site: Site) -> None:
        self.site = site

    def configure(self, settings: Any) -> None:
        """Take its section, at the start and at each reload. An InputError refuses it, and must change nothing."""

    def observe(self, step: Step) -> Iterable[Finding]:
        """Return findings no later than `step.time`. How packets were cut into steps must not change them."""
        return ()

    def follow(self, incident: Incident, findings: Sequence[Finding], opened: bool) -> None:
        """Hear of the findings that opened or joined an incident, silenced or not."""

    def review(self, step: Step, until: int) -> Iterable[Finding]:
        """Judge the step's traffic before `until`, now that `follow` has heard of all before that time.

        A step's last call has `until` beyond `step.time`.
        """
        return ()

    def counters(self) -> Mapping[str, float]:
        return {}

    def troubles(self) -> Mapping[str, str]:
        """Where it is off, full or cannot read its input: a message for each kind. Asked once a second."""
        return {}

    def close(self) -> None:
        """Save what must outlive the process."""
