"""Opening `state.db`: to read, with no right to write anything; or as its one writer."""

import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import msgspec

from rimewatch.errors import InputError
from rimewatch.files import create
from rimewatch.store.schema import TABLES, VERSION

FILE_NAME = "state.db"
COPY_NAME = "state.db.good"
DAMAGED_NAME = "state.db.damaged"
CACHE_KB = 512
ROWS_AT_ONCE = 32
PRECIOUS = dict.fromkeys(("devices", "habits", "changes", "memory", "sensor"), "key") | {"decisions": "id"}


class Damaged(InputError):
    pass


@contextlib.contextmanager
def reading(folder: Path, name: str = FILE_NAME, *, frugal: bool = False) -> Iterator[sqlite3.Connection]:
    """One consistent view of a state folder's store. Open it for each command or page, as it sees no later write.

    A `frugal` one has a small cache, and spills a large sort to a temporary file.
    """
    path = folder.absolute() / name
    if not os.access(path, os.R_OK):
        if os.path.exists(path) or (os.path.exists(folder) and not os.access(folder, os.X_OK)):
            raise InputError(f"{folder}: permission denied; use sudo, or join the group `rimewatch`")
        raise InputError(f"{folder}: no sensor has kept its state here (see `systemctl status rimewatch`)")
    # With no log beside it the file is whole, and SQLite must not try to make one.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, isolation_level=None)) as db:
            db.executescript("PRAGMA cache_size = -128" if frugal else "PRAGMA temp_store = MEMORY")
            db.execute("BEGIN")
            _check_version(db, path)
            if not _has_writer(folder):
                _show_open_as_interrupted(db)
            yield db
    except (sqlite3.Error, msgspec.DecodeError, UnicodeDecodeError) as error:
        if is_damage(error) or not isinstance(error, sqlite3.Error):
            raise Damaged(f"{path}: {error}; the sensor goes back to its last good copy when it starts") from None
        raise InputError(f"{path}: {error}") from None


def connect(path: Path) -> sqlite3.Connection:
    """The writer's connection. The file and its tables are made if need be."""
    if not path.exists():
        os.close(create(path))  # with our mode and the folder's owner, which SQLite gives to its log too
    db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        _check_version(db, path)
        db.executescript(
            f"""PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; PRAGMA cache_size = -{CACHE_KB};
            PRAGMA journal_size_limit = {4 << 20}; PRAGMA temp_store = MEMORY;
            BEGIN IMMEDIATE; {TABLES} PRAGMA user_version = {VERSION}; COMMIT;"""
        )
    except BaseException:
        db.close()
        raise
    return db


def close(db: sqlite3.Connection, folder: Path) -> None:
    """Empty the log, but leave its files: a reader who may not write cannot make them, and needs them for its locks."""
    with contextlib.closing(db), contextlib.suppress(sqlite3.Error, InputError):
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with reading(folder):  # only the last connection removes them, and one that reads cannot
            db.close()


def copy(source: sqlite3.Connection, path: Path) -> None:
    """Write a whole store to one file, which holds either its old content or all of the new."""
    draft = path.with_name(f".{path.name}.new")
    os.close(create(draft))
    try:
        with contextlib.closing(sqlite3.connect(draft)) as target:
            target.execute("PRAGMA journal_mode = OFF")
            source.backup(target)
            target.execute("PRAGMA journal_mode = DELETE")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def refresh_copy(db: sqlite3.Connection, path: Path) -> None:
    """Bring the small tables of a copy up to date, writing only the rows that differ."""
    db.execute("ATTACH ? AS good", (str(path),))
    try:
        with db:
            db.execute("BEGIN")
            for table, key in PRECIOUS.items():
                db.execute(f"DELETE FROM good.{table} WHERE {key} NOT IN (SELECT {key} FROM main.{table})")
                db.execute(f"REPLACE INTO good.{table} SELECT * FROM main.{table} EXCEPT SELECT * FROM good.{table}")
            ours = "(SELECT handled FROM main.incidents AS live WHERE live.id = copy.id)"
            db.execute(f"UPDATE good.incidents AS copy SET handled = {ours} WHERE handled IS NOT {ours}")
    finally:
        db.execute("DETACH good")


def insert(db: sqlite3.Connection, statement: str, rows: Iterable[Sequence[object]]) -> None:
    """Run a statement in which `{}` stands for rows of VALUES.

    `executemany` gives up the interpreter's lock for each row, and must then take it back from the capture loop.
    """
    rows = iter(rows)
    while some := list(islice(rows, ROWS_AT_ONCE)):
        row = f"({','.join('?' * len(some[0]))})"
        if len(some) < ROWS_AT_ONCE:  # each length would be a statement to prepare and keep
            db.executemany(statement.format(row), some)
        else:
            db.execute(statement.format(",".join([row] * ROWS_AT_ONCE)), list(chain.from_iterable(some)))


def check(db: sqlite3.Connection) -> None:
    if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(verdict.splitlines()[-1])


def is_damage(error: BaseException | None) -> bool:
    """As opposed to a full disk, a lock or a fault in a statement, for which sqlite3 has subclasses."""
    return type(error) is sqlite3.DatabaseError


def recover(folder: Path) -> str:
    """Set a damaged store aside, and put the last good copy in its place. Returns the trouble to report."""
    path = folder / FILE_NAME
    for suffix in ("-shm", "-wal", ""):
        with contextlib.suppress(FileNotFoundError):
            os.replace(f"{path}{suffix}", f"{folder / DAMAGED_NAME}{suffix}")
    trouble = f"{path} was damaged, and is set aside as {DAMAGED_NAME}"
    try:
        with reading(folder, COPY_NAME) as good:
            check(good)
            copy(good, path)
    except InputError:
        return f"{trouble}; there was no good copy"
    return f"{trouble}; the last good copy is in use, which may lack the latest incidents and traffic"


def _has_writer(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def _show_open_as_interrupted(db: sqlite3.Connection) -> None:
    """A sensor that was killed could not mark them so."""
    if names := [row[1] for row in db.execute("PRAGMA table_info(incidents)")]:
        columns = ", ".join(
            "replace(state, 'open', 'interrupted') AS state" if each == "state" else each for each in names
        )
        db.execute(f"CREATE TEMP VIEW incidents AS SELECT {columns} FROM main.incidents")


def _check_version(db: sqlite3.Connection, path: Path) -> None:
    if (version := db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
        raise InputError(f"{path}: has format {version}, from a newer Rimewatch; this one reads format {VERSION}")
