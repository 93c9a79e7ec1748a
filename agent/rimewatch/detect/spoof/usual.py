"""What the watch remembers of the site's own servers, across restarts and in baseline files."""

from typing import Any, Literal

from rimewatch.detect.detector import Site
from rimewatch.meter.layout import NEVER, SECOND

SETTLED = 4 * 3600 * SECOND  # of listening, after which a server that was never heard is a newcomer
STRIDE = 600 * SECOND  # the time listened is saved in steps of this
MOST = 64  # of each kind

Kind = Literal["dhcp_servers", "ipv6_routers", "dhcp6_servers", "resolvers"]


class Usual:
    """`begin` comes first, at the first packet."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self.began: int | None = None
        self.listened_before = 0  # in earlier runs

    @property
    def _memory(self) -> dict[str, Any]:
        return self._site.memory["spoof"]

    def begin(self, time: int) -> None:
        self.began, self.listened_before = time, self._memory.get("listened_s", 0) * SECOND

    def listened(self, time: int) -> int:
        return self.listened_before + time - (self.began or time)

    def listen(self, time: int) -> int:
        """Note how long the sensor has listened. Returns when that note next changes."""
        listened = self.listened(time)
        if seconds := min(listened, SETTLED) // STRIDE * STRIDE // SECOND:
            self._memory["listened_s"] = seconds
        return time + STRIDE - listened % STRIDE if listened < SETTLED else NEVER

    def is_settled(self, time: int) -> bool:
        return self.listened(time) >= SETTLED

    def of(self, kind: Kind) -> dict[str, Any]:
        return self._memory.get(kind, {})

    def keep(self, kind: Kind, name: str, value: Any = True) -> None:
        kept = self._memory.setdefault(kind, {})
        if name in kept or len(kept) < MOST:  # a flood of invented servers must not push out the true ones
            kept[name] = value

    def forget(self, kind: Kind, name: str) -> None:
        self.of(kind).pop(name, None)
