"""How each sink is doing, and the warnings that say so when it changes."""

from collections.abc import Iterator
from typing import Any

from rimewatch.eve import Event, notice
from rimewatch.output.delivery import Delivery
from rimewatch.output.spool import Spool
from rimewatch.text import counted

PATIENCE_S = 5  # a collector that restarts quickly is not worth a warning
REPEAT_S = 600


def losses(name: str, spool: Spool) -> Iterator[Event]:
    """The count is struck off only once the caller has spooled the warning."""
    if lost := spool.unreported:
        message = f"{name} lost up to {counted(lost, 'message')}: its spool was full, damaged or could not be saved"
        yield notice("warning", message, kind="messages_lost", sink=name, lost=lost)
        spool.reported(lost)


class Health:
    def __init__(self, name: str, delivery: Delivery) -> None:
        self.name, self.delivery = name, delivery
        self._failing_since: float | None = None
        self._warned = False
        self._next_failure = self._next_losses = 0.0

    def figures(self) -> dict[str, Any]:
        error, spool = self._trouble(), self.delivery.spool
        return {
            "name": self.name,
            "ok": error is None,
            "error": error,
            "sent": spool.sent,
            "queued": len(spool),
            "resent": spool.resent,
            "lost": spool.lost,
            "truncated": self.delivery.sink.truncated,
        }

    def warnings(self, now: float) -> Iterator[Event]:
        """What has changed. Each kind comes at most once in `REPEAT_S`, since warnings fill spools too."""
        if (error := self._trouble()) is None:
            self._failing_since = None
            if self._warned:
                self._warned, self._next_losses = False, now
                yield notice("warning", f"{self.name} works again", kind="sink_recovered", sink=self.name)
        elif self._failing_since is None:
            self._failing_since = now
        elif not self._warned and now >= max(self._failing_since + PATIENCE_S, self._next_failure):
            self._warned, self._next_failure = True, now + REPEAT_S
            yield notice("warning", f"{self.name} is failing: {error}", kind="sink_failing", sink=self.name)
        if now >= self._next_losses:
            for warning in losses(self.name, self.delivery.spool):
                self._next_losses = now + REPEAT_S
                yield warning

    def _trouble(self) -> str | None:
        delivery = self.delivery
        return "; ".join(filter(None, (delivery.error or delivery.sink.complaint, delivery.spool.disk_error))) or None
