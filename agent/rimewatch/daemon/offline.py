"""The store of a sensor that does not run: opened by a command, and changed by the code that the daemon uses."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rimewatch.daemon.places import Places, claim
from rimewatch.decisions.actions import Action
from rimewatch.errors import InputError
from rimewatch.store import database
from rimewatch.store.queries import Decision

if TYPE_CHECKING:
    from rimewatch.store.keeper import Keeper


def has_state(folder: Path) -> bool:
    """Whether a daemon of any release has kept its state here. A baseline alone may be anybody's."""
    from rimewatch.store.migration import DAEMONS_FILES

    return any(os.path.exists(folder / name) for name in (database.FILE_NAME, *DAEMONS_FILES))


@contextlib.contextmanager
def reading(places: Places) -> Iterator[sqlite3.Connection]:
    """The store, for a command. What an earlier release has left is migrated first."""
    if not os.path.exists(places.state / database.FILE_NAME) and os.access(places.state, os.W_OK):
        from rimewatch.store.migration import has_old_state

        if has_old_state(places.state, places.logs):
            with contextlib.suppress(BlockingIOError), _opened(places):
                pass
    with database.reading(places.state) as db:
        yield db


def decide(places: Places, actions: Sequence[Action], by: str, preview: bool) -> list[Decision]:
    """In order, up to the first that is refused. The site is loaded once for them all."""
    from rimewatch.decisions.desk import Desk
    from rimewatch.decisions.plan import plan

    with reading(places) as db:
        if preview:
            return [plan(db, action, by, time.time_ns() // 1000)[0] for action in actions]
    if not os.access(places.state / database.FILE_NAME, os.W_OK):
        raise InputError(f"{places.state}: the sensor is not running, and this user may only read its state; use sudo")
    try:
        with _opened(places) as keeper:
            desk = Desk(keeper)
            return [desk.decide(action, by, lambda function: function()) for action in actions]
    except BlockingIOError as error:
        raise InputError(f"{places.state}: {error.strerror}, which takes no decisions now; try again") from None


@contextlib.contextmanager
def _opened(places: Places) -> Iterator["Keeper"]:
    from rimewatch.detect.baseline.detector import BaselineDetector
    from rimewatch.detect.detector import Site
    from rimewatch.store.keeper import Keeper
    from rimewatch.views.wording import describe

    with claim(places.state):
        keeper, site = Keeper(places.state, places.logs, describe, live=False), Site([])
        keeper.fill(site)
        # The configuration may not be at hand, but what it said of each device was saved with that device.
        site.devices.configure(tuple({device.known for device in site.devices if device.known}), ())
        if site.baseline is None:
            keeper.configure(None, learn=False)
        site.detectors.append(detector := BaselineDetector(site))
        detector.adopt()
        keeper.start()
        try:
            yield keeper
        finally:
            keeper.close()
