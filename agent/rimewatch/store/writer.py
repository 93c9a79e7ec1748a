"""The one writer of `state.db`, on a thread of its own, so that capture never waits for the disk."""

import contextlib
import logging
import math
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rimewatch.errors import InputError
from rimewatch.store import database, schema

log = logging.getLogger(__name__)

Job = Callable[[sqlite3.Connection], object]

MAX_WAITING = 2000  # jobs of one kind
GATHER_S = 0.2  # so that a burst is one transaction
RETRY_S = 5
TRIM_S, TRIM_JOBS = 3600, 2000  # whichever comes first
COPY_BYTES_A_DAY = 20 << 20  # a large store is copied less often, as the disk may be an SD card
DAMAGE_TOLD_S = 86400
CLOSE_S = 8
DISK_FAULTS = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN}


class Work(NamedTuple):
    job: Job
    kind: str
    saved: threading.Event | None
    weight: int


def _is_the_disks(error: Exception) -> bool:
    return database.is_damage(error) or getattr(error, "sqlite_errorcode", 0) & 0xFF in DISK_FAULTS


class Writer:
    """`live` is false in a replay, which waits for room rather than lose work, and whose old stamps are not aged."""

    def __init__(self, folder: Path, *, live: bool = True) -> None:
        self.folder, self._live = folder, live
        self.lost: Counter[str] = Counter()  # by kind of job, and `trimmed` for the rows that a cap cost
        self.is_whole = True  # false after damage, until whoever mirrors its memory here has sent it all again
        self._failure: str | None = None
        self._uncopied: str | None = None
        self._copy_due = -math.inf
        self._damage, self._damaged_at = "", -math.inf
        self._db: sqlite3.Connection | None = None
        self._waiting: list[Work] = []
        self._counts: Counter[str] = Counter()
        self._turn = threading.Condition()
        self._hurry = threading.Event()
        self._closing = False
        self._chore: Callable[[], None] | None = None
        self._trimmed_at, self._untrimmed = -math.inf, 0
        self._thread = threading.Thread(target=self._run, name="store", daemon=True)

    def start(self) -> None:
        if not self._closing:
            self._thread.start()

    def give_up(self, trouble: str) -> None:
        """Before `start`: never touch the file."""
        self._failure, self._closing = trouble, True

    def submit(self, job: Job, kind: str, saved: threading.Event | None = None, *, weight: int = 1) -> None:
        """Have `job(db)` run soon inside a transaction, in the order given. It must not commit.

        It runs on another thread, and again after a failure, so give it data that nothing else will change.
        `saved` is set once the work would outlast a power cut. A job with a `weight` takes the room of so many.
        """
        with self._turn:
            while not self._live and not self._failure and self._counts[kind] >= MAX_WAITING:
                self._hurry.set()
                self._turn.wait(1)
            if self._counts[kind] >= MAX_WAITING:
                self.lost[kind] += 1
                return
            self._counts[kind] += weight
            self._waiting.append(Work(job, kind, saved, weight))
            if saved:
                self._hurry.set()
            self._turn.notify_all()

    def delegate(self, chore: Callable[[], None]) -> None:
        """Have something done that may wait for the disk, but needs no transaction. Only the latest waits."""
        with self._turn:
            self._chore = chore
            self._turn.notify_all()

    @property
    def is_failing(self) -> bool:
        return self._failure is not None

    def troubles(self) -> dict[str, str]:
        recent = time.monotonic() - self._damaged_at < DAMAGE_TOLD_S
        troubles = {"unsaved": self._failure, "damaged": self._damage if recent else None, "uncopied": self._uncopied}
        return {kind: text for kind, text in troubles.items() if text}

    def recover(self) -> None:
        """Go back to the last good copy."""
        self._disconnect()
        self._damage, self._damaged_at, self.is_whole = database.recover(self.folder), time.monotonic(), False

    def close(self) -> None:
        """Write what is waiting. A daemon does not wait long for a disk that hangs."""
        with self._turn:
            self._closing = True
            self._hurry.set()
            self._turn.notify_all()
        if self._thread.is_alive():
            self._thread.join(CLOSE_S if self._live else None)

    def _run(self) -> None:
        closing = False
        while not closing:
            with self._turn:
                self._turn.wait_for(lambda: self._waiting or self._closing or self._chore)
            self._do_chore()
            if not (self._waiting or self._closing):
                continue
            self._hurry.wait(RETRY_S if self._failure else GATHER_S)
            with self._turn:
                self._hurry.clear()
                batch, closing = self._waiting.copy(), self._closing
            self._do_chore()
            if self._attempt(batch):
                self._done(batch)
                self._keep_copy(closing or any(work.saved and work.kind == "state" for work in batch))
        if self._db:
            database.close(self._db, self.folder)

    def _do_chore(self) -> None:
        chore, self._chore = self._chore, None
        try:
            if chore:
                chore()
        except Exception:
            log.exception("a chore of the store failed")

    def _attempt(self, batch: list[Work]) -> bool:
        path = self.folder / database.FILE_NAME
        try:
            try:
                self._write(self._connection(), batch)
            except sqlite3.DatabaseError as error:
                if not database.is_damage(error):
                    raise
                self.recover()
                self._write(self._connection(), batch)
        except (sqlite3.Error, OSError, InputError) as error:
            self._disconnect()
            cause = error if isinstance(error, InputError) else f"{path}: {getattr(error, 'strerror', error)}"
            self._failure = f"{cause}, so incidents, decisions and what is learned are not being saved"
            return False
        self._failure = None
        return True

    def _connection(self) -> sqlite3.Connection:
        path = self.folder / database.FILE_NAME
        if self._db and not path.exists():  # deleted under us
            self.recover()
        if not self._db:
            self._db = database.connect(path)
            if not self._failure:
                database.check(self._db)
        return self._db

    def _disconnect(self) -> None:
        db, self._db = self._db, None
        if db:
            db.close()

    def _write(self, db: sqlite3.Connection, batch: list[Work]) -> None:
        db.execute(f"PRAGMA synchronous = {'FULL' if any(work.saved for work in batch) else 'NORMAL'}")
        db.execute("BEGIN IMMEDIATE")
        try:
            for work in batch:
                work.job(db)
        except Exception as error:
            if _is_the_disks(error):
                raise
            db.rollback()
            db.execute("BEGIN IMMEDIATE")
            self._write_singly(db, batch)
        self._untrimmed += len(batch)
        if time.monotonic() - self._trimmed_at >= TRIM_S or self._untrimmed >= TRIM_JOBS:
            self._trimmed_at, self._untrimmed = time.monotonic(), 0
            self.lost["trimmed"] += schema.trim(db, time.time_ns() // 1000 if self._live else None)
        db.execute("COMMIT")

    def _write_singly(self, db: sqlite3.Connection, batch: list[Work]) -> None:
        """A fault of ours must not hold up the rest. Savepoints are kept for this, as they hold pages in memory."""
        for work in batch:
            db.execute("SAVEPOINT job")
            try:
                work.job(db)
            except Exception as error:
                if _is_the_disks(error):
                    raise
                log.exception("%s could not be saved", work.kind)
                db.execute("ROLLBACK TO job")
                self.lost[work.kind] += 1
            db.execute("RELEASE job")

    def _done(self, batch: list[Work]) -> None:
        with self._turn:
            del self._waiting[: len(batch)]
            for work in batch:
                self._counts[work.kind] -= work.weight
            self._turn.notify_all()
        for work in batch:
            if work.saved:
                work.saved.set()

    def _keep_copy(self, at_once: bool) -> None:
        """Copy the whole store about daily, and `at_once` the small tables that nobody could make again."""
        db, path, now = self._db, self.folder / database.COPY_NAME, time.monotonic()
        if not db or not (at_once or now >= self._copy_due) or not (self._live or path.exists()):
            return
        self._copy_due = now + TRIM_S
        try:
            row = db.execute("SELECT value FROM sensor WHERE key = 'copied'").fetchone()
            days = max((self.folder / database.FILE_NAME).stat().st_size / COPY_BYTES_A_DAY, 1)
            if row and path.exists() and 0 <= time.time() - int(row[0]) < days * 86400:
                with contextlib.suppress(sqlite3.Error):  # the fault may lie in the copy, which is then made anew
                    database.refresh_copy(db, path)
                    self._uncopied = None
                    return
            database.check(db)
            db.execute("REPLACE INTO sensor VALUES ('copied', ?)", (int(time.time()),))
            database.copy(db, path)
            self._uncopied = None
        except (sqlite3.Error, OSError) as error:
            self._uncopied = f"{path}: no copy of the state could be made: {getattr(error, 'strerror', error)}"
            if database.is_damage(error):
                self._disconnect()  # so that the next write checks the file, and recovers
