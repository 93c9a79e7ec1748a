"""Every sink behind one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rimewatch.output.seam import Event, Sink
from rimewatch.output.settings import OutputSettings

__all__ = ["OutputSettings", "Outputs"]


class Outputs:
    def __init__(
        self,
        settings: OutputSettings,
        *,
        extra_syslog: Sequence[str] = (),
        state_dir: Path | None,
        logs_dir: Path | None,
        extra_sinks: Sequence[Sink] = (),
    ) -> None:
        self._settings = settings
        self._extra_sinks = extra_sinks

    def send(self, event: Event) -> None:
        for sink in self._extra_sinks:
            sink.send(event)

    def tick(self) -> None:
        pass

    def reconfigure(self, settings: OutputSettings) -> None:
        self._settings = settings

    def health(self) -> list[dict[str, Any]]:
        return []

    def endpoints(self) -> list[tuple[str, int]]:
        return []

    def close(self) -> None:
        for sink in self._extra_sinks:
            sink.close()
