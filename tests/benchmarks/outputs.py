"""How long the sinks hold up capture, take to put an opening on disk, and take to close, with collectors that hang.

Usage: python -m tests.benchmarks.outputs FOLDER (on the disk to be measured)
"""

import io
import os
import socket
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

from rimewatch.output.terminal import JsonLines
from tests.support.alerts import alert, daemon_outputs

ALERTS = 100


def cpu_seconds_each(send, events):
    began = time.thread_time()
    for event in events:
        send(event)
    return (time.thread_time() - began) / len(events)


def seconds_to_disk(outputs):
    """From `send` to the end of eve.json's fsync. Each opening follows a sync at once, which is the worst moment."""
    synced, fsync = threading.Event(), os.fsync

    def watched(descriptor):
        fsync(descriptor)
        if os.readlink(f"/proc/self/fd/{descriptor}").endswith("eve.json"):
            synced.set()

    delays = []
    with mock.patch("os.fsync", watched):
        for number in range(ALERTS):
            synced.clear()
            began = time.monotonic()
            outputs.send(alert(number))
            assert synced.wait(30)
            delays.append(time.monotonic() - began)
    return delays


def main(parent):
    with tempfile.TemporaryDirectory(dir=parent) as folder, socket.create_server(("127.0.0.1", 0)) as mute:
        urls = [f"{scheme}://127.0.0.1:{mute.getsockname()[1]}" for scheme in ("tcp", "tls")]
        outputs = daemon_outputs(Path(folder), *urls, storm={"burst": 100_000})
        delays = seconds_to_disk(outputs)
        events = [alert(number) for number in range(10 * ALERTS)]
        ours, peer = cpu_seconds_each(outputs.send, events), cpu_seconds_each(JsonLines(io.StringIO()).send, events)
        began = time.monotonic()
        outputs.close()
        closing = time.monotonic() - began
    print(f"opening on disk: median {statistics.median(delays):.2f} s, worst {max(delays):.2f} s of {ALERTS}")
    print(f"capture thread: {ours * 1e6:.0f} us of CPU an alert, {ours / peer:.1f} times that of a JSON line in memory")
    print(f"close: {closing:.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
