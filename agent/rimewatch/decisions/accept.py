"""Deciding about the baseline: accepting and dismissing changes, accepting proposed rules, and learning anew."""

import sqlite3
from collections.abc import Sequence

import msgspec

from rimewatch.decisions.actions import Accept, AcceptRule, Action, Changes, Dismiss, Relearn, Teach
from rimewatch.decisions.effects import Effect, differences, tables_of
from rimewatch.detect.baseline import approval
from rimewatch.detect.baseline.baseline import Baseline
from rimewatch.detect.baseline.changes import Change, ChangeLog
from rimewatch.errors import InputError
from rimewatch.incidents.rules import expiry_stamp
from rimewatch.meter.layout import SECOND
from rimewatch.site.record import DeviceRecord, look_up, mac_text
from rimewatch.store import queries, rows
from rimewatch.store.queries import Decision, Incident
from rimewatch.text import counted, local_time, span


def load(db: sqlite3.Connection) -> tuple[Baseline, ChangeLog]:
    if not (habits := rows.read(db, "habits")):
        raise InputError("the sensor has no baseline: `site.learn` is off, and none is configured")
    baseline = rows.baseline_in(habits)
    return baseline, rows.changes_in(rows.read(db, "changes"), baseline)


def plan(
    db: sqlite3.Connection, action: Action, incident: Incident | None, id: int, now: int
) -> tuple[Decision, Effect]:
    if isinstance(action, Teach):
        effect = Effect(patches=action.patches, baseline=(action.baseline, action.baseline))
        return Decision(kind="accept", summary=action.summary), effect
    if isinstance(action, Accept) and action.until is not None and action.until * SECOND <= now:
        raise InputError(f"{local_time(action.until)} has passed")
    baseline, log = load(db)
    before, old_id = tables_of(baseline, log), baseline.id
    told = {change.incident for change in log.waiting()}
    if incident:  # by their words too, as a change knows only the latest incident that told of it
        texts = {reason["text"] for reason in queries.alert(db, incident.id)["rimewatch"].get("reasons", ())}
        numbers = [each.number for each in log.waiting() if each.incident == incident.id or each.text in texts]
        if not numbers:
            raise InputError(
                f"{incident.short_id} tells of no change that waits. "
                f"`rimewatch ack {incident.short_id}` marks it handled, and `rimewatch mute` silences its like."
                + " To keep a guest for longer, or for good, give the device in place of the incident."
                * any(each.until for each in baseline.devices if each.id == incident.src_device)
            )
    decision = edit(action, baseline, log, queries.records(db), numbers if incident else ())
    effect = Effect(patches=differences(before, tables_of(baseline, log)), baseline=(old_id, baseline.id))
    # An incident is dealt with once none of its changes waits, unless it holds commands too.
    settled = told - {change.incident for change in log.waiting()} if isinstance(action, Changes) else set()
    unhandled = "SELECT 1 FROM incidents WHERE id = ? AND handled IS NULL AND family != 'ics_command'"
    effect.handled = {each: (None, id) for each in sorted(settled) if db.execute(unhandled, (each,)).fetchone()}
    if incident and not any(change.number in numbers for change in log.waiting()):
        effect.handled[incident.id] = incident.handled, id
    return decision, effect


def edit(
    action: Action, baseline: Baseline, log: ChangeLog, devices: list[DeviceRecord], numbers: Sequence[int] = ()
) -> Decision:
    """Change a baseline and its log, be they the store's or a file's. `numbers` are the changes of an incident."""
    if isinstance(action, AcceptRule):
        rule = approval.accept_rule(baseline, action.number, action.note, action.expires)
        until = round(expiry_stamp(rule.expires)) if rule.expires else None
        return Decision(kind="accept_rule", summary=f"Silence {rule}", until=until)
    if isinstance(action, Relearn):
        decision = _relearn(baseline, log, action, devices)
    else:
        assert isinstance(action, Accept | Dismiss)
        decision = _stay(action, baseline, log, devices) or _answer(action, baseline, log, devices, numbers)
    log.forget_accepted(baseline)
    return decision


def _relearn(baseline: Baseline, log: ChangeLog, action: Relearn, devices: list[DeviceRecord]) -> Decision:
    if action.device is None:
        fresh, log.changes = Baseline(learning=True, rules=baseline.rules), []
        for field in msgspec.structs.fields(fresh):
            setattr(baseline, field.name, getattr(fresh, field.name))
        lines = ["No device is judged by its habits meanwhile. Names, rules and history stay."]
        return Decision(kind="relearn", summary="Learn the whole site anew", lines=lines)
    device = look_up(devices, action.device)
    approval.relearn(baseline, device.id, action.seconds)
    lines = [_learning(baseline, device.id)]
    return Decision(kind="relearn", summary=f"Learn {device.label} anew", lines=lines, devices=[device.id])


