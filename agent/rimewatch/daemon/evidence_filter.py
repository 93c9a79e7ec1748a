"""Which kept frames bear on an alert. It goes by what the alert's detector declares, so it fits any family."""

from datetime import datetime
from functools import reduce
from typing import NamedTuple

import numpy as np

from rimewatch.capture.evidence.history import fold
from rimewatch.detect.registry import advice_for
from rimewatch.eve import Event
from rimewatch.incidents.alert import PROTOCOLS
from rimewatch.incidents.headline import NO_ADDRESS
from rimewatch.meter.layout import LINK, SECOND, Rows, halves

NOBODY = (*NO_ADDRESS, "255.255.255.255")
LINK_HEADERS = 22  # bytes, with two VLAN tags
_NUMBERS = {name: number for number, name in PROTOCOLS.items()}


def stamp_of(timestamp: str) -> int:
    return round(datetime.fromisoformat(timestamp).timestamp() * SECOND)


class Selection(NamedTuple):
    """The *offending* frames are like the one that the alert quotes. The rest of its subject's are *context*."""

    subject: int | None  # addresses and the MAC, folded
    peer: int | None
    mac: int | None
    proto: int | None
    port: int | None
    roams: bool  # its probes may go to any port, by any protocol
    peer_mac: int | None = None

    @classmethod
    def of(cls, alert: Event) -> "Selection":
        ours = alert["rimewatch"]
        packets = advice_for(ours["family"], alert["alert"]["signature_id"]).packets
        source, target = (None if alert[end] in NOBODY else fold(*halves(alert[end])) for end in ("src_ip", "dest_ip"))
        mac, peer_mac = (
            fold(0, int(ours[key].replace(":", ""), 16)) if ours.get(key) else None for key in ("src_mac", "dest_mac")
        )
        if alert["proto"] == PROTOCOLS[LINK]:
            return cls(source, None, mac, LINK, None, False, peer_mac)
        crowd = ours["sources"] > 1
        if (packets == "target" or crowd) and target is not None:
            source, target = target, None
        # Behind a router a host has the router's MAC, so that counts only where no address will do.
        mac = mac if packets == "mac" or source is None else None
        peer = target if packets in ("service", "hosts") and ours["targets"] <= 1 else None
        proto = _NUMBERS.get(alert["proto"], int(alert["proto"]) if alert["proto"].isdigit() else None)
        if source is None and crowd:  # many nameless senders, as in DHCP starvation
            mac = None
        return cls(source, peer, mac, proto, alert.get("dest_port"), packets in ("source", "target"))

    def candidates(self, entries: Rows) -> Rows:
        """A quick first sieve, which keeps all that `masks` could choose."""
        ends = ("src", self.subject), ("dst", self.subject), ("src_mac", self.mac)
        if not (tests := [entries[field] == value for field, value in ends if value is not None]):
            return entries
        if self.peer_mac is not None:
            tests.append(entries["src_mac"] == self.peer_mac)
        return entries.take(reduce(np.logical_or, tests).nonzero()[0])

    def masks(self, entries: Rows) -> tuple[Rows, Rows]:
        """Which entries are offending, and which are context."""
        src, dst = entries["src"], entries["dst"]
        alike = np.ones(len(entries), bool) if self.proto is None else entries["proto"] == self.proto
        if self.port is not None:
            alike &= (entries["dst_port"] == self.port) | (entries["src_port"] == self.port)
        if self.subject is None and self.mac is None:
            return alike, np.zeros(len(entries), bool)
        involved = (
            np.zeros(len(entries), bool) if self.subject is None else (src == self.subject) | (dst == self.subject)
        )
        if self.mac is not None:
            involved |= entries["src_mac"] == self.mac
        if self.peer_mac is not None:  # its answers, and not the frames of its cyclic traffic, which no parser reads
            alike &= entries["kept"] > LINK_HEADERS
            involved |= alike & (entries["src_mac"] == self.peer_mac)
        if self.peer is not None:
            alike &= (src == self.peer) | (dst == self.peer)
        if self.roams:
            alike |= (entries["bare"] == 1) | (entries["src_port"] == 0)
        return involved & alike, involved & ~alike
