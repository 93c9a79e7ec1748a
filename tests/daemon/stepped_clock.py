"""`rimewatch` under a wall clock that is off by the seconds in the file $CLOCK_OFFSET.

Linux has one wall clock for all namespaces, so a test cannot step the real one. This shifts the two things that a
step would: what the process is told the time is, and the stamps that the kernel puts on packets.
"""

import os
import sys
import time
from pathlib import Path

from rimewatch.capture.live.ring import Ring
from rimewatch.cli import main

real_time_ns, real_read = time.time_ns, Ring.read


def offset():
    return int(Path(os.environ["CLOCK_OFFSET"]).read_text())


def read(ring):
    frames = real_read(ring)
    frames.index["stamp"] += offset() * 10**6
    return frames


if __name__ == "__main__":
    time.time_ns = lambda: real_time_ns() + offset() * 10**9
    time.time = lambda: time.time_ns() / 1e9
    Ring.read = read
    sys.exit(main())
