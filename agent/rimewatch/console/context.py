"""What the routes share."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from flask import current_app

from rimewatch.capture.evidence.settings import FOLDER_NAME as EVIDENCE
from rimewatch.console.accounts import Accounts
from rimewatch.console.guessing import Guesses
from rimewatch.console_settings import ConsoleSettings
from rimewatch.daemon import control
from rimewatch.daemon.places import Places
from rimewatch.errors import InputError
from rimewatch.recent import Recent

if TYPE_CHECKING:
    from rimewatch.fleet.watch import Watch

MAX_NOTICES = 64
STATUS_S = 3  # however many requests come, the sensor is asked no more often
TRAFFIC_S = 30  # between two saves of the sensor's counts, each of which writes to its card


class Notice(NamedTuple):
    """The outcome of an action, shown at the top of the next page."""

    text: str
    lines: tuple[str, ...] = ()
    ok: bool = True
    undo: int | None = None  # a decision's ID


@dataclass
class Console:
    places: Places
    accounts: Accounts
    settings: ConsoleSettings
    watch: "Watch | None" = None  # over other sites, if the configuration has `fleet`
    guesses: Guesses = field(default_factory=Guesses)
    notices: Recent[str, Notice] = field(default_factory=lambda: Recent(MAX_NOTICES))  # by session
    drawing: threading.Lock = field(default_factory=threading.Lock)  # one page at a time, to bound memory
    deciding: threading.Lock = field(default_factory=threading.Lock)  # the sensor gets one request at a time
    _asking: threading.Lock = field(default_factory=threading.Lock)
    _status: Mapping[str, Any] | None = None
    _asked_at: float = -STATUS_S
    _freshened_at: float = -TRAFFIC_S

    @property
    def evidence(self) -> Path:
        return self.places.logs / EVIDENCE

    def status(self) -> Mapping[str, Any] | None:
        """That of the running sensor, or None if none answers."""
        with self._asking:
            if time.monotonic() - self._asked_at >= STATUS_S:
                try:
                    self._status = control.status(self.places)
                except InputError:
                    self._status = None
                self._asked_at = time.monotonic()
            return self._status

    def freshen_traffic(self) -> None:
        """By itself the sensor saves its counts only every ten minutes."""
        if self.status() and time.monotonic() - self._freshened_at >= TRAFFIC_S:
            self._freshened_at = time.monotonic()
            control.freshen_traffic(self.places)

    def forget_status(self) -> None:
        self._asked_at = -STATUS_S


def console() -> Console:
    return current_app.extensions["rimewatch"]
