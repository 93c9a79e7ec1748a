"""What the two ways of capturing from one interface have in common."""

from typing import Protocol

from rimewatch.capture.live.settings import CaptureSettings
from rimewatch.meter.layout import Frames

KERNEL_LAG_S = 0.05  # from a frame's stamp to its arrival at our socket, on a busy machine
SNAP_BYTES = 2048  # all of an ordinary frame; of a jumbo or offloaded one, the start and the true length


class Tap(Protocol):
    backlogged: bool  # the last `read` left frames behind

    def fileno(self) -> int: ...

    def adjust(self, settings: CaptureSettings) -> None:
        """Apply a new filter and promiscuous mode."""

    def patience_s(self) -> float:
        """How long what has arrived may wait for more: 0 if it is due, and infinite if there is nothing."""

    def read(self) -> Frames:
        """Return some of what has arrived, without waiting. It is valid until the next `read` or `release`."""

    def release(self) -> None:
        """Say that the last frames have been dealt with. Until then `fileno` may stay readable."""

    def lag_s(self) -> float:
        """How old a frame that `read` has not been offered yet may be."""

    def take_drops(self) -> int:
        """Packets lost for want of buffer since the last call."""

    def state(self) -> str:
        """`up`, `down`, or `absent` once the interface that was opened has gone."""

    def close(self) -> None: ...
