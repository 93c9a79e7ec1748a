"""Who may use the console: users, their sessions and browsers, and read-only tokens. Only hashes are stored."""

import contextlib
import hashlib
import os
import re
import secrets
import sqlite3
import time
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from werkzeug.security import check_password_hash, generate_password_hash

from rimewatch.errors import InputError
from rimewatch.files import make_folder
from rimewatch.times import DAY, HOUR

FILE_NAME = "accounts.db"
FORMAT = 1
HASH = "pbkdf2:sha256:600000"  # scrypt's usual 32 MB would double the console's memory
SHORTEST_PASSWORD, LONGEST_PASSWORD = 8, 256
NAME = re.compile(r"\w[\w.@-]{0,63}")
MAX_KEYS = 50  # of one kind for one user; the oldest go first

KeyKind = Literal["session", "browser", "link"]
LIFETIME_S: dict[KeyKind, float] = {"session": 30 * DAY, "browser": 365 * DAY, "link": HOUR}

SCHEMA = f"""
CREATE TABLE IF NOT EXISTS users (name TEXT PRIMARY KEY COLLATE NOCASE, password TEXT NOT NULL, viewer INT NOT NULL);
CREATE TABLE IF NOT EXISTS keys (digest BLOB PRIMARY KEY, kind TEXT, user TEXT COLLATE NOCASE, expires REAL);
CREATE TABLE IF NOT EXISTS tokens (name TEXT PRIMARY KEY COLLATE NOCASE, digest BLOB NOT NULL UNIQUE);
CREATE TABLE IF NOT EXISTS guide (step TEXT PRIMARY KEY);
PRAGMA user_version = {FORMAT};
"""


class User(NamedTuple):
    name: str
    viewer: bool


class Accounts:
    """Every call reads the file afresh, so that what `console user` changes holds at once.

    A *key* is a random secret that stands for a user: a session, the mark of a browser that has logged in before,
    or a link that logs in once.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / FILE_NAME

    def users(self) -> list[User]:
        with self._open() as db:
            return [User(name, bool(viewer)) for name, viewer in db.execute("SELECT name, viewer FROM users")]

    def user(self, name: str) -> User | None:
        return next((each for each in self.users() if each.name.lower() == name.lower()), None)

    def set_user(self, name: str, password: str, *, viewer: bool) -> None:
        """Add a user or replace one, whose sessions end."""
        check_name(name)
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
            raise InputError(f"a password needs {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters")
        hashed = generate_password_hash(_normal(password), HASH)
        with self._open(create=True) as db:
            db.execute("REPLACE INTO users VALUES (?, ?, ?)", (name, hashed, viewer))
            db.execute("DELETE FROM keys WHERE user = ? AND kind != 'browser'", (name,))

    def remove_user(self, name: str) -> None:
        with self._open() as db:
            db.execute("DELETE FROM keys WHERE user = ?", (name,))
            if not db.execute("DELETE FROM users WHERE name = ?", (name,)).rowcount:
                raise InputError(f"{name}: no such user")

    def check_password(self, name: str, password: str) -> User | None:
        """An unknown name takes as long to refuse as a wrong password."""
        with self._open() as db:
            row = db.execute("SELECT name, viewer, password FROM users WHERE name = ?", (name,)).fetchone()
        right = check_password_hash(row[2] if row else f"{HASH}$nobody$", _normal(password[: LONGEST_PASSWORD + 1]))
        return User(row[0], bool(row[1])) if right else None

    def new_key(self, kind: KeyKind, user: str) -> str:
        secret, now = secrets.token_urlsafe(32), time.time()
        with self._open() as db:
            db.execute("INSERT INTO keys VALUES (?, ?, ?, ?)", (_digest(secret), kind, user, now + LIFETIME_S[kind]))
            surplus = "SELECT rowid FROM keys WHERE kind = ? AND user = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
            db.execute(f"DELETE FROM keys WHERE expires < ? OR rowid IN ({surplus})", (now, kind, user, MAX_KEYS))
        return secret

    def holder(self, kind: KeyKind, secret: str) -> User | None:
        query = "SELECT name, viewer FROM keys JOIN users ON name = user WHERE digest = ? AND kind = ? AND expires > ?"
        with self._open() as db:
            row = db.execute(query, (_digest(secret), kind, time.time())).fetchone()
        return row and User(row[0], bool(row[1]))

    def drop_key(self, secret: str) -> bool:
        """Whether it was still there."""
        with self._open() as db:
            return db.execute("DELETE FROM keys WHERE digest = ?", (_digest(secret),)).rowcount > 0

    def tokens(self) -> list[str]:
        with self._open() as db:
            return [name for (name,) in db.execute("SELECT name FROM tokens")]

    def new_token(self, name: str) -> str:
        """It replaces any token of that name."""
        check_name(name)
        secret = "rw_" + secrets.token_urlsafe(32)
        with self._open(create=True) as db:
            db.execute("REPLACE INTO tokens VALUES (?, ?)", (name, _digest(secret)))
        return secret

    def remove_token(self, name: str) -> None:
        with self._open() as db:
            if not db.execute("DELETE FROM tokens WHERE name = ?", (name,)).rowcount:
                raise InputError(f"{name}: no such token")

    def token_holder(self, secret: str) -> User | None:
        with self._open() as db:
            row = db.execute("SELECT name FROM tokens WHERE digest = ?", (_digest(secret),)).fetchone()
        return row and User(row[0], viewer=True)

    def guide_steps(self) -> set[str]:
        """Those steps of the first-run guide that have been taken, and leave no other trace."""
        with self._open() as db:
            return {step for (step,) in db.execute("SELECT step FROM guide")}

    def take_guide_step(self, step: str) -> None:
        with self._open() as db:
            db.execute("REPLACE INTO guide VALUES (?)", (step,))

    @contextlib.contextmanager
    def _open(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. Until somebody is added there is no file, and every table reads as empty."""
        if create:
            self._create()
        try:
            with contextlib.closing(sqlite3.connect(self._path if self._path.exists() else ":memory:")) as db, db:
                if (found := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                    raise InputError(f"{self._path}: is of format {found}, from a newer release")
                if not found:
                    db.executescript(SCHEMA)
                yield db
        except sqlite3.DatabaseError as error:
            advice = "" if os.access(self._path, os.W_OK) else "; use sudo"
            raise InputError(f"{self._path}: {error}{advice}") from None

    def _create(self) -> None:
        """The file is for the folder's owner alone, even when root makes it."""
        make_folder(self.folder)
        with contextlib.suppress(FileExistsError):
            self._path.touch(0o600, exist_ok=False)
        if os.geteuid() == 0:
            os.chown(self._path, self.folder.stat().st_uid, -1, follow_symlinks=False)


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise InputError(f"{name!r:.80}: a name is up to 64 letters, digits, dots, dashes or @ signs")


def _normal(password: str) -> str:
    """A phone and a terminal may spell one accented letter differently."""
    return unicodedata.normalize("NFKC", password)


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