def _stay(action: Accept | Dismiss, baseline: Baseline, log: ChangeLog, devices: list[DeviceRecord]) -> Decision | None:
    """Accepting a guest again changes how long it stays, unless it has changes that wait and no date is given."""
    if not isinstance(action, Accept) or action.device is None or action.only:
        return None
    device = look_up(devices, action.device)
    if not ((profile := baseline.profile(device.id)) and profile.until):
        return None
    if action.until is None and any(each in log.waiting() for each in log.about(device.id, mac_text(device.mac))):
        return None
    profile.until = round((action.until or 0) * SECOND)
    how_long = f"as a guest until {local_time(action.until)}" if action.until else "for good"
    summary = f"Keep {device.label} {how_long}"
    return Decision(kind="stay", summary=summary, devices=[device.id], until=profile.until or None)


def _answer(
    action: Accept | Dismiss, baseline: Baseline, log: ChangeLog, devices: list[DeviceRecord], numbers: Sequence[int]
) -> Decision:
    changes = _chosen(action, baseline, log, devices, numbers)
    lines, until = [], None
    if isinstance(action, Dismiss):
        for change in changes:
            approval.dismiss(log, change)
        lines.append("It does not become a habit, and is reported again only if it gets worse.")
    else:
        until = None if action.until is None else round(action.until * SECOND)
        changes, left = _taken_together(changes)
        for change in changes:
            approval.accept_change(baseline, change, until or 0)
            if change.kind == "new_device":
                lines.append(_learning(baseline, change.device))
                lines.append("This gives it no right to write to a controller.")
        lines += [f"It counts as new again from {local_time(until / SECOND)}."] if until else []
        lines += [
            f"Not accepted, as it needs a decision of its own (--change {each.number}): {each.text}" for each in left
        ]
    kind = "dismiss" if isinstance(action, Dismiss) else "accept"
    if len(changes) > 1:
        summary, lines = f"{kind.title()} {counted(len(changes), 'change')}", [each.text for each in changes] + lines
    else:
        summary = f"{kind.title()}: {changes[0].text}"
    ids = list(dict.fromkeys(change.device for change in changes))
    return Decision(kind=kind, summary=summary, lines=lines, devices=ids, until=until)


def _chosen(
    action: Changes, baseline: Baseline, log: ChangeLog, devices: list[DeviceRecord], numbers: Sequence[int]
) -> list[Change]:
    only = action.only and action.only.lower()
    waiting = [change for change in log.waiting() if only in (None, change.service)]
    if action.device is not None:
        device = look_up(devices, action.device)
        found = [change for change in log.about(device.id, mac_text(device.mac)) if change in waiting]
        is_told = baseline.profile(device.id) or any(each.kind in ("new_device", "replaced", "twin") for each in found)
        if not (only or is_told) and isinstance(action, Accept):  # one with a random MAC has no change of its own
            return [Change(device=device.id, kind="new_device", text=f"{device.label} belongs here"), *found]
        if found:
            return found
        raise InputError(f"{device.label} has no change waiting{f' on {only}' if only else ''}")
    found = [change for change in waiting if change.number in numbers or change.number == action.change]
    if len(found) > 1 and not numbers:
        raise InputError(f"several changes have the number {action.change}: name the device, with --only SERVICE")
    if not found:
        raise InputError(
            f"no change {action.change or 'like that'} is waiting: `rimewatch accept` lists those that are"
        )
    return found


def _taken_together(changes: list[Change]) -> tuple[list[Change], list[Change]]:
    """Those to accept, and those left: a change of severity 1 is accepted only by itself, and so is a new device."""
    if new := [change for change in changes if change.kind == "new_device"]:
        return new, [change for change in changes if change.kind == "section"]
    grave = [change for change in changes if change.rank == 1 and len(changes) > 1]
    if len(grave) == len(changes):
        numbers = ", ".join(str(change.number) for change in grave)
        raise InputError(f"changes {numbers} have severity 1, so accept each with --change N")
    return [change for change in changes if change not in grave], grave


def _learning(baseline: Baseline, id: str) -> str:
    seconds = profile.relearn_s if (profile := baseline.profile(id)) else 0
    how_long = f"for its next {span(seconds)}" if seconds else "with the rest of the site"
    return f"Its habits are learned {how_long}, and are not judged meanwhile."
