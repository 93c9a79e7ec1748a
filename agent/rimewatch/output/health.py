"""How each sink is doing, and the warnings that say so when it changes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rimewatch.eve import Event, notice
from rimewatch.output.readable import counted
from rimewatch.output.spool import Spool

PATIENCE_S = 5  # a collector that restarts quickly is not worth a warning
REPEAT_S = 600


class Outlet:
    """Somewhere that events go, and the spool in which they wait."""

    def __init__(self, name: str, spool: Spool) -> None:
        self.name = name
        self.spool = spool
        self.error: str | None = None
        self.truncated = 0
        self._watch = _Watch()

    def health(self) -> dict[str, Any]:
        error = self._trouble()
        return {
            "name": self.name,
            "ok": error is None,
            "error": error,
            "sent": self.spool.sent,
            "queued": len(self.spool.undelivered()),
            "resent": self.spool.resent,
            "lost": self.spool.lost,
            "truncated": self.truncated,
        }

    def warnings(self, now: float) -> Iterator[Event]:
        """What has changed. Each kind comes at most once in `REPEAT_S`, since warnings fill spools too."""
        watch, error = self._watch, self._trouble()
        if error is None:
            watch.failing_since = None
            if watch.warned:
                watch.warned, watch.next_losses = False, now
                yield notice("warning", f"{self.name} works again", kind="sink_recovered", sink=self.name)
        elif watch.failing_since is None:
            watch.failing_since = now
        elif not watch.warned and now >= max(watch.failing_since + PATIENCE_S, watch.next_failure):
            watch.warned, watch.next_failure = True, now + REPEAT_S
            yield notice("warning", f"{self.name} is failing: {error}", kind="sink_failing", sink=self.name)
        if now >= watch.next_losses:
            for warning in self.losses():
                watch.next_losses = now + REPEAT_S
                yield warning

    def losses(self) -> Iterator[Event]:
        if lost := self.spool.take_losses():
            message = f"{self.name} lost {counted(lost, 'message')}: its spool was full or damaged"
            yield notice("warning", message, kind="messages_lost", sink=self.name, lost=lost)

    def _trouble(self) -> str | None:
        return "; ".join(filter(None, (self.error, self.spool.disk_error))) or None


@dataclass
class _Watch:
    failing_since: float | None = None
    warned: bool = False
    next_failure: float = 0
    next_losses: float = 0
