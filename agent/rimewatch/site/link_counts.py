"""Who talked to whom, as plain data: what the sensor counts and the store keeps. It needs no numpy."""

from typing import Annotated, Literal, NamedTuple

import msgspec

ANY = "*"  # in place of an address or port that was folded away

EndKind = Literal["device", "address", "group", "outside", "many"]


class End(NamedTuple):
    """One side of a link.

    `device`: `key` is its lasting id. `address`: an inside address with no known device. `group`: a multicast or
    broadcast address. `outside`: a domain, an address, or ANY for a total. `many`: the hosts of a scan or a flood.
    """

    kind: EndKind
    key: str = ANY

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


OUTSIDE, MANY = End("outside"), End("many")


class Counts(msgspec.Struct, gc=False):
    """Bytes are of payload. Moments are seconds since 1970."""

    first: int
    last: int
    connections: int = 0
    to_server: int = 0
    to_client: int = 0
    reads: int = 0  # requests in an industrial protocol or MQTT
    writes: int = 0
    commands: int = 0  # those that start, stop or program a controller

    @property
    def bytes(self) -> int:
        return self.to_server + self.to_client

    def add(self, other: "Counts") -> None:
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.connections += other.connections
        self.to_server += other.to_server
        self.to_client += other.to_client
        self.reads += other.reads
        self.writes += other.writes
        self.commands += other.commands

    def copy(self) -> "Counts":
        return msgspec.structs.replace(self)


class LinkHour(NamedTuple):
    """What passed between two addresses on one service, within one hour."""

    client: End
    server: End
    service: str  # such as tcp/502, udp/* or icmp
    client_address: str
    server_address: str
    counts: Counts

    @property
    def folded(self) -> bool:
        return ANY in (self.client_address, self.server_address) or self.service.endswith(ANY)


class HistorySettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    days: Annotated[int, msgspec.Meta(ge=0, le=3660)] = 90  # 0 keeps none
    max_mb: Annotated[int, msgspec.Meta(ge=10, le=100_000)] = 190  # of the whole store; old hours give way first
    browsing: bool = False  # also keep which outside hosts PCs and phones talk to
