"""A device as plain data: what is saved and restored, and what commands and pages show. It needs no numpy."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable
from socket import AF_INET, AF_INET6, inet_pton
from typing import Annotated, Any, NamedTuple

import msgspec

from rimewatch.errors import InputError
from rimewatch.eve import timestamp
from rimewatch.site.kinds import BROADCASTS, UNKNOWN, Guess
from rimewatch.site.makers import LOCALLY_ADMINISTERED, maker
from rimewatch.site.settings import Known
from rimewatch.text import did_you_mean

MAX_ADDRESSES = 8  # of each IP version, for one device

Mac = Annotated[int, msgspec.Meta(ge=0, lt=1 << 48)]
Stamp = Annotated[int, msgspec.Meta(ge=0, lt=1 << 57)]  # microseconds since 1970
Segment = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]


class Notes(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the operator has said of a device. Its entry in the configuration wins over this."""

    name: str = ""
    kind: str = ""
    zone: str = ""
    owner: str = ""
    critical: bool = False
    retired: bool = False  # its silence is no news

    def under(self, known: Known | None) -> "Notes":
        if known is None:
            return self
        name = str(known.name or self.name)
        return msgspec.structs.replace(
            self, name=name, kind=known.kind or self.kind, critical=known.critical or self.critical
        )


NO_NOTES = Notes()


def _check_address(text: str) -> None:
    try:
        inet_pton(AF_INET6 if ":" in text else AF_INET, text)
    except OSError:
        raise ValueError(f"{text!r} is not an address") from None


class Address(msgspec.Struct):
    address: str
    segments: list[Segment]  # empty if another device has taken it
    reach: Annotated[int, msgspec.Meta(ge=-1, le=255)]  # how surely it is this device's; see `senders.Reach`

    def __post_init__(self) -> None:
        _check_address(self.address)


class DeviceRecord(msgspec.Struct, omit_defaults=True):
    id: str  # lasts through new addresses and MACs. It is made from the first of them, but is not to be parsed.
    first_seen: Stamp
    last_seen: Stamp
    mac: Mac = 0  # 0 if it is hidden ...
    via: Mac = 0  # ... by this router or extender
    ports: tuple[Mac, ...] = ()
    former_macs: tuple[Mac, ...] = ()  # if its MAC has changed: all that it has had, the earliest first
    addresses: Annotated[list[Address], msgspec.Meta(max_length=2 * MAX_ADDRESSES)] = []  # the latest last
    segments: tuple[Segment, ...] = ()
    name: str = ""  # what it calls itself; `shown_name` is for people
    name_source: Annotated[int, msgspec.Meta(ge=0, le=255)] = 0
    client_id: int = 0  # a digest of its DHCP identifier, unless that is just its MAC
    known: Known | None = None  # for readers without the daemon's configuration
    notes: Notes = NO_NOTES
    roles: list[str] = []
    facts: dict[str, Any] = {}
    is_pc: bool = False
    shared: bool = False  # other hosts' packets carry its MAC
    kind: str = ""
    kind_basis: str = ""  # how we know
    guess: Guess = UNKNOWN  # by its own words alone
    seen: str = BROADCASTS  # how much of its traffic reaches the sensor

    @property
    def stated(self) -> Notes:
        return self.notes.under(self.known)

    @property
    def shown_name(self) -> str | None:
        return self.stated.name or self.name or None

    @property
    def shown_kind(self) -> str | None:
        return self.stated.kind or self.kind or None

    @property
    def model(self) -> str:
        return str(self.facts.get("model", ""))

    @property
    def firmware(self) -> str:
        return str(self.facts.get("firmware", ""))

    @property
    def vendor(self) -> str | None:
        return maker(self.mac)

    def preferred(self) -> list[str]:
        return by_preference([each.address for each in self.addresses])

    @property
    def address(self) -> str | None:
        return next(iter(self.preferred()), None)

    @property
    def label(self) -> str:
        return label_of(self.address or mac_text(self.mac) or self.id, self.shown_name)

    def describe(self) -> dict[str, Any]:
        """A line of `rimewatch devices --json`."""
        return {
            "mac": mac_text(self.mac),
            "addresses": self.preferred(),
            "name": self.shown_name,
            "vendor": self.vendor,
            "kind": self.shown_kind,
            "kind_basis": "you said so" if self.stated.kind else self.kind_basis or None,
            "seen": self.seen,
            "roles": self.roles,
            "first_seen": timestamp(self.first_seen),
            "last_seen": timestamp(self.last_seen),
            "critical": self.stated.critical,
            "zone": self.stated.zone or None,
            "owner": self.stated.owner or None,
            "retired": self.stated.retired,
            "random_mac": bool(self.mac & LOCALLY_ADMINISTERED),
            "vlans": sorted({segment & 0xFFF for segment in self.segments if segment and not segment >> 31}),
            "via": mac_text(self.via),
            "port_macs": [mac_text(port) for port in self.ports],
            "former_macs": [mac_text(mac) for mac in self.former_macs if mac != self.mac],
        } | self.facts


