"""`mute` and `maintenance`: the rules that they make, and the summary with which a window ends."""

import contextlib
import sqlite3
from datetime import UTC, datetime
from ipaddress import ip_address

from rimewatch.decisions.actions import Maintenance, Mute
from rimewatch.decisions.effects import Effect
from rimewatch.errors import InputError
from rimewatch.eve import Event, notice
from rimewatch.incidents.rules import MAC, DecidedRule
from rimewatch.meter.layout import SECOND
from rimewatch.site.record import DeviceRecord, look_up
from rimewatch.store import queries
from rimewatch.store.controllers import last_told
from rimewatch.store.queries import Decision, Incident
from rimewatch.text import counted, local_time

MAX_IN_FORCE = 1000
LONGEST_WINDOW_S = 31 * 86400
MAX_LISTED = 16  # targets of one rule
ANY_PORT = ("scan", "flood")  # an alert of these quotes one port of many
PLANNED_WORK = ("ics_command", "anomaly", "malfunction", "scan")  # what an engineering tool gives rise to
MINUTES = "%Y-%m-%d %H:%M %Z"


def mute(db: sqlite3.Connection, action: Mute, incident: Incident, id: int, now: int) -> tuple[Decision, Effect]:
    """The rule names all that the incident has shown: its kinds of alert, source, targets, ports and classes."""
    if incident.state == "summary":
        raise InputError(f"{incident.short_id} stands for many incidents; mute one of those")
    until = None if action.until is None else round(action.until * SECOND)
    _check_room(db, now)
    if until is not None and until <= now:
        raise InputError(f"{local_time(until / SECOND, MINUTES)} has passed, so the rule would hide nothing")
    alert = queries.alert(db, incident.id)
    ours = alert["rimewatch"]
    shown = db.execute("SELECT signature, class, dest_ip, port FROM events WHERE incident = ?", (incident.id,))
    latest = alert["alert"]["signature_id"], ours.get("class"), alert["dest_ip"], alert.get("dest_port", 0)
    signatures, classes, targets, ports = (sorted(set(each) - {None}) for each in zip(latest, *shown, strict=True))
    one_source, few_targets = ours.get("sources", 1) <= 1, ours.get("targets", 1) <= len(targets) <= MAX_LISTED
    if not one_source and not few_targets:
        raise InputError(
            f"{incident.short_id} has many sources and many targets, so a rule would hide every {incident.family}; "
            "write one with their networks under `site.rules`"
        )
    sender = incident.src_device if one_source else None
    receiver = incident.dest_device if few_targets and len(targets) == 1 else None
    ports = [] if incident.family in ANY_PORT else ports
    words = [
        f"{incident.family} ({alert['alert']['signature'].partition(': ')[2] or incident.family}",
        f", and {counted(len(signatures) - 1, 'other alert')} of this incident)" if len(signatures) > 1 else ")",
        f" from {_label(db, sender, incident.src_ip) if one_source else 'anyone'}",
        f" to {_label(db, receiver, ', '.join(targets)) if few_targets else 'anyone'}" * bool(incident.target),
        f" on port {', '.join(map(str, ports))}" * any(ports),
        f" of class {', '.join(classes)}" * bool(classes),
    ]
    unaddressed = ours.get("src_mac") if ip_address(incident.src_ip).is_unspecified else None
    rule = DecidedRule(
        family=incident.family,
        signatures=tuple(signatures),
        senders=(sender,) if sender else (),
        source=(unaddressed or incident.src_ip) if one_source and not sender else None,
        receivers=(receiver,) if receiver else (),
        destination=tuple(targets) if few_targets and not receiver else None,
        port=tuple(ports) or None,
        kind=tuple(classes) or None,
        note="".join(words),
        expires=_moment(until),
        decision=id,
    )
    summary = f"Mute {rule.note}, {f'until {local_time(until / SECOND, MINUTES)}' if until else 'until this is undone'}"
    lines = ["What it hides is still recorded, marked as muted. Anything else from this source still alerts."]
    devices = list(filter(None, (sender, receiver)))
    return Decision(kind="mute", summary=summary, lines=lines, devices=devices, until=until), Effect([rule])


