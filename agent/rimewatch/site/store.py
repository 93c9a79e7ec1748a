"""The daemon's directory on disk, so that a restart does not lose names that devices give once a day."""

import logging
from pathlib import Path
from typing import Annotated, Any

import msgspec

from rimewatch.files import write_atomically
from rimewatch.site.record import DeviceRecord
from rimewatch.site.table import MAX_DEVICES

log = logging.getLogger(__name__)

FORMAT = 1
MAX_FILE_BYTES = 16 << 20


class Stored(msgspec.Struct):
    format: int
    devices: Annotated[list[DeviceRecord], msgspec.Meta(max_length=MAX_DEVICES)] = []
    networks: list[str] = []


class Store:
    """What cannot be read is learned again from the traffic. A newer release's file is left as it is."""

    def __init__(self, path: Path, directory: Any) -> None:
        self.trouble: str | None = None
        self._path, self._directory, self._is_ours = path, directory, True
        try:
            self._load()
        except FileNotFoundError:
            pass
        except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            log.warning("%s: cannot be read, so devices are learned anew: %s", path, error)

    def save(self) -> None:
        if not self._is_ours:
            return
        identities = self._directory.identities
        records = [identities.record(device) for device in identities.devices.values() if device.confirmed]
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
        self._directory.restore(stored.devices, stored.networks)
