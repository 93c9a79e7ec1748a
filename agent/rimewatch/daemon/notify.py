"""systemd's notification protocol (sd_notify). Without systemd every call does nothing."""

import contextlib
import os
import socket
import time


class Notifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self.supervised = bool(address)
        self._address = "\0" + address[1:] if address.startswith("@") else address
        watched = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        # A third of the limit, not half: the loop may be in the middle of a batch when a feed falls due.
        self.feed_every_s = int(os.environ.get("WATCHDOG_USEC") or 0) / 3e6 if watched else 0
        self._fed = 0.0

    def ready(self, status: str) -> None:
        self._send("READY=1", f"STATUS={status}")

    def status(self, status: str) -> None:
        self._send(f"STATUS={status}")

    def reloading(self) -> None:
        self._send("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def feed_watchdog(self) -> None:
        if self.feed_every_s and time.monotonic() - self._fed >= self.feed_every_s:
            self._fed = time.monotonic()
            self._send("WATCHDOG=1")

    def _send(self, *assignments: str) -> None:
        if not self.supervised:
            return
        message = "\n".join(assignment.replace("\n", " ") for assignment in assignments).encode(errors="replace")
        # A manager that does not listen must not stop the capture.
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.settimeout(0.2)
            sock.sendto(message, self._address)