def maintenance(db: sqlite3.Connection, action: Maintenance, id: int, now: int) -> tuple[Decision, Effect]:
    starts, until = now if action.starts is None else round(action.starts * SECOND), round(action.until * SECOND)
    if not 0 < until - starts <= LONGEST_WINDOW_S * SECOND:
        raise InputError("a maintenance window must end after it starts, and within 31 days")
    _check_room(db, now)
    known = queries.records(db)
    machine, *controllers = (_device(known, typed) for typed in (action.machine, *action.controllers))
    if machine in controllers:
        raise InputError(f"{action.machine} is given both as a controller and as the machine that works on it")
    if _is_controller(machine) and all(
        isinstance(each, DeviceRecord) and each.shown_kind in ("pc", "hmi") for each in controllers
    ):
        raise InputError(
            f"{action.machine} is a controller and {action.controllers[0]} is none: "
            "name the controllers first, and after --by the machine that works on them"
        )
    if strangers := [each for each in controllers if isinstance(each, str) and MAC.fullmatch(each)]:
        raise InputError(f"no device is known as {strangers[0]}: give the controller's address")
    ids = tuple(dict.fromkeys(each.id for each in controllers if isinstance(each, DeviceRecord)))
    addresses = tuple(each for each in controllers if isinstance(each, str)) or None
    by, *names = (each if isinstance(each, str) else each.label for each in (machine, *controllers))
    note = f"maintenance of {', '.join(dict.fromkeys(names))} by {by}"
    common = {"note": note, "starts": starts, "expires": _moment(until), "decision": id}
    to = {"receivers": ids, "destination": addresses}
    sender = {"source": machine} if isinstance(machine, str) else {"senders": (machine.id,)}
    scopes = [
        {"family": PLANNED_WORK, **sender, **to},
        {"family": "malfunction", **to},  # its clients find it down ...
        {"family": "malfunction", "senders": ids, "source": addresses},  # ... and it falls silent
    ]
    times = f"from {local_time(starts / SECOND, MINUTES)} until {local_time(until / SECOND, MINUTES)}"
    lines = [
        f"Commands from {by} are recorded with their packets, and page nobody. Anyone else's still do.",
        "One summary is sent at the end, and says if a controller was left stopped.",
        *(f"{each} has not been seen on the network yet." for each in (machine, *controllers) if isinstance(each, str)),
    ]
    summary = f"{note[0].upper()}{note[1:]}, {times}"
    decision = Decision(kind="maintenance", summary=summary, lines=lines, devices=list(ids), starts=starts, until=until)
    return decision, Effect([DecidedRule(**common, **scope) for scope in scopes])  # type: ignore[arg-type]


def window_summary(db: sqlite3.Connection, window: Decision, rule: DecidedRule, ended: int) -> Event:
    """What was done in a maintenance window, and what it has left in a bad state."""
    hidden = db.execute("SELECT id FROM incidents WHERE muted = ? ORDER BY end", (str(rule),)).fetchall()
    alerts = [queries.alert(db, id) for (id,) in hidden]
    done: dict[str, list[str]] = {}
    stopped = []
    for alert in alerts:
        ours = alert["rimewatch"]
        name = ours.get("dest_name") or alert["dest_ip"]
        done.setdefault(name, []).extend(command["action"] for command in ours.get("commands", ()))
        if ours.get("last_told") == "stop" and _is_stopped(db, alert["dest_ip"]):
            stopped.append(name)
    silent = [
        record.label
        for (id,) in db.execute("SELECT DISTINCT src_device FROM incidents WHERE muted = ?", (str(rule),))
        if id in window.devices
        for record in queries.records(db, id)
        if ended - record.last_seen > 120 * SECOND
    ]
    faults = [f"{name} was left stopped" for name in dict.fromkeys(stopped)] + [f"{each} is silent" for each in silent]
    told = [f"{name} was told to {', '.join(dict.fromkeys(actions))}" for name, actions in done.items() if actions]
    parts = [*(faults or ["no controller was left stopped"]), *told, f"{counted(len(alerts), 'incident')} recorded"]
    return notice(
        "warning",
        f"{rule.note} has ended: {'; '.join(parts)}",
        kind="maintenance",
        active=bool(faults),
        decision=window.id,
        left_stopped=list(dict.fromkeys(stopped)),
    )


def _is_stopped(db: sqlite3.Connection, address: str) -> bool:
    """Somebody else may have started it again."""
    last = next(last_told(db, address), None)
    return bool(last and last.mode == "stop" and not last.runs_anyway)


def _device(known: list[DeviceRecord], typed: str) -> DeviceRecord | str:
    """Work may be planned before a contractor's laptop has been seen, so an address or a MAC stands for itself."""
    try:
        return look_up(known, typed)
    except InputError:
        with contextlib.suppress(ValueError):
            return typed.strip() if MAC.fullmatch(typed.strip()) else str(ip_address(typed.strip()))
        raise


def _is_controller(device: DeviceRecord | str) -> bool:
    return isinstance(device, DeviceRecord) and device.shown_kind == "controller"


def _label(db: sqlite3.Connection, id: str | None, otherwise: str) -> str:
    return next((record.label for record in queries.records(db, id)), otherwise) if id else otherwise


def _moment(stamp: int | None) -> str | None:
    return None if stamp is None else datetime.fromtimestamp(stamp / SECOND, UTC).isoformat()


def _check_room(db: sqlite3.Connection, now: int) -> None:
    if len(queries.in_force(db, now)) >= MAX_IN_FORCE:
        raise InputError(f"{MAX_IN_FORCE:,} rules and windows are in force already; undo some")
