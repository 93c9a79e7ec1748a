"""The daemon's directory on disk, so that a restart does not lose names that devices give once a day."""

import logging
from pathlib import Path
from typing import Annotated, Any

import msgspec

from rimewatch.files import write_atomically
from rimewatch.site.device import Device
from rimewatch.site.identity import MAX_ADDRESSES, MAX_DEVICES, Identities
from rimewatch.site.networks import packed
from rimewatch.site.settings import Known

log = logging.getLogger(__name__)

FORMAT = 1
MAX_FILE_BYTES = 16 << 20
LONG_AGO = -(1 << 60)  # on the engine's clock, which starts anew

Mac = Annotated[int, msgspec.Meta(ge=0, lt=1 << 48)]
Stamp = Annotated[int, msgspec.Meta(ge=0, lt=1 << 57)]
Segment = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]


class Address(msgspec.Struct):
    address: str
    segments: list[Segment]  # empty if another device has taken it
    reach: Annotated[int, msgspec.Meta(ge=-1, le=255)]

    def __post_init__(self) -> None:
        try:
            packed(self.address)
        except OSError:
            raise ValueError(f"{self.address!r} is not an address") from None


class Record(msgspec.Struct, omit_defaults=True):
    id: str
    first_seen: Stamp
    last_seen: Stamp
    mac: Mac = 0
    via: Mac = 0
    ports: tuple[Mac, ...] = ()
    addresses: Annotated[list[Address], msgspec.Meta(max_length=2 * MAX_ADDRESSES)] = []
    segments: tuple[Segment, ...] = ()
    name: str = ""
    name_source: Annotated[int, msgspec.Meta(ge=0, le=255)] = 0
    known: Known | None = None  # for readers without the daemon's configuration
    roles: list[str] = []
    facts: dict[str, Any] = {}
    is_pc: bool = False
    shared: bool = False


class Stored(msgspec.Struct):
    format: int
    devices: Annotated[list[Record], msgspec.Meta(max_length=MAX_DEVICES)] = []
    networks: list[str] = []


class Store:
    """What cannot be read is learned again from the traffic. A newer release's file is left as it is."""

    def __init__(self, path: Path, identities: Identities) -> None:
        self.trouble: str | None = None
        self._path, self._identities, self._is_ours = path, identities, True
        try:
            self._load()
        except FileNotFoundError:
            pass
        except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            log.warning("%s: cannot be read, so devices are learned anew: %s", path, error)

    def save(self) -> None:
        if not self._is_ours:
            return
        identities = self._identities
        records = [self._record(device) for device in identities.devices.values() if device.confirmed]
        try:
            write_atomically(
                self._path, msgspec.json.encode(Stored(FORMAT, records, sorted(identities.networks.learned)))
            )
            self.trouble = None
        except OSError as error:
            self.trouble = f"{self._path}: {error.strerror}, so a restart will forget the devices' names"

    def _load(self) -> None:
        with open(self._path, "rb") as file:
            data = file.read(MAX_FILE_BYTES)
        version = msgspec.json.decode(data, type=msgspec.defstruct("Versioned", [("format", int)])).format  # type: ignore[attr-defined]
        if version > FORMAT:
            self._is_ours = False
            self.trouble = f"{self._path}: has format {version}, from a newer Rimewatch, so devices are not saved"
            return
        stored = msgspec.json.decode(data, type=Stored)
        self._identities.networks.learned.update(stored.networks)
        for record in stored.devices:
            self._restore(record)

    def _record(self, device: Device) -> Record:
        held = dict(self._identities.holdings(device))
        addresses = [
            Address(each, list(held[each].segments), held[each].reach) if each in held else Address(each, [], 0)
            for each in device.addresses
        ]
        same = "id", "first_seen", "last_seen", "mac", "via", "ports", "segments", "is_pc", "shared", "known"
        roles, facts = device.noted()
        return Record(
            addresses=addresses,
            name=device.names[-1][1] if device.names else "",
            name_source=int(device.source),
            roles=roles,
            facts=facts,
            **{field: getattr(device, field) for field in same},
        )

    def _restore(self, record: Record) -> None:
        identities = self._identities
        if record.id in identities.devices or record.mac in identities.macs:
            return
        device = identities.add(record.id, record.mac, record.via, record.first_seen)
        device.seen(0, record.last_seen)
        device.call(record.name, record.name_source, LONG_AGO)
        device.ports, device.segments = record.ports, record.segments
        if record.roles or record.facts:
            device.roles.update(record.roles)
            device.facts.update(record.facts)
        device.is_pc, device.confirmed, device.settled = record.is_pc, True, LONG_AGO
        device.shared_since = LONG_AGO if record.shared else None
        device.known = record.known
        identities.macs.update(dict.fromkeys(record.ports, device))
        for each in record.addresses:
            if each.segments:
                identities.restore(device, each.address, tuple(each.segments), each.reach)
            else:
                device.addresses.append(each.address)
