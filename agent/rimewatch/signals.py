"""Signals as something that a loop asks for, so that none interrupts a batch halfway."""

import signal
import socket
from typing import Self

STOP = (signal.SIGINT, signal.SIGTERM)


class Signals:
    """Catches the given signals while in use. `fileno` turns readable when one has come."""

    def __init__(self, *numbers: signal.Signals) -> None:
        self._numbers = numbers

    def __enter__(self) -> Self:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)
        self._old_wakeup = signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)
        self._old_handlers = {number: signal.signal(number, lambda *_: None) for number in self._numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._old_handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(self._old_wakeup)
        self._reader.close()
        self._writer.close()

    def fileno(self) -> int:
        return self._reader.fileno()

    def take(self) -> set[int]:
        """The signals that have come since the last call."""
        try:
            return set(self._reader.recv(4096)).intersection(self._numbers)
        except BlockingIOError:
            return set()
