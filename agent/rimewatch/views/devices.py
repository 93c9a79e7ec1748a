"""The report's list of devices: who each is, from the directory, and what it does, from a baseline."""

from collections.abc import Iterable
from typing import NamedTuple

from rimewatch.detect.baseline.baseline import Profile
from rimewatch.meter.layout import mac as mac_text
from rimewatch.site.device import Device


class Listed(NamedTuple):
    label: str
    addresses: list[str]
    mac: str | None
    vendor: str | None
    roles: list[str]
    habits: Profile


def listing(devices: Iterable[Device], profiles: Iterable[Profile]) -> list[Listed]:
    habits, rows = {profile.id: profile for profile in profiles}, []
    for device in devices:
        profile = habits.pop(device.id, None) or Profile(id=device.id)
        roles = sorted(device.roles) + ["critical"] * device.critical
        rows.append(Listed(device.label, device.preferred(), mac_text(device.mac), device.vendor, roles, profile))
    return rows
