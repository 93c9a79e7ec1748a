"""Notices a known device's address under another MAC."""

from rimewatch.detect.baseline.baseline import Profile
from rimewatch.detect.baseline.changes import Change
from rimewatch.detect.baseline.habits import always_talks, is_in_plant, is_industrial
from rimewatch.detect.baseline.roster import Roster, mac_number
from rimewatch.site.device import Device, is_link_local


def displaced(roster: Roster, segment: int, address: str, device: Device) -> Profile | None:
    """The device that keeps this address, if it is not this one. Those that come and go lose theirs to DHCP."""
    holders = [profile for profile in roster.holders(segment, address) if profile.mac]
    if not device.mac or is_link_local(address) or any(profile.id == device.id for profile in holders):
        return None
    for profile in reversed(holders):
        moved = (own := roster.directory.by_mac(mac_number(profile.mac))) and own.address not in (None, address)
        if profile.verdict == "steady" and not (moved and own and address not in own.addresses):
            return profile if is_in_plant(profile) or always_talks(profile) or (own and own.critical) else None
    return None


def replacement(profile: Profile, address: str, device: Device, both_live: bool = False) -> Change:
    """A controller's client is worth posing as."""
    text = f"{_named(profile, address)} now has MAC {_made(device)}; it had {profile.mac}"
    text += ", which still uses that address too" * both_live
    severity = 2 if both_live or any(map(is_industrial, profile.uses)) else 3
    return Change(device=profile.id, kind="replaced", service=address, peer=device.id, severity=severity, text=text)  # type: ignore[arg-type]


def borrowing(profile: Profile, address: str, device: Device, own: str) -> Change | None:
    if device.id in profile.accepted.get(f"lends {address}", ()):
        return None
    text = f"{_named(profile, address)} belongs to {profile.mac}, and is used by {_made(device)}, whose own is {own}"
    severity = 1 if is_in_plant(profile) else 2
    return Change(device=profile.id, kind="borrowed", service=address, peer=device.id, severity=severity, text=text)  # type: ignore[arg-type]


def _named(profile: Profile, address: str) -> str:
    return f"{address} ({profile.name})" if profile.name else address


def _made(device: Device) -> str:
    return f"{device.id} ({device.vendor})" if device.vendor else device.id
