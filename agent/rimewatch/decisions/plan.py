"""Works out from the store what an action would do. It changes nothing, so it is also the preview."""

import sqlite3

import msgspec

from rimewatch.decisions import accept, devices, models, silence
from rimewatch.decisions.actions import (
    Ack,
    Action,
    AddModel,
    EditDevices,
    Maintenance,
    Mute,
    Note,
    Promote,
    Rollback,
    Running,
    Undo,
)
from rimewatch.decisions.effects import Effect
from rimewatch.errors import InputError
from rimewatch.store import queries
from rimewatch.store.queries import Decision


def plan(db: sqlite3.Connection, action: Action, by: str, now: int) -> tuple[Decision, Effect]:
    (id,) = db.execute("SELECT coalesce(max(id), 0) + 1 FROM decisions").fetchone()
    typed = getattr(action, "incident", None)
    incident = None if typed is None else queries.incident(db, typed)
    match action:
        case Ack() if incident:
            verdict = "a false alarm" if action.false_alarm else "handled"
            summary = f"Mark {incident.short_id} as {verdict}: {incident.headline}"
            lines = ["It comes back if it has news. Later incidents like it still alert."]
            decision, effect = Decision(kind="ack", summary=summary, lines=lines), Effect()
            decision.false_alarm = action.false_alarm
        case Note() if incident:
            if not action.note.strip():
                raise InputError("the note is empty")
            decision, effect = Decision(kind="note", summary=f"Add a note to {incident.short_id}"), Effect()
        case Running() if incident:
            if queries.alert(db, incident.id)["rimewatch"].get("last_told") != "stop":
                raise InputError("that incident left no controller stopped")
            decision, effect = Decision(kind="running", summary=f"Take {incident.target} as running again"), Effect()
        case Mute() if incident:
            decision, effect = silence.mute(db, action, incident, id, now)
        case Maintenance():
            decision, effect = silence.maintenance(db, action, id, now)
        case EditDevices():
            decision, effect = devices.edit(db, action)
        case AddModel() | Promote() | Rollback():
            decision, effect = models.plan(db, action)
        case Undo():
            decision, effect = _undo(db, action)
        case _:
            decision, effect = accept.plan(db, action, incident, id, now)
    decision.id, decision.stamp, decision.by, decision.note = id, now, by, action.note.strip()
    if incident:
        decision.incident = incident.id
        if isinstance(action, Ack | Mute):
            effect.handled[incident.id] = incident.handled, id
    return decision, effect


def _undo(db: sqlite3.Connection, action: Undo) -> tuple[Decision, Effect]:
    old = queries.decision(db, action.decision)
    if old.undone_by:
        raise InputError(f"decision {old.id} was undone already, by decision {old.undone_by}")
    if old.undoes:
        raise InputError(f"decision {old.id} is an undo; to bring back decision {old.undoes}, make it again")
    (saved,) = db.execute("SELECT effect FROM decisions WHERE id = ?", (old.id,)).fetchone()
    effect = msgspec.json.decode(saved, type=Effect).reverse()
    if effect.patches and queries.baseline_id(db) != effect.baseline[0]:
        raise InputError(f"decision {old.id} changed a baseline that is no longer in use")
    if effect.models and queries.lineup(db) != effect.models[0]:
        raise InputError(f"the models have changed again since decision {old.id}; undo that first")
    for incident, (before, after) in effect.handled.items():
        if after and db.execute("SELECT undone_by FROM decisions WHERE id = ?", (after,)).fetchone() != (None,):
            effect.handled[incident] = before, None
    summary = f"Undo decision {old.id}: {old.summary}"
    return Decision(kind="undo", summary=summary, incident=old.incident, devices=old.devices, undoes=old.id), effect
