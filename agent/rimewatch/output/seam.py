"""What sinks are given."""

from typing import Protocol

from rimewatch.eve import Event


class Sink(Protocol):
    def send(self, event: Event) -> None:
        """Take one event. Never blocks on the network and never raises for a delivery problem."""

    def close(self) -> None:
        """Flush, within a bounded time."""
