"""What a manifest says happened in a capture, and which samples and alerts belong to it."""

import ipaddress
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import numpy as np

from rimewatch.meter.layout import SECOND, Rows, halves

_MAC = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}")
_ROUNDING_US = 1000  # manifests give times to the millisecond


@dataclass(frozen=True)
class Hosts:
    """Networks and hardware addresses. With neither, it stands for any host."""

    networks: tuple[ipaddress.IPv4Network | ipaddress.IPv6Network, ...] = ()
    macs: tuple[int, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        words = re.findall(r"[^\s,;]+", text.lower())
        if words in (["*"], ["any"], []):
            return cls()
        networks = tuple(ipaddress.ip_network(word, strict=False) for word in words if not _MAC.fullmatch(word))
        return cls(networks, tuple(_mac(word) for word in words if _MAC.fullmatch(word)))

    @property
    def any(self) -> bool:
        return not self.networks and not self.macs

    def has(self, address: str | None, mac: str | None = None) -> bool:
        if self.any or (mac and _mac(mac) in self.macs):
            return True
        return bool(address) and any(ipaddress.ip_address(address or "") in network for network in self.networks)

    def mask(self, rows: Rows, side: str) -> Rows:
        """Which rows have one of these hosts on `side`, which is "src" or "dst"."""
        found = np.isin(rows[f"{side}_mac"], np.array(self.macs, np.uint64)) | self.any
        for network in self.networks:
            first = np.array(halves(str(network.network_address)), np.uint64)
            free = np.array(divmod(int(network.hostmask), 1 << 64), np.uint64)
            found |= (rows[f"{side}_hi"] & ~free[0] == first[0]) & (rows[f"{side}_lo"] & ~free[1] == first[1])
        return found


@dataclass(frozen=True)
class Attack:
    family: str
    subtype: str = ""
    attackers: Hosts = Hosts()
    victims: Hosts = Hosts()
    start: float | datetime | None = None  # seconds from the first packet, or a time with its zone
    end: float | datetime | None = None
    ports: tuple[range, ...] = ()  # the victim's; none means all
    bystanders: Hosts | None = None  # known to be innocent, though `attackers` covers them

    @property
    def label(self) -> str:
        """The family that an alert about it should have. Public captures are labelled by what infected the host."""
        return "c2" if self.family == "botnet" else self.family

    def window(self, first_stamp: int) -> tuple[int, int]:
        """The stamps of its start and end, in a capture whose first packet has `first_stamp`."""
        start = first_stamp if self.start is None else _stamp(self.start, first_stamp)
        return start, 1 << 62 if self.end is None else _stamp(self.end, first_stamp)

    def matches(self, rows: Rows, first_stamp: int) -> Rows:
        """Which `SAMPLE` rows are this attack: an attacker acts on a victim, in a record that overlaps its time."""
        start, end = self.window(first_stamp)
        found = self.attackers.mask(rows, "src") & self.victims.mask(rows, "dst")
        found &= rows["start"] <= end + _ROUNDING_US
        if self.start:  # packets may be out of order, so "from the first packet" has no lower bound
            found &= rows["stamp"] >= start - _ROUNDING_US
        if self.bystanders:
            found &= ~self.bystanders.mask(rows, "src")
        if self.ports:
            port = rows["dst_port"].astype(int)
            found &= np.logical_or.reduce([(port >= span.start) & (port < span.stop) for span in self.ports])
        return found

    def names(self, src_ip: str | None, dest_ip: str | None, src_mac: str | None) -> bool:
        """Whether an alert points at this attack: at its attacker, or at its victim where the attackers are many."""
        if self.attackers.any:
            return self.family == "spoof" or self.victims.has(dest_ip)  # its frames may go to a broadcast address
        if self.family == "arp_spoof" and self.attackers.macs:  # a spoofer's IP address is the lie
            return self.attackers.has(None, src_mac)
        return self.attackers.has(src_ip, src_mac)


@dataclass(frozen=True)
class LabelledCapture:
    path: Path
    name: str  # as the manifest spells it
    origin: str
    other_traffic_benign: bool  # what belongs to no attack may be trained on as benign
    attacks: list[Attack]  # empty for a benign capture
    licence: str = ""
    source: str = ""
    other_traffic_known: bool = True  # it is benign or absent, so an alert on anyone else is false
    control_commands: bool = False  # benign, but a controller is stopped or programmed in it
    true_incidents: tuple[str, ...] = ()  # benign, but these really happen in it, each as FAMILY:SOURCE


def _mac(text: str) -> int:
    return int(re.sub("[:-]", "", text), 16)


def _stamp(moment: float | datetime, first_stamp: int) -> int:
    return round(moment.timestamp() * SECOND) if isinstance(moment, datetime) else first_stamp + round(moment * SECOND)
