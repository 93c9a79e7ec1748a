"""Clients that a new DHCP server leads elsewhere, where the site's own server is not heard to compete for them.

That is also what happens when a router is replaced. The difference is that the old one is still there afterwards.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import structs

from rimewatch.detect.spoof.dhcp import accuse
from rimewatch.detect.spoof.dhcp_servers import Server, Servers
from rimewatch.detect.spoof.families import DHCP_SERVER
from rimewatch.detect.spoof.usual import Usual
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.app.link.dhcp import Choice
from rimewatch.meter.layout import SECOND, Rows
from rimewatch.recent import Recent, note
from rimewatch.site.directory import Directory
from rimewatch.site.networks import subnet

GRACE = 10 * SECOND  # for the old server to be unplugged
PATIENCE = 3600 * SECOND  # for it to show itself
NEW = 86400 * SECOND  # a server that has served this long unchallenged is the site's
MOST = 16  # servers under suspicion
DEFECTORS = 2  # on a site that is not yet known, one may be a laptop that moves between two networks on one wire


@dataclass(slots=True)
class Suspicion:
    old: Server
    old_mac: int
    choice: Choice
    clients: dict[int, int] = field(default_factory=dict)


class Defections:
    def __init__(self, devices: Directory, servers: Servers, usual: Usual) -> None:
        self._devices, self._servers, self._usual = devices, servers, usual
        self._served_by: Recent[int, Server] = Recent(1024)  # by the client's MAC
        self._suspicions: Recent[Server, Suspicion] = Recent(MOST)
        self.waiting: dict[Server, Suspicion] = {}  # for a sign of life from the old server

    def chosen(self, server: Server, choice: Choice) -> None:
        former = self._served_by.get(choice.mac)
        self._served_by.put(choice.mac, server)
        if server.is_remembered or server.relayed or server.asked or choice.time - server.since > NEW:
            return
        known = [each for each in self._servers.trusted() if self._predates(each, server)]
        old = known[-1] if known else former
        if not old or old.since >= server.since or old.segment != choice.segment or (server.rival and server.offer):
            return
        if not all(_leads_elsewhere(server, each) for each in known or [old]):
            return
        machine, newcomer = (self._machine(each, choice) for each in (old, server))
        if not machine or machine == newcomer:
            return
        suspicion = self._suspicions.fetch(server, lambda: Suspicion(old, machine, choice))
        count = note(suspicion.clients, choice.mac, choice.time, NEW)
        if (known or count >= DEFECTORS) and server not in self.waiting and len(self.waiting) < MOST:
            suspicion.choice, self.waiting[server] = choice, suspicion

    def review(self, packets: Rows, until: int) -> Iterator[Finding]:
        """Look for the old servers among a step's packets, up to `until`."""
        for server, suspicion in list(self.waiting.items()):
            old, choice, times = suspicion.old, suspicion.choice, packets["time"]
            is_due = (times > choice.time + GRACE) & (times <= min(until, choice.time + PATIENCE))
            signs = packets[is_due & (packets["src_mac"] == suspicion.old_mac)]
            if len(signs) or until > choice.time + PATIENCE:
                del self.waiting[server]
            if len(signs):
                server.rival = old
                self._servers.remember(server)
                now = structs.replace(choice, time=int(signs["time"][0]), stamp=int(signs["stamp"][0]))
                text = f"a client took {choice.address} from a new DHCP server, though {old.address} is still there"
                yield accuse(self._devices, server, now, [Reason("dhcp_server", server.address, text)], DHCP_SERVER, 2)

    def _predates(self, known: Server, server: Server) -> bool:
        is_older = known.since < server.since and self._usual.is_settled(server.since)
        return known.segment == server.segment and (known.is_remembered or is_older)

    def _machine(self, server: Server, now: Choice) -> int:
        if ":" in server.sender:
            return int(server.sender.replace(":", ""), 16)
        holder = self._devices.at(now.segment, server.address, now.time)
        return holder.mac if holder else 0


def _leads_elsewhere(new: Server, old: Server) -> bool:
    """To another router, or if that is not heard, into a subnet of its own."""
    if new.routers and old.routers:
        return old.routers.keys().isdisjoint(new.routers)
    return new.subnet != old.subnet and new.subnet == subnet(new.address)
