"""What a detector is."""

from collections.abc import Iterable
from typing import Protocol

from rimewatch.incidents.finding import Finding
from rimewatch.meter.layout import Step


class Detector(Protocol):
    wants_finished: bool

    def observe(self, step: Step) -> Iterable[Finding]:
        """Return findings no later than `step.time`. How packets were cut into steps must not change them."""
