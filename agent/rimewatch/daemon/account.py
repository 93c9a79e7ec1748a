"""Acting as the service's user, so that root's `check` fails where the service would."""

import contextlib
import os
import pwd
from collections.abc import Iterator
from pathlib import Path

import msgspec

from rimewatch.config import Config, texts_in
from rimewatch.daemon.places import SOCKET_NAME
from rimewatch.errors import InputError

SERVICE_USER = "rimewatch"
HIDDEN = ("/home/", "/root/", "/run/user/", "/tmp/", "/var/tmp/")  # by the unit's ProtectHome= and PrivateTmp=
OTHERS = ("console", "before-restore", SOCKET_NAME)  # in the state folder, but not the daemon's to read
APPENDED = (
    "eve.json",
    "stats.json",
    "samples.csv",
    "*.spool",
    "state.db*",
)  # its other files it replaces, so need only read


def service_user() -> str | None:
    """The service's user, if this process could become it."""
    with contextlib.suppress(KeyError):
        return pwd.getpwnam(SERVICE_USER).pw_name if os.geteuid() == 0 else None
    return None


@contextlib.contextmanager
def acting_as(name: str | None) -> Iterator[None]:
    """Take a user's identity and groups for the block, and say whose they were if it fails. None changes nothing."""
    if name is None:
        yield
        return
    try:
        user = pwd.getpwnam(name)
    except KeyError:
        raise InputError(f"{name}: no such user") from None
    if os.geteuid() != 0:
        raise InputError(f"only root can check as {name}: use sudo")
    with contextlib.ExitStack() as undo:
        undo.callback(os.setgroups, os.getgroups())
        os.initgroups(name, user.pw_gid)
        undo.callback(os.setresgid, *os.getresgid())
        os.setresgid(user.pw_gid, user.pw_gid, 0)
        undo.callback(os.setresuid, *os.getresuid())
        os.setresuid(user.pw_uid, user.pw_uid, 0)
        try:
            yield
        except (InputError, OSError, ImportError) as error:
            cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
            raise InputError(f"{cause} (as the user {name})") from None


def check_visible(config: Config) -> None:
    for text in texts_in(msgspec.to_builtins(config)):
        if text.startswith("/") and os.path.lexists(text) and os.path.realpath(text).startswith(HIDDEN):
            raise InputError(f"{text}: the service cannot see home or temporary folders; move it to /etc/rimewatch")


def check_usable(state: Path, logs: Path) -> None:
    """Whether this user can work with what lies in a daemon's folders."""
    ours = (path for path in state.rglob("*") if path.relative_to(state).parts[0] not in OTHERS)
    paths = [*ours, *(path for pattern in APPENDED for path in logs.glob(pattern)), *logs.glob("*/")]
    for path in [*filter(Path.exists, (state, logs)), *paths]:
        changed = path.is_dir() or any(map(path.match, APPENDED))
        if not os.access(path, os.R_OK | os.W_OK * changed):
            verb = "written" if os.access(path, os.R_OK) else "read"
            raise InputError(f"{path}: cannot be {verb}; run `sudo chown {SERVICE_USER}: {path}`")
