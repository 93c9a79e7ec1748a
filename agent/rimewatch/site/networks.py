"""Which addresses are the site's. Plants use public addresses inside, so the private ranges are only a start."""

import ipaddress
from collections.abc import Iterable
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton

from rimewatch.meter.core.inside import Inside
from rimewatch.meter.layout import halves

MAX_LEARNED = 1024


def packed(address: str) -> bytes:
    return inet_pton(AF_INET6 if ":" in address else AF_INET, address)


def subnet(address: str) -> str:
    """A key that the addresses of one /24 or /64 share."""
    return packed(address)[:8].hex() if ":" in address else address.rpartition(".")[0]


class Networks(Inside):
    def __init__(self) -> None:
        super().__init__()
        self.learned: set[str] = set()  # as `subnet` gives them

    def configure(self, home_networks: Iterable[str]) -> None:
        networks = [ipaddress.ip_network(text.strip(), strict=False) for text in home_networks]
        self.list_ranges((*halves(str(each[0])), *halves(str(each[-1]))) for each in networks)

    def learn(self, address: str) -> None:
        if len(self.learned) < MAX_LEARNED and not self.holds(*(both := halves(address))):
            self.learned.add(subnet(address))
            self.add_subnet(*both)

    def restore(self, subnets: Iterable[str]) -> None:
        """Learn the keys of an earlier `learned` again."""
        for key in subnets:
            self.learn(f"{key}.1" if "." in key else inet_ntop(AF_INET6, bytes.fromhex(key) + bytes(8)))

    def __contains__(self, address: str) -> bool:
        return self.holds(*halves(address))
