"""Hands decisions to the sensor. With none running a child process applies them, since that loads the detectors."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from rimewatch.daemon import control
from rimewatch.daemon.places import Places
from rimewatch.decisions.actions import Action
from rimewatch.errors import InputError
from rimewatch.store.queries import Decision


class Job(msgspec.Struct):
    folders: list[str]
    actions: list[Action]
    by: str
    preview: bool


def decide(places: Places, actions: Sequence[Action], by: str, *, preview: bool) -> list[Decision]:
    """In order, up to the first that is refused."""
    job = msgspec.json.encode(Job(list(map(str, places)), list(actions), by, preview))
    try:
        msgspec.json.decode(job, type=Job)
    except msgspec.ValidationError:
        raise InputError("a name may have up to 63 characters, and a note 1,000") from None
    with contextlib.suppress(control.NoDaemon):
        requests = (control.Request("preview" if preview else "decide", action, by) for action in actions)
        return [msgspec.convert(control.ask(places.socket, request), Decision) for request in requests]
    if not os.access(places.state, os.W_OK):
        raise InputError("nothing can be decided here while the sensor is not running")
    child = subprocess.run([sys.executable, "-Pm", __name__], input=job, stdout=subprocess.PIPE, check=True)
    answer = msgspec.json.decode(child.stdout, type=list[Decision] | str)
    if isinstance(answer, str):
        raise InputError(answer)
    return answer


def _apply(job: Job) -> list[Decision] | str:
    from rimewatch.daemon import offline

    places = Places(*map(Path, job.folders))
    try:
        return offline.decide(places, job.actions, job.by, job.preview)
    except InputError as error:
        return str(error)


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(_apply(msgspec.json.decode(sys.stdin.buffer.read(), type=Job))))
