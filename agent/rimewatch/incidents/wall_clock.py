"""Follows a live sensor's wall clock, which a Pi sets only once it has reached a time server."""

from rimewatch.incidents.finding import Finding
from rimewatch.incidents.tracker import LATEST
from rimewatch.meter.layout import SECOND, Step

LEAST_JUMP = 5 * SECOND


class WallClock:
    def __init__(self) -> None:
        self._offset: int | None = None  # from the engine's steady time to a stamp

    def jump(self, step: Step) -> int:
        """By how much the clock has been set since the last step, or 0."""
        offset = step.stamp - step.time
        if self._offset is None and step.time:
            self._offset = offset
        if self._offset is None or abs(jump := offset - self._offset) < LEAST_JUMP:
            return 0
        self._offset = offset
        return jump

    def correct(self, finding: Finding) -> None:
        """A finding may be about packets from before a jump."""
        if self._offset is not None and abs(finding.stamp - finding.time - self._offset) > LATEST + LEAST_JUMP:
            finding.stamp = finding.time + self._offset
