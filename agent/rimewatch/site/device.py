# cython: language_level=3, annotation_typing=False, auto_pickle=False
"""One device of the site, and the news that the directory gives about devices."""

from enum import IntEnum
from typing import Any, Literal, NamedTuple

import cython
import msgspec
from cython.cimports.libc.string import memcmp

from rimewatch.meter.layout import mac as mac_text
from rimewatch.site.kind_rules import read
from rimewatch.site.kinds import BROADCASTS, BROWSES, BY_ROLE, HINT, PERSONAL, SYSTEM, UNKNOWN, Guess
from rimewatch.site.makers import LOCALLY_ADMINISTERED, maker
from rimewatch.site.record import NO_NOTES, Address, DeviceRecord, Notes, by_preference, label_of
from rimewatch.site.senders import Senders
from rimewatch.site.settings import Known

MAX_KEYS = 32
FORMER_NAMES = 4
LONG_AGO = -(1 << 60)  # on the engine's clock, which starts anew in each run
SAVED_AS_THEY_ARE = "mac", "via", "ports", "former_macs", "segments", "client_id", "known", "notes", "seen"


class Source(IntEnum):
    """Where a name comes from. A higher source wins."""

    ANSWER = 1  # to an LLMNR or NetBIOS question, which a poisoner gives for any name
    NETBIOS = 2
    MDNS = 3
    LLDP = 4  # and PROFINET's name of station
    DHCP = 5


@cython.locals(at=cython.Py_ssize_t, held=cython.p_char)
def with_key(keys: bytes, key: int, most: int) -> bytes:
    """Keys of entries among the senders are packed, 8 bytes each and the latest last."""
    held = keys
    for at in range(0, len(keys), 8):
        if not memcmp(held + at, cython.address(key), 8):  # type: ignore[operator]
            return keys
    return keys[8 - 8 * most :] + cython.cast(cython.p_char, cython.address(key))[:8]


