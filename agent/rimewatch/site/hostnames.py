"""The names under which the site's devices have lately reached addresses."""

from rimewatch.domains import owner
from rimewatch.meter.app.names.dns import Resolved
from rimewatch.recent import Recent

MAX_HOSTNAMES = 6000


class Hostnames(Recent[str, str]):
    """By address."""

    def __init__(self) -> None:
        super().__init__(MAX_HOSTNAMES)
        self.claimed: Recent[str, None] = Recent(MAX_HOSTNAMES // 4)  # named by a TLS or HTTP client, and not by DNS
        self._before: Recent[str, tuple[int, str]] = Recent(MAX_HOSTNAMES // 4)  # the name until a time

    def resolved(self, answer: Resolved) -> None:
        address, name = answer.address, answer.name
        if (before := self.get(address, "")) != name:
            self._before.put(address, (answer.time, before))
        self.put(address, name)
        if answer.by_client:
            self.claimed.put(address, None)
        elif address in self.claimed:
            del self.claimed[address]

    def at(self, address: str, time: int) -> str:
        """Its name at a time within the present step, or nothing."""
        until, before = self._before.get(address, (time, ""))
        return before if time < until else self.get(address, "")

    def domain(self, address: str) -> str | None:
        return owner(self[address]) if address in self else None
