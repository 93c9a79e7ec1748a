"""Decisions about which models run. They name folders under `models/` in the state, which `model add` fills."""

import sqlite3

import msgspec

from rimewatch.decisions.actions import AddModel, Promote, Rollback
from rimewatch.decisions.effects import Effect
from rimewatch.errors import InputError
from rimewatch.store import queries
from rimewatch.store.queries import Decision, Lineup

REMEMBERED = 5  # models to roll back to


def plan(db: sqlite3.Connection, action: AddModel | Promote | Rollback) -> tuple[Decision, Effect]:
    old = queries.lineup(db)
    lines = ["Flows and open incidents carry over, and no packet is lost."]
    if isinstance(action, Rollback):
        if not old.earlier:
            raise InputError("there is nothing to roll back: the configured model is the one in use")
        new = Lineup(old.earlier[-1], old.shadow, old.earlier[:-1])
        summary = f"Go back from the model {old.live} to {new.live or 'the configured one'}"
    elif isinstance(action, AddModel) and action.shadow:
        new, summary = msgspec.structs.replace(old, shadow=action.name), f"Try the model {action.name} as a shadow"
        lines = ["Its incidents reach no destination. `rimewatch model status` compares them with the live model's."]
    else:
        if not (name := action.name if isinstance(action, AddModel) else old.shadow):
            raise InputError("there is no shadow to promote; add one with `rimewatch model add BUNDLE --shadow`")
        if name == old.live and not old.shadow:
            raise InputError(f"{name} is the live model already")
        earlier = old.earlier if name == old.live else [*old.earlier, old.live]
        del earlier[1:-REMEMBERED]  # the first is the configured model
        new = Lineup(name, None if name == old.shadow else old.shadow, earlier)
        summary = f"Use the model {name} in place of {old.live or 'the configured one'}"
    return Decision(kind="model", summary=summary, lines=lines), Effect(models=[old, new])
