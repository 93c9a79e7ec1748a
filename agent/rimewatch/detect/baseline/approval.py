"""What an operator can decide about a baseline: accept or dismiss a change, accept a rule, or relearn a device."""

from msgspec.structs import replace

from rimewatch.detect.baseline.baseline import MAX_DEVICES, Baseline, Profile
from rimewatch.detect.baseline.changes import Change, ChangeLog
from rimewatch.errors import InputError
from rimewatch.incidents.rules import Rule

KEPT_WHEN_RELEARNED = ("replaced", "twin", "new_mac")  # these say who a device is, and not what it does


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


def accept_change(baseline: Baseline, change: Change, until: int = 0) -> None:
    """Take in what the change's text says. A new device is learned, and with `until` is new again from that stamp."""
    device = baseline.profile(change.device)
    if until and change.kind != "new_device":
        raise InputError("only a new device can be accepted until a date")
    if change.kind == "new_device":
        relearn(baseline, change.device, None).until = until
        return
    if change.kind == "section":
        baseline.sections.setdefault(change.service, {})[change.peer] = change.value
    elif device is None:
        raise InputError(f"{change.device} is new: accept the device first")
    if device is None:
        return
    match change.kind:
        case "uses" | "offers" | "calls":
            device.accepted.setdefault(f"{change.side} {change.service}", []).append(change.peer)
        case "borrowed":
            device.accepted.setdefault(f"lends {change.service}", []).append(change.peer)
        case "replaced" | "twin" | "new_mac":
            device.accepted.setdefault(change.kind, []).append(change.peer)
        case "volume":
            device.peak_bytes = max(device.peak_bytes, change.amount)
        case "fan_out":
            device.peak_peers = max(device.peak_peers, change.amount)
        case "silence":
            device.longest_pause_s = 0


def dismiss(log: ChangeLog, change: Change) -> None:
    """The change no longer waits, and opens no incident unless it gets worse. It does not become a habit."""
    for each in log.changes:
        each.dismissed |= each.key == change.key


def relearn(baseline: Baseline, id: str, seconds: float | None) -> Profile:
    """Forget a device's habits, if it has any. By default it is then learned for as long as the site was."""
    old, now = baseline.profile(id), baseline.observed_s
    if old is None and len(baseline.devices) >= MAX_DEVICES:
        raise InputError(f"the baseline already holds the most devices that it can ({MAX_DEVICES})")
    device = Profile(id=id, first_s=now, last_s=now, changed_s=now, newcomer=not baseline.learning)
    device.relearn_s = 0 if baseline.learning else max(int(seconds or baseline.relearning_s()), 1)
    if old:
        device.newcomer, device.until = old.newcomer, old.until
        device.accepted = {key: macs for key, macs in old.accepted.items() if key in KEPT_WHEN_RELEARNED}
        baseline.forget(id)
    baseline.devices.append(device)
    return device
