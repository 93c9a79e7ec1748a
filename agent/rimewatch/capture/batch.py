"""What every source delivers, whether it reads a file, paces one, or listens on an interface."""

from typing import NamedTuple, Protocol

import numpy as np

from rimewatch.meter.layout import FRAME, Frames

NO_FRAMES = Frames(b"", np.empty(0, FRAME))


class Consumer(Protocol):
    def feed(self, frames: Frames) -> object: ...

    def advance(self, stamp: int) -> None: ...


class Batch(NamedTuple):
    """Frames, or else word that time has passed without any."""

    frames: Frames = NO_FRAMES
    quiet_until: int | None = None  # with no frames: the stamp up to which the link is known to have been quiet

    def give_to(self, consumer: Consumer) -> None:
        if self.quiet_until is None:
            consumer.feed(self.frames)
        else:
            consumer.advance(self.quiet_until)