class Changes(NamedTuple):
    """What a store must do to keep up with the directory, in this order."""

    merged: list[tuple[str, str]]  # an id that is gone, and that of the device which it turned out to be
    removed: list[str]  # forgotten for lack of room
    devices: list[tuple[str, int, bytes]]  # new or changed: the id, when it was last seen, and the record as JSON


def by_preference(addresses: list[str]) -> list[str]:
    """As people know a device by them: the latest first, IPv4 before IPv6, and link-local last."""
    if len(latest_first := addresses[::-1]) < 2:
        return latest_first
    return sorted(latest_first, key=lambda each: (each.startswith(("169.254.", "fe80:")), ":" in each))


def address_order(device: Any) -> tuple[int, int, str]:
    """A key that sorts devices, or their records."""
    parsed = ipaddress.ip_address(device.address) if device.address else None
    return (parsed.version, int(parsed), device.id) if parsed else (7, 0, device.id)


def mac_text(mac: int) -> str | None:
    return mac.to_bytes(6).hex(":") if mac else None


def label_of(where: str, name: str | None) -> str:
    return f"{where} ({name})" if name else where


def look_up(devices: Iterable[DeviceRecord], text: str) -> DeviceRecord:
    """The one device that a person means by a name, an address, a MAC or an id. Otherwise InputError says why."""
    wanted = address = text.strip().casefold()
    digits = re.sub(r"[-:.\s]", "", wanted)
    mac = int(digits, 16) if re.fullmatch(r"[0-9a-f]{12}", digits) else None
    with contextlib.suppress(ValueError):
        address, mac = str(ipaddress.ip_address(wanted)), None

    def fit(device: DeviceRecord) -> tuple[bool, ...]:
        """The ways in which it may be meant, the surest first."""
        held = [bool(each.segments) for each in device.addresses if each.address == address]
        return (
            bool(mac) and mac in (device.mac, *device.ports),
            any(held),
            wanted == device.id,
            wanted == (device.stated.name.casefold() or None),
            wanted == (device.name.casefold() or None),
            bool(held) or mac in device.former_macs,
        )

    devices = list(devices)
    fits = [(ways, device) for device in devices if any(ways := fit(device))]
    if not fits:
        hint = did_you_mean(text, (device.shown_name or "" for device in devices)) if re.search("[g-z]", wanted) else ""
        hint = hint or ": give a name, an address or a MAC from `rimewatch devices`"
        raise InputError(f"no device is known as {text}{hint}")
    best = max(ways for ways, _ in fits)
    found = [device for ways, device in fits if ways == best]
    if len(found) > 1:
        raise InputError(f"{text} could be any of {', '.join(device.id for device in found[:8])}: give one of those")
    return found[0]
