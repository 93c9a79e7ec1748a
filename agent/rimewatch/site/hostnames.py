"""The names under which the site's devices have lately reached addresses."""

from rimewatch.domains import owner
from rimewatch.meter.app.names.dns import Resolved
from rimewatch.recent import Recent

MAX_HOSTNAMES = 6000


class Hostnames(Recent[str, str]):
    """By address."""

    def __init__(self) -> None:
        super().__init__(MAX_HOSTNAMES)

    def resolved(self, answer: Resolved) -> None:
        self.put(answer.address, answer.name)

    def domain(self, address: str) -> str | None:
        return owner(self[address]) if address in self else None
