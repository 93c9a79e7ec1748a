"""What the operator says about devices in the configuration."""

import re
from ipaddress import ip_address
from typing import Annotated

import msgspec

from rimewatch.site.kinds import KINDS


class Known(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One device, by its MAC or its address. With both, either will do."""

    mac: str | int | None = None  # YAML reads twelve bare digits as a number
    address: str | None = None
    vlan: Annotated[int, msgspec.Meta(ge=1, le=4094)] | None = None  # where two VLANs use the address
    name: Annotated[str, msgspec.Meta(max_length=63)] = ""
    kind: str = ""
    critical: bool = False

    def __post_init__(self) -> None:
        if not self.keys():
            raise ValueError("a device needs a `mac` or an `address`")
        if self.kind and self.kind not in KINDS:
            raise ValueError(f"`kind` must be one of {', '.join(KINDS)}")
        if hidden := next((each for each in self.name if not each.isprintable()), None):
            raise ValueError(f"`name` must be one line of printable text, and has the unseen U+{ord(hidden):04X}")

    def keys(self) -> list[int | tuple[str, int | None]]:
        found: list[int | tuple[str, int | None]] = []
        if self.mac is not None:
            digits = f"{self.mac:012}" if isinstance(self.mac, int) else re.sub(r"[-:.\s]", "", self.mac)
            if not re.fullmatch(r"[0-9a-fA-F]{12}", digits):
                raise ValueError(f"{self.mac!r} is not a MAC like 00:1b:1b:17:f8:82")
            found.append(int(digits, 16))
        if self.address is not None:
            found.append((str(ip_address(self.address.strip())), self.vlan))
        return found


KnownDevices = Annotated[tuple[Known, ...], msgspec.Meta(max_length=2000)]


def check_devices(known: KnownDevices) -> None:
    seen: set[int | tuple[str, int | None]] = set()
    for number, entry in enumerate(known):
        if seen.intersection(entry.keys()):
            raise ValueError(f"`devices[{number}]` has the MAC or address of an earlier entry")
        seen.update(entry.keys())
