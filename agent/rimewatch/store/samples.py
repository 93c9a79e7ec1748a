"""The feature rows that the models keep, and their export with the operator's verdicts."""

import codecs
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from rimewatch.detect.model.kept_rows import ORDINARY, Kept
from rimewatch.errors import InputError
from rimewatch.store import queries

FORMAT = 1
MAX_BYTES = 200 << 20
Verdict = Literal["false_alarm", "handled", "ordinary"]


class Group(msgspec.Struct):
    """The rows of one incident, or of ordinary traffic. They hold counts and sizes, and no address, name or payload."""

    verdict: Verdict
    incident: str
    family: str
    model: str
    features: list[str]
    rows: list[list[float]]


class Feedback(msgspec.Struct, kw_only=True):
    rimewatch_feedback: int = FORMAT
    groups: list[Group]


def save(db: sqlite3.Connection, kept: Sequence[Kept], stamp: int) -> None:
    rows = [(*each[:3], stamp, ",".join(each.features), each.values.astype("<f4").tobytes()) for each in kept]
    db.executemany("REPLACE INTO samples VALUES (?, ?, ?, ?, ?, ?)", rows)


def export(db: sqlite3.Connection) -> Feedback:
    """An incident's verdict is the latest `ack` that has not been undone."""
    verdicts: dict[str, Verdict] = {ORDINARY: "ordinary"}
    for (entry,) in db.execute("SELECT entry FROM decisions WHERE kind = 'ack' AND undone_by IS NULL ORDER BY id"):
        decision = msgspec.json.decode(entry, type=queries.Decision)
        verdicts[str(decision.incident)] = "false_alarm" if decision.false_alarm else "handled"
    groups = []
    for incident, model, family, _, names, values in db.execute("SELECT * FROM samples ORDER BY stamp"):
        if incident in verdicts:
            features = names.split(",")
            rows = np.frombuffer(values, "<f4").reshape(-1, len(features)).astype(float).round(4).tolist()
            groups.append(Group(verdicts[incident], incident, family, model, features, rows))
    return Feedback(groups=groups)


def is_feedback(path: Path) -> bool:
    """Of the inputs of a retraining, only feedback is JSON. Its keys may have been sorted on the way."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(100).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")


def read(path: Path) -> Feedback:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB")
    try:
        fields = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict)
        if (found := fields.get("rimewatch_feedback")) is None:
            raise InputError(f"{path}: not a file of `rimewatch feedback`")
        if found != FORMAT:
            raise InputError(f"{path}: feedback format {found!r}; this release reads {FORMAT}")
        feedback = msgspec.convert(fields, Feedback)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{path}: {error}") from None
    if any(len(row) != len(group.features) for group in feedback.groups for row in group.rows):
        raise InputError(f"{path}: a row does not have one value for each feature")
    return feedback