class Device:
    def __init__(self, id: str, mac: int, via: int, stamp: int, senders: Senders) -> None:
        self.id = id  # see `DeviceRecord`, which explains the other lasting fields too
        self.mac, self.via = mac, via  # `via` is the router or extender that hides it
        self.ports: tuple[int, ...] = ()  # the MACs of its switch ports
        self.addresses: list[str] = []  # the latest last. Another device may have taken one since.
        self.segments: tuple[int, ...] = ()
        self.names: tuple[tuple[int, str], ...] = ()  # what it has called itself, each from that time on
        self.source = 0  # of the latest of those
        self.known: Known | None = None
        self.notes = NO_NOTES
        self.former_macs: tuple[int, ...] = ()
        self.client_id = 0
        self.asked_at = LONG_AGO  # when it last asked for a new lease
        self.guess = UNKNOWN  # of its kind, by what it says
        self.seen = BROADCASTS
        self._roles: set[str] | None = None  # most devices have neither
        self._facts: dict[str, Any] | None = None
        self.confirmed = False  # it has sent more than the lone packet of a forged sender
        self.settled = 0  # the time at which it first sent from an address of its own, if it has
        self.shared_since: int | None = None  # and that from which other hosts' packets have carried its MAC
        self.keys = b""  # its entries among the senders
        self.first_seen = stamp
        self._last_time, self._last_stamp, self._senders = 0, stamp, senders

    def __repr__(self) -> str:
        return f"<Device {self.id} {self.label}>"

    def heard(self, time: int, stamp: int, key: int = 0) -> None:
        if key:
            self.keys = with_key(self.keys, key, MAX_KEYS)
        if time > self._last_time or (time == self._last_time and stamp > self._last_stamp):
            self._last_time, self._last_stamp = time, stamp

    def latest(self) -> tuple[int, int]:
        """The time and stamp of its last packet."""
        time, stamp = self._senders.latest(self.keys)
        self.heard(time, stamp)
        return self._last_time, self._last_stamp

    @property
    def roles(self) -> set[str]:
        if self._roles is None:
            self._roles = set()
        return self._roles

    def has_role(self, role: str) -> bool:
        return self._roles is not None and role in self._roles

    @property
    def facts(self) -> dict[str, Any]:
        """What detectors know of it, as JSON values."""
        if self._facts is None:
            self._facts = {}
        return self._facts

    @property
    def last_seen(self) -> int:
        return self.latest()[1]

    def call(self, name: str, source: int, time: int) -> None:
        """A host with aliases announces them in turn, so among equals only DHCP and LLDP rename it."""
        if name and (source > self.source or source == self.source >= Source.LLDP):
            self.source = source
            if not self.names or self.names[-1][1] != name:
                self.names = (*self.names[-FORMER_NAMES:], (time, name))

    def name_at(self, time: int | None) -> str | None:
        if name := self.stated.name:
            return name
        for since, name in reversed(self.names):
            if time is None or since <= time:
                return name
        return None

    @property
    def name(self) -> str | None:
        return self.name_at(None)

    @property
    def macs(self) -> tuple[int, ...]:
        if not (self.ports or self.former_macs):
            return (self.mac,) if self.mac else ()
        return tuple(dict.fromkeys(filter(None, (self.mac, *self.ports, *self.former_macs))))

    @property
    def is_restored(self) -> bool:
        return self.settled == LONG_AGO

    @property
    def shared(self) -> bool:
        return self.shared_since is not None

    def is_shared_at(self, time: int) -> bool:
        return self.shared_since is not None and self.shared_since <= time

    def routes_at(self, time: int) -> bool:
        """It has carried other networks' packets, and does not merely say that it would."""
        return self.is_shared_at(time) and self.has_role("router")

    @property
    def critical(self) -> bool:
        return self.stated.critical

    @property
    def stated(self) -> Notes:
        return self.notes if self.known is None else self.notes.under(self.known)

    def best_guess(self) -> Guess:
        """By what it says, what it does, and failing those its maker."""
        best = self.guess
        if best.kind == "pc" and best.rank >= SYSTEM:  # even if it shares its connection
            return best
        for role in sorted(BY_ROLE.keys() & self._roles) if self._roles else ():
            best = best.with_(BY_ROLE[role])
        return best if best.rank else read("maker", maker(self.mac) or "")[0]

    @property
    def kind(self) -> str:
        """A key of KINDS, or empty."""
        return self.stated.kind or self.best_guess().kind

    @property
    def is_pc(self) -> bool:
        """Or a phone: something that a person browses with. Detectors excuse those, so a hint is not enough."""
        return (self.stated.kind or (self.guess.kind if self.guess.rank > HINT else "")) in PERSONAL

    @property
    def vendor(self) -> str | None:
        return maker(self.mac)

    @property
    def random_mac(self) -> bool:
        return bool(self.mac & LOCALLY_ADMINISTERED)

    def preferred(self) -> list[str]:
        return by_preference(self.addresses)

    @property
    def address(self) -> str | None:
        if len(self.addresses) > 1:
            return self.preferred()[0]
        return self.addresses[0] if self.addresses else None

    @property
    def label(self) -> str:
        return label_of(self.address or mac_text(self.mac) or self.id, self.name)

    def absorb(self, part: "Device") -> None:
        """Take in what was known of another entry, which has turned out to be this device."""
        time, stamp = part.latest()
        for key in memoryview(part.keys).cast("Q"):
            self.heard(time, stamp, key)
        if part.names:
            self.call(part.names[-1][1], part.source, part.names[-1][0])
        self.first_seen, self._facts = min(self.first_seen, part.first_seen), part.facts | self.facts
        self.roles.update(part.roles)
        self.guess = self.guess.with_(part.guess)
        self.confirmed |= part.confirmed
        self.notes = part.notes if self.notes == NO_NOTES else self.notes
        self.client_id = part.client_id or self.client_id

    def record(self, addresses: list[Address]) -> DeviceRecord:
        """A copy that shares nothing mutable, so that another thread may keep it."""
        guess = self.best_guess()
        return DeviceRecord(
            self.id,
            self.first_seen,
            self.last_seen,
            addresses=addresses,
            name=self.names[-1][1] if self.names else "",
            name_source=self.source,
            roles=sorted(self._roles) if self._roles else [],
            facts=msgspec.to_builtins(self._facts) if self._facts else {},
            shared=self.shared,
            is_pc=self.is_pc,
            kind=guess.kind,
            kind_basis=guess.basis,
            guess=self.guess,
            mac=self.mac,
            via=self.via,
            ports=self.ports,
            former_macs=self.former_macs,
            segments=self.segments,
            client_id=self.client_id,
            known=self.known,
            notes=self.notes,
            seen=self.seen,
        )

    def restore(self, record: DeviceRecord) -> None:
        for field in SAVED_AS_THEY_ARE:
            setattr(self, field, getattr(record, field))
        self.guess = record.guess if record.guess.rank or not record.is_pc else BROWSES._replace(basis="")
        self.heard(0, record.last_seen)
        self.call(record.name, record.name_source, LONG_AGO)
        self._roles, self._facts = set(record.roles) or None, dict(record.facts) or None
        self.confirmed, self.settled, self.shared_since = True, LONG_AGO, LONG_AGO if record.shared else None


def is_link_local(address: str) -> bool:
    return address.startswith(("169.254.", "fe80:"))


class Arrival(NamedTuple):
    """A device has proved to be real."""

    time: int
    stamp: int
    segment: int
    device: Device
    address: str | None


class Merged(NamedTuple):
    """Two entries have turned out to be one device. Whatever hung on the id `gone` now belongs to `device`."""

    time: int
    gone: str
    device: Device


class Succession(NamedTuple):
    """A device has been recognised under another MAC."""

    time: int
    stamp: int
    segment: int
    device: Device
    before: int
    mac: int
    basis: str  # what the two have in common; empty if the device has gone back to a MAC that it had


class Twin(NamedTuple):
    """A newcomer has the name or the address of a device that is still live, so the two stay apart."""

    time: int
    stamp: int
    segment: int
    device: Device
    twin: Device


class Takeover(NamedTuple):
    """An address of one device has appeared under another's MAC.

    `lease`: a DHCP server gave it. `moved`: the newcomer has no other, or the holder has long been silent.
    `borrowed`: the newcomer has an address of its own, so it forges or relays, and the holder stays.
    """

    time: int
    stamp: int
    segment: int
    address: str
    before: Device
    now: Device
    how: Literal["lease", "moved", "borrowed"]
    silent_s: float  # since `before` last sent from the address
