"""The other end of a contact: what it is called, and whether a device or the site knows it."""

from array import array
from bisect import bisect_left
from dataclasses import dataclass
from itertools import islice
from zlib import crc32

from rimewatch.detect.baseline import habits
from rimewatch.detect.baseline.baseline import Baseline, Profile
from rimewatch.domains import is_provider, owner
from rimewatch.meter.app.names.dns import Resolved
from rimewatch.meter.layout import halves

MAX_HOSTNAMES = 6000
MAX_RESOLVERS = 1024
MAX_DOMAINS = 32_768


@dataclass(slots=True)
class Peer:
    address: str
    name: str  # as habits list it: a device's id, a local address or an outside network
    outside: bool = False
    hostname: str = ""

    @property
    def domain(self) -> str | None:
        return owner(self.hostname)

    def among(self, peers: list[str], wide_domains: bool = False) -> bool:
        if not self.outside:
            return self.name in peers or self.address in peers
        if self.name in peers and not self._is_other_tenant(peers):
            return True
        if self.domain in peers or habits.host_network(self.address) in peers or self.address in peers:
            return True
        return wide_domains and any(self.hostname.endswith(f".{peer}") for peer in peers)

    def _is_other_tenant(self, peers: list[str]) -> bool:
        """Tenants of a cloud share its networks, so those do not vouch for one whose neighbour is known by name."""
        if not self.hostname or any(f".{self.hostname}".endswith(f".{peer}") for peer in peers):
            return False
        cloud = (self.domain or "").partition(".")[2]
        return any(peer.partition(".")[2] == cloud for peer in filter(habits.is_domain, peers)) and is_provider(cloud)

    @property
    def exact(self) -> str:
        """What an alert shows, and accepting it stores."""
        return (self.domain or self.address) if self.outside else self.name

    def __str__(self) -> str:
        return f"{self.address} ({self.domain})" if self.domain else self.address


def is_accepted(device: Profile, side: str, service: str, peer: Peer) -> bool:
    peers = device.accepted.get(f"{side} {service}", ())
    return bool(peers) and (peer.exact in peers or peer.address in peers or peer.name in peers)


def services_with(device: Profile, peer: Peer) -> set[str]:
    return {
        service
        for table in (device.uses, device.offers)
        for service, peers in table.items()
        if peer.among(peers, device.wide_domains)
    }


class Peers:
    """The names that DNS has lately given, and checksums of the domains looked up while the site was learned."""

    def __init__(self) -> None:
        self._hostnames: dict[str, str] = {}
        self._resolvers: dict[tuple[int, int], None] = {}
        self._domains = array("I")  # in order

    def adopt(self, baseline: Baseline) -> None:
        self._domains = array("I", baseline.domains[: len(baseline.domains) // 4 * 4])

    def domains(self) -> bytes:
        return self._domains.tobytes()

    def is_resolver(self, address: str) -> bool:
        return halves(address) in self._resolvers

    def resolved(self, answer: Resolved, learn: bool) -> None:
        address, hostname = answer.address, answer.name
        self._resolvers[answer.src_hi, answer.src_lo] = None
        if len(self._resolvers) > MAX_RESOLVERS:
            del self._resolvers[next(iter(self._resolvers))]
        is_news = self._hostnames.pop(address, None) != hostname
        self._hostnames[address] = hostname
        if len(self._hostnames) > MAX_HOSTNAMES:
            for oldest in list(islice(self._hostnames, MAX_HOSTNAMES // 4)):
                del self._hostnames[oldest]
        domain = owner(hostname) if learn and is_news and len(self._domains) < MAX_DOMAINS else None
        if domain and not self.is_known(domain):
            self._domains.insert(bisect_left(self._domains, checksum := crc32(domain.encode())), checksum)

    def is_known(self, domain: str) -> bool:
        place = bisect_left(self._domains, checksum := crc32(domain.encode()))
        return place < len(self._domains) and self._domains[place] == checksum

    def outside(self, address: str) -> Peer:
        return Peer(address, habits.network_of(address), True, self._hostnames.get(address, ""))
