"""The DHCP servers that have been heard, or that clients have named, and what each hands out."""

from dataclasses import dataclass, field

from rimewatch.detect.spoof.usual import Usual
from rimewatch.meter.app.link.dhcp import Choice, Offer
from rimewatch.meter.layout import SECOND, mac
from rimewatch.recent import Recent, note
from rimewatch.site.networks import subnet

LONG_AGO = -(1 << 62)
MEMORY = 30 * 86400 * SECOND
WAYS = 16  # routers and resolvers remembered of one server, which may give each client its own


@dataclass(slots=True, eq=False)
class Server:
    """All that answers from one MAC in one subnet. So the servers behind one relay are one: somebody put them there."""

    sender: str  # that MAC, or its address if there is none to be seen
    subnet: str
    address: str
    segment: int
    since: int  # LONG_AGO if it is known from an earlier run
    last: int = LONG_AGO  # when it last served
    relayed: bool = False
    addresses: dict[str, int] = field(default_factory=dict)  # all that it has answered as
    offer: Offer | None = None  # its latest
    routers: dict[str, int] = field(default_factory=dict)  # those of its static routes too
    resolvers: dict[str, int] = field(default_factory=dict)
    rival: "Server | None" = None  # the true server, once this one is found to be false
    partner: "Server | None" = None  # one that it has agreed with
    asked: bool = False  # the operator has been asked about it, which happens once

    @property
    def name(self) -> str:
        return f"{self.sender} {self.subnet}"

    @property
    def is_remembered(self) -> bool:
        return self.since == LONG_AGO


class Servers:
    def __init__(self, usual: Usual) -> None:
        self._usual = usual
        self._all: Recent[str, Server] = Recent(256)
        self._by_address: Recent[tuple[str, str], Server] = Recent(256)  # and subnet

    def recall(self) -> None:
        for name, kept in self._usual.of("dhcp_servers").items():
            sender, _, network = name.partition(" ")
            server = Server(sender, network, kept["addresses"][0], kept["segment"], LONG_AGO, asked=kept["asked"])
            server.routers, server.resolvers = dict.fromkeys(kept["routers"], 0), dict.fromkeys(kept["resolvers"], 0)
            server.addresses = dict.fromkeys(kept["addresses"], 0)
            for address in server.addresses:
                self._by_address.put((address, network), self._all.put(name, server))

    def remember(self, server: Server) -> None:
        if server.rival:
            self._usual.forget("dhcp_servers", server.name)
            return
        ways = {"routers": sorted(server.routers), "resolvers": sorted(server.resolvers)}
        kept = {"addresses": sorted(server.addresses), "segment": server.segment, "asked": server.asked} | ways
        self._usual.keep("dhcp_servers", server.name, kept)

    def trusted(self) -> list[Server]:
        return [server for server in self._all.values() if not server.rival]

    def hands_out(self, resolver: str) -> bool:
        return any(resolver in server.resolvers for server in self.trusted())

    def offering(self, offer: Offer) -> Server:
        new = Server(mac(offer.src_mac) or offer.server, subnet(offer.address), offer.server, offer.segment, offer.time)
        servers = dict.values(self._all)  # in any order, which is quicker
        server = self._all.fetch(new.name, lambda: _join(new, [each for each in servers if each.sender == new.sender]))
        note(self._by_address.put((offer.server, new.subnet), server).addresses, offer.server, offer.time, MEMORY, WAYS)
        server.offer, server.address, server.last = offer, offer.server, offer.time
        server.relayed |= offer.relayed
        for ways, given in ((server.routers, offer.routers + offer.next_hops), (server.resolvers, offer.resolvers)):
            for address in given:
                note(ways, address, offer.time, MEMORY, WAYS)
        return server

    def chosen(self, choice: Choice) -> Server:
        new = Server(choice.server, subnet(choice.address), choice.server, choice.segment, choice.time)
        new.addresses[choice.server] = choice.time
        place, servers = (choice.server, new.subnet), dict.values(self._all)
        server = self._by_address.fetch(
            place, lambda: _join(new, [each for each in servers if place[0] in each.addresses])
        )
        self._all.put(server.name, server).last = choice.time
        return server


def _join(new: Server, same: list[Server]) -> Server:
    """A server that turns to another part of its pool is as old as ever."""
    if same := [other for other in same if not other.rival]:
        new.since, new.asked = min(other.since for other in same), any(other.asked for other in same)
    return new
