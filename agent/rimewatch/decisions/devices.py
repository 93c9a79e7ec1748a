"""Naming, marking and retiring devices."""

import contextlib
import sqlite3
from collections.abc import Sequence

from msgspec.structs import replace

from rimewatch.decisions.actions import DeviceEdit, EditDevices
from rimewatch.decisions.effects import Effect
from rimewatch.errors import InputError
from rimewatch.site.kinds import KINDS
from rimewatch.site.record import DeviceRecord, Notes, look_up
from rimewatch.store import queries
from rimewatch.store.queries import Decision
from rimewatch.text import counted

MAX_LINES = 50
SHARED = ("zone", "owner")  # devices are grouped by these


def edit(db: sqlite3.Connection, action: EditDevices) -> tuple[Decision, Effect]:
    known = {record.id: record for record in queries.records(db)}
    effect, changes, overruled = Effect(), [], []
    spellings = {name: _spellings(known, action.edits, name) for name in SHARED}
    for each in action.edits:
        try:
            record = known.get(each.device) or look_up(known.values(), each.device)
            before = effect.notes[record.id][1] if record.id in effect.notes else record.notes
            given = _given(each, before, spellings)
        except InputError as error:
            raise InputError(f"{each.place}: {error}" if each.place else str(error)) from None
        if given:
            effect.notes[record.id] = record.notes, (after := replace(before, **given))
            changes.append(f"{record.label}: {', '.join(_in_words(*field) for field in given.items())}")
            overruled += _overruled(record, after, given)
    if len(changes) == 1:
        summary, lines = changes[0], overruled
    else:
        summary = f"Change {counted(len(effect.notes), 'device')}" if changes else "Nothing to change"
        lines = (overruled + changes)[:MAX_LINES]
    return Decision(kind="device", summary=summary, lines=lines, devices=list(effect.notes)), effect


def _spellings(known: dict[str, DeviceRecord], edits: Sequence[DeviceEdit], name: str) -> dict[str, str]:
    """How zones or owners are written, by their lower case. One that all its devices give up can be written anew."""
    edited = set()
    for each in edits:
        if getattr(each, name) is not None:
            with contextlib.suppress(InputError):  # reported with its place, when the edit is made
                edited.add((known.get(each.device) or look_up(known.values(), each.device)).id)
    staying = (getattr(record.stated, name) for id, record in known.items() if id not in edited)
    return {value.casefold(): value for value in staying}


def _given(edit: DeviceEdit, before: Notes, spellings: dict[str, dict[str, str]]) -> dict[str, str | bool]:
    """The fields that would change. A zone or owner takes the letter case that it has already."""
    given = {name: value for name in Notes.__struct_fields__ if (value := getattr(edit, name)) is not None}
    for name, value in given.items():
        if isinstance(value, str):
            given[name] = value = " ".join(value.split())
            if not value.isprintable():
                raise InputError(f"the {name} must be printable text")
            if name in spellings:
                given[name] = spellings[name].setdefault(value.casefold(), value)
    if kind := given.get("kind"):
        codes = {text.casefold(): code for code, title in KINDS.items() for text in (title, code)}
        if str(kind).casefold() not in codes:
            raise InputError(f"{kind} is no kind of device: give one of {', '.join(KINDS)}")
        given["kind"] = codes[str(kind).casefold()]
    return {name: value for name, value in given.items() if value != getattr(before, name)}


def _in_words(name: str, value: str | bool) -> str:
    if isinstance(value, bool):
        return name if value else f"not {name}"
    return f'{name} "{value}"' if value else f"no {name} of yours"


def _overruled(record: DeviceRecord, notes: Notes, given: dict[str, str | bool]) -> list[str]:
    stated = notes.under(record.known)
    return [
        f"{record.label}: the configuration's `{name}` still wins"
        for name, value in given.items()
        if getattr(stated, name) != value
    ]
