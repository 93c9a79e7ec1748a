"""Which senders an interface has carried, so that an alert can name the interface."""

import numpy as np

from rimewatch.meter.layout import Frames

LINK_ETHERNET = 1
_MAC_END = 12  # of the source, in an Ethernet header


class Senders:
    """Kept by the last two bytes of the MAC. It may claim a sender that it never saw, but it forgets none."""

    def __init__(self) -> None:
        self._seen = np.zeros(1 << 16, bool)

    def learn(self, frames: Frames) -> None:
        index = frames.index
        ends = index["offset"][(index["link"] == LINK_ETHERNET) & (index["captured"] >= _MAC_END)] + _MAC_END
        data = np.frombuffer(frames.data, np.uint8)
        self._seen[data[ends - 2].astype(np.intp) << 8 | data[ends - 1]] = True

    def __contains__(self, mac: str) -> bool:
        return bool(self._seen[int(mac[-5:].replace(":", ""), 16)])
