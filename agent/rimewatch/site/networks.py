"""Which addresses are the site's. Plants use public addresses inside, so the private ranges are only a start."""

import ipaddress
from collections.abc import Iterable
from socket import AF_INET, AF_INET6, inet_pton

MAX_LEARNED = 1024
NEVER_OUTSIDE = (
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16", "fc00::/7", "fe80::/10"),
    *("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/127", "ff00::/8"),  # nobody, oneself, and groups
)
COMMONEST = ("192.168.", "10.", "fe80:")  # of those, told without parsing


def packed(address: str) -> bytes:
    return inet_pton(AF_INET6 if ":" in address else AF_INET, address)


def subnet(address: str) -> str:
    """A key that the addresses of one /24 or /64 share."""
    return packed(address)[:8].hex() if ":" in address else address.rpartition(".")[0]


class Networks:
    def __init__(self) -> None:
        self.learned: set[str] = set()  # by `subnet`
        self.configure(())

    def configure(self, home_networks: Iterable[str]) -> None:
        self._ranges: dict[int, list[tuple[bytes, bytes]]] = {4: [], 16: []}
        for text in (*NEVER_OUTSIDE, *home_networks):
            network = ipaddress.ip_network(text.strip(), strict=False)
            first, last = network.network_address.packed, network.broadcast_address.packed
            self._ranges[len(first)].append((first, last))

    def learn(self, address: str) -> None:
        if len(self.learned) < MAX_LEARNED and address not in self:
            self.learned.add(subnet(address))

    def __contains__(self, address: str) -> bool:
        if address.startswith(COMMONEST):
            return True
        raw = packed(address)
        for first, last in self._ranges[len(raw)]:
            if first <= raw <= last:
                return True
        return subnet(address) in self.learned
