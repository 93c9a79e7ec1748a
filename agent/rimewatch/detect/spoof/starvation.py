"""DHCP starvation: requests for clients that do not exist.

A site that gets its power back asks for as many addresses, but its MACs have makers and its devices go on to talk.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from rimewatch.detect.spoof.families import STARVATION, finding
from rimewatch.incidents.finding import Finding, Reason
from rimewatch.meter.app.link.dhcp import Discover, Offer
from rimewatch.meter.layout import SECOND, mac
from rimewatch.recent import Recent, note
from rimewatch.site.directory import GROUP_BIT, Directory
from rimewatch.site.makers import LOCALLY_ADMINISTERED, maker

WINDOW = 300 * SECOND
GRACE = 20 * SECOND  # a real client uses the address that it was offered within this time
IMPOSSIBLE = 20  # prefixes that no maker has; a site has a few at most
UNUSED = 50  # clients that never used an address
MOST = 1024
PAUSE = 10 * SECOND  # between findings


@dataclass(slots=True)
class Link:
    impossible: dict[int, int] = field(default_factory=dict)
    unused: dict[int, int] = field(default_factory=dict)
    used: dict[int, int] = field(default_factory=dict)
    reported: int | None = None


class Starvation:
    def __init__(self, devices: Directory) -> None:
        self._devices = devices
        self._links: Recent[int, Link] = Recent(64)
        self._offered: Recent[int, bool] = Recent(4 * MOST)
        self.waiting: deque[Discover] = deque()

    def offered(self, offer: Offer) -> None:
        self._offered.put(offer.mac, True)

    def take(self, request: Discover) -> Finding | None:
        link = self._links.fetch(request.segment, Link)
        if len(self.waiting) < MOST and not request.relayed:
            self.waiting.append(request)
        if not self._is_due(link, request.time):
            return None
        if not request.mac & GROUP_BIT and (request.mac & LOCALLY_ADMINISTERED or maker(request.mac)):
            return None
        count = note(link.impossible, request.mac >> 24, request.time, WINDOW, MOST)
        if count < IMPOSSIBLE:
            return None
        text = f"asked for addresses under at least {count} MACs that no maker has, within 5 minutes"
        return self._report(link, request, 0, Reason("invented_macs", count, text))

    def review(self, until: int) -> Iterator[Finding]:
        """Look at the clients whose grace ends by `until`."""
        while self.waiting and (now := self.waiting[0].time + GRACE) <= until:
            request = self.waiting.popleft()
            link, client = self._links.fetch(request.segment, Link), self._devices.by_mac(request.mac)
            if client and client.settled and client.settled <= now:
                note(link.used, request.mac, now, WINDOW, MOST)
            elif request.mac in self._offered or request.src_mac not in (0, request.mac):  # else the server is down
                count = note(link.unused, request.mac, now, WINDOW, MOST)
                real = sum(now - time < WINDOW for time in link.used.values()) if count >= UNUSED else 0
                if count >= max(UNUSED, 2 * real) and self._is_due(link, now):
                    text = f"asked for addresses for {count} clients within 5 minutes, none of which then used one"
                    yield self._report(link, request, GRACE, Reason("unused_leases", count, text))

    def _is_due(self, link: Link, now: int) -> bool:
        return link.reported is None or now - link.reported >= PAUSE

    def _report(self, link: Link, request: Discover, delay: int, reason: Reason) -> Finding:
        link.reported = request.time + delay
        reasons = [reason]
        sender = request.src_mac if request.src_mac != request.mac and not request.relayed else 0
        if not sender:
            reasons.append(Reason("example_mac", str(mac(request.mac)), f"one of them is {mac(request.mac)}"))
        held = self._devices.held_by(self._devices.by_mac(sender), request.segment, link.reported)
        source = next((each for each in held if ":" not in each), request.src_ip)
        when = {"time": link.reported, "stamp": request.stamp + delay}
        return finding(STARVATION, request, reasons, sender, src_ip=source, key="starvation", **when)
