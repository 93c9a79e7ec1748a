"""What the two ways of capturing from one interface have in common."""

from typing import Protocol

from rimewatch.capture.live.settings import CaptureSettings
from rimewatch.meter.layout import Frames

SNAP_BYTES = 2048  # all of an ordinary frame; of a jumbo or offloaded one, the start and the true length


class Tap(Protocol):
    backlogged: bool  # the last `read` left frames behind

    def fileno(self) -> int: ...

    def adjust(self, settings: CaptureSettings) -> None:
        """Apply a new filter and promiscuous mode."""

    def read(self) -> Frames:
        """Return what has arrived, without waiting. The caller may keep it."""

    def take_drops(self) -> int:
        """Packets lost for want of buffer since the last call."""

    def state(self) -> str:
        """`up`, `down`, or `absent` once the interface that was opened has gone."""

    def close(self) -> None: ...
