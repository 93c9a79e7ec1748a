"""What an operator can decide about a baseline: accept a change or a rule, or have a device learned again."""

import contextlib
from ipaddress import ip_address

from msgspec.structs import replace

from rimewatch.detect.baseline.baseline import MAX_DEVICES, Baseline, Profile, keys_naming
from rimewatch.detect.baseline.changes import Change, ChangeLog
from rimewatch.errors import InputError
from rimewatch.incidents.rules import Rule


def find_device(baseline: Baseline, log: ChangeLog, name: str) -> Profile:
    wanted = {name.strip().lower(), name.strip().lower().replace("-", ":")}
    with contextlib.suppress(ValueError):
        wanted.add(str(ip_address(name.strip())))
    devices = {device.id: device for device in (*log.newcomers, *baseline.devices)}.values()
    found = [device for device in devices if wanted & {device.mac, device.name.lower(), *device.addresses}]
    found = found or [device for device in devices if device.id in wanted]
    if not found:
        raise InputError(
            f"no device is known as {name}: give an address, a MAC or a name (new ones are saved every 10 minutes)"
        )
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


def accept_change(baseline: Baseline, device: Profile | None, change: Change) -> None:
    """Take in one change of a device that is in the baseline, or one of a section."""
    if change.kind == "section":
        baseline.sections.setdefault(change.service, {})[change.peer] = change.value
    if device is None:
        return
    match change.kind:
        case "uses" | "offers" | "calls":
            device.accepted.setdefault(f"{change.side} {change.service}", []).append(change.peer)
        case "borrowed":
            device.accepted.setdefault(f"lends {change.service}", []).append(change.peer)
        case "volume":
            device.peak_bytes = max(device.peak_bytes, change.amount)
        case "fan_out":
            device.peak_peers = max(device.peak_peers, change.amount)
        case "silence":
            device.longest_pause_s = 0
        case "replaced":
            device.mac = change.peer
            device = baseline.rename(device, change.peer)
    device.edits += 1


def adopt(baseline: Baseline, device: Profile) -> None:
    if all(other.id != device.id for other in baseline.devices):
        if len(baseline.devices) >= MAX_DEVICES:
            raise InputError(f"the baseline already holds the most devices that it can ({MAX_DEVICES})")
        baseline.devices.append(device)


def relearn(baseline: Baseline, device: Profile, seconds: float | None) -> None:
    """Forget a device's habits. By default it is then learned for as long as the site was."""
    adopt(baseline, device)
    device.relearn_s = 0 if baseline.learning else max(int(seconds or baseline.relearning_s()), 1)
    device.uses, device.offers, device.accepted, device.verdict = {}, {}, {}, "too little seen"
    device.browses = device.hides_names = device.overflowed = device.wide_domains = False
    device.usual_bytes = device.peak_bytes = device.peak_peers = device.active_minutes = device.longest_pause_s = 0
    device.first_s = device.last_s = device.changed_s = baseline.observed_s
    device.edits += 1
    baseline.exposures[:] = [exposure for exposure in baseline.exposures if exposure.device != device.id]
    for values in baseline.sections.values():
        for key in keys_naming(values, device.id):
            del values[key]
