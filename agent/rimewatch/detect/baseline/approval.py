"""What an operator can decide about a baseline: accept a change or a rule, or have a device learned again."""

import contextlib
from ipaddress import ip_address

from msgspec.structs import replace

from rimewatch.detect.baseline.baseline import MAX_DEVICES, Baseline, Device
from rimewatch.detect.baseline.changes import ChangeLog
from rimewatch.detect.baseline.deviations import Change
from rimewatch.errors import InputError
from rimewatch.incidents.rules import Rule

LONGEST_RELEARN_S = 8 * 86400
SHORTEST_RELEARN_S = 600


def find_device(baseline: Baseline, noticed: ChangeLog, name: str) -> Device:
    wanted = {name.strip().lower(), name.strip().lower().replace("-", ":")}
    with contextlib.suppress(ValueError):
        wanted.add(str(ip_address(name.strip())))
    devices = {device.id: device for device in (*noticed.newcomers, *baseline.devices)}.values()
    found = [device for device in devices if wanted & {device.mac, device.name, *device.addresses}]
    found = found or [device for device in devices if device.id in wanted]
    if not found:
        raise InputError(f"no device is known as {name}: give an address, a MAC or a DHCP name")
    if len(found) > 1:
        exact = [device for device in found if device.id in wanted and device.id == device.mac]
        if len(exact) != 1:
            raise InputError(f"{name} could be any of {', '.join(device.id for device in found)}: give one of those")
        return exact[0]
    return found[0]


def accept_rule(baseline: Baseline, number: int, note: str | None, expires: str | None) -> Rule:
    proposal = next((proposal for proposal in baseline.proposed() if proposal.number == number), None)
    if proposal is None:
        raise InputError(f"no rule {number} is proposed: `rimewatch accept` lists those that are")
    try:
        rule = replace(proposal.rule, note=note or proposal.example, expires=expires)
        rule.__post_init__()
    except ValueError as error:
        raise InputError(str(error)) from None
    baseline.rules.append(rule)
    return rule


def accept_change(baseline: Baseline, device: Device, change: Change) -> None:
    if change.kind == "volume":
        device.peak_bytes = max(device.peak_bytes, change.amount)
    elif change.kind == "fan_out":
        device.peak_peers = max(device.peak_peers, change.amount)
    else:
        for peer in change.peers:
            _add(device, change.kind, change.service, peer)
        for other in baseline.devices:  # or the other end would report the same change
            if other.id in change.peers:
                _add(other, "offers" if change.kind == "uses" else "uses", change.service, device.id)
    device.edits += 1


def _add(device: Device, side: str, service: str, peer: str) -> None:
    peers = getattr(device, side).setdefault(service, [])
    if peer not in peers:
        peers.append(peer)
        device.edits += 1


def relearn(baseline: Baseline, device: Device, seconds: float | None) -> None:
    """Forget a device's habits. By default it is then learned for as long as the site was."""
    if all(other.id != device.id for other in baseline.devices):
        if len(baseline.devices) >= MAX_DEVICES:
            raise InputError(f"the baseline already holds the most devices that it can ({MAX_DEVICES})")
        baseline.devices.append(device)
    default = min(max(baseline.observed_s, SHORTEST_RELEARN_S), LONGEST_RELEARN_S)
    device.relearn_s = 0 if baseline.learning else max(int(seconds or default), 1)
    device.uses, device.offers, device.verdict, device.overflowed = {}, {}, "too little seen", False
    device.usual_bytes = device.peak_bytes = device.peak_peers = device.active_minutes = 0
    device.first_s = device.last_s = device.changed_s = baseline.observed_s
    device.edits += 1
