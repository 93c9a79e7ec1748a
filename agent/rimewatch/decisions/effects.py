"""What a decision does, as data. It is worked out from the store, saved in the journal, and reversed for an undo."""

from typing import Any

import msgspec
from msgspec.json import decode, encode

from rimewatch.decisions.actions import Patch
from rimewatch.detect.baseline.baseline import Baseline
from rimewatch.detect.baseline.changes import ChangeLog
from rimewatch.incidents.rules import DecidedRule
from rimewatch.site.record import Notes
from rimewatch.store import rows
from rimewatch.store.queries import Lineup

Tables = dict[str, rows.Rows]
_ABSENT: Any = object()


class Effect(msgspec.Struct, omit_defaults=True):
    rules: list[DecidedRule] = []
    handled: dict[str, tuple[int | None, int | None]] = {}  # by incident: the decision before, and after
    notes: dict[str, tuple[Notes, Notes]] = {}  # by device
    patches: list[Patch] = []
    baseline: tuple[str, str] = ("", "")  # the id of the one that they apply to, and leave
    models: list[Lineup] = []  # before and after

    def reverse(self) -> "Effect":
        return Effect(
            handled={id: (after, before) for id, (before, after) in self.handled.items()},
            notes={id: (after, before) for id, (before, after) in self.notes.items()},
            patches=[Patch(each.table, each.key, each.after, each.before) for each in self.patches],
            baseline=(self.baseline[1], self.baseline[0]),
            models=self.models[::-1],
        )


def tables_of(baseline: Baseline, log: ChangeLog) -> Tables:
    return {"habits": rows.of_baseline(baseline), "changes": rows.of_changes(log)}


def differences(before: Tables, after: Tables) -> list[Patch]:
    return [
        Patch(name, key, *([decode(table[key])] if key in table else [] for table in (before[name], after[name])))
        for name in before
        for key in before[name] | after[name]
        if before[name].get(key) != after[name].get(key)
    ]


def patch_baseline(baseline: Baseline, log: ChangeLog, effect: Effect) -> tuple[Baseline, ChangeLog]:
    tables = tables_of(baseline, log)
    if len(set(effect.baseline)) > 1:  # the site is learned anew, or that is undone
        tables = {"habits": {"baseline": tables["habits"]["baseline"]}, "changes": {}}
    for patch in effect.patches:
        table = tables[patch.table]
        if not patch.after:
            table.pop(patch.key, None)
        elif patch.key in table:
            table[patch.key] = encode(patched(decode(table[patch.key]), *patch.before or [_ABSENT], *patch.after))
        elif not patch.before or len(set(effect.baseline)) > 1:
            table[patch.key] = encode(*patch.after)
    result = rows.baseline_in(tables["habits"])
    return result, rows.changes_in(tables["changes"], result)


def patch_notes(current: Notes, before: Notes, after: Notes) -> Notes:
    """A field that a later decision has changed again stays as it is."""
    fields = zip(*map(msgspec.structs.astuple, (current, before, after)), strict=True)
    return Notes(*(new if now == old else now for now, old, new in fields))


def patched(current: Any, before: Any, after: Any) -> Any:
    """Make to a JSON value the change from `before` to `after`, and keep what else has changed in it since."""
    kind: Any = type(current)
    if before == after:
        return current
    if kind not in (dict, list) or current == before or (after is not _ABSENT and type(after) is not kind):
        return after
    old, new = (value if type(value) is kind else kind() for value in (before, after))
    if kind is list:
        result = [item for item in current if item in new or item not in old]
        result += [item for item in new if item not in old and item not in current]
    else:
        parts = {key: patched(*(each.get(key, _ABSENT) for each in (current, old, new))) for key in current | new}
        result = {key: value for key, value in parts.items() if value is not _ABSENT}  # type: ignore[assignment]
    return _ABSENT if after is _ABSENT and not result else result
