"""One interface, captured through scapy, for systems without AF_PACKET. Far slower than the ring."""

import math
import socket
import time

import numpy as np
import psutil
import scapy.arch
import scapy.layers.l2
from scapy.config import conf
from scapy.error import Scapy_Exception

from rimewatch.capture.batch import NO_FRAMES
from rimewatch.capture.live.settings import CaptureSettings
from rimewatch.capture.live.tap import KERNEL_LAG_S, SNAP_BYTES
from rimewatch.meter.layout import FRAME, SECOND, Frames

FRAMES_PER_READ = 1024
LINK_RAW = 101


class ScapyTap:
    """A `Tap`."""

    def __init__(self, name: str, settings: CaptureSettings) -> None:
        self.name = name
        self.backlogged = False
        self._index = socket.if_nametoindex(name)
        self._socket = self._open(settings)

    def _open(self, settings: CaptureSettings) -> "scapy.supersocket.SuperSocket":
        conf.ifaces.reload()  # scapy remembers interfaces that have since been recreated
        conf.bufsize = settings.buffer_mb << 20  # as far as the system allows; scapy's own is 64 kB
        try:
            return conf.L2listen(iface=self.name, filter=settings.filter or None, promisc=settings.promiscuous)
        except (Scapy_Exception, ValueError) as error:
            raise OSError(str(error)) from None

    def adjust(self, settings: CaptureSettings) -> None:
        old, self._socket = self._socket, self._open(settings)
        old.close()

    def fileno(self) -> int:
        return self._socket.fileno()

    def patience_s(self) -> float:
        return 0 if self._socket.select([self._socket], 0) else math.inf

    def read(self) -> Frames:
        data = bytearray()
        rows = []
        for _ in range(FRAMES_PER_READ):
            if not self._socket.select([self._socket], 0):
                break
            try:
                layer, frame, stamp = self._socket.recv_raw()
            except OSError:  # the link went down, which `state` reports
                break
            if frame:
                kept = frame[:SNAP_BYTES]
                link = conf.l2types.layer2num.get(layer, LINK_RAW)  # type: ignore[arg-type]
                rows.append((round((stamp or time.time()) * SECOND), len(data), len(kept), len(frame), link, 0))
                data += kept
        self.backlogged = len(rows) == FRAMES_PER_READ
        return Frames(data, np.array(rows, FRAME)) if rows else NO_FRAMES

    def release(self) -> None:
        pass

    def lag_s(self) -> float:
        return KERNEL_LAG_S

    def take_drops(self) -> int:
        return 0  # scapy does not say

    def state(self) -> str:
        state = interface_state(self.name)
        return state if state == "absent" or socket.if_nametoindex(self.name) == self._index else "absent"

    def close(self) -> None:
        self._socket.close()


def interface_state(name: str) -> str:
    found = psutil.net_if_stats().get(name)
    return "absent" if found is None else "up" if found.isup else "down"
