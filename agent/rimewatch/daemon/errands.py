"""Lets other threads have a function run by the capture loop, between two batches."""

import os
import queue
from collections import deque
from collections.abc import Callable
from typing import Any

from rimewatch.errors import InputError

PATIENCE_S = 30


class Errands:
    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[], Any], queue.SimpleQueue[Any]]] = deque()
        self._bell, self._ring = os.pipe()

    def fileno(self) -> int:
        """Readable while an errand waits."""
        return self._bell

    def call(self, function: Callable[[], Any]) -> Any:
        """Wait for its result, or raise its error."""
        outcome: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._waiting.append((function, outcome))
        os.write(self._ring, b"!")
        try:
            result = outcome.get(timeout=PATIENCE_S)
        except queue.Empty:
            raise InputError("the capture loop does not answer") from None
        if isinstance(result, Exception):
            raise result
        return result

    def run(self) -> None:
        for _ in os.read(self._bell, 64):
            function, outcome = self._waiting.popleft()
            try:
                outcome.put(function())
            except Exception as error:  # it is the asker's, and must not end the capture
                outcome.put(error)
