"""Where the daemon keeps its files: in the folders that systemd names, or else in the user's own."""

import fcntl
import os
from pathlib import Path
from typing import NamedTuple

SERVICE_STATE = Path("/var/lib/rimewatch")
SERVICE_RUNTIME = Path("/run/rimewatch")
SOCKET_NAME = "status.sock"


class Places(NamedTuple):
    state: Path
    logs: Path
    runtime: Path


def from_systemd(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value.partition(":")[0]) if value else None


def own_places() -> Places:
    state = from_systemd("STATE_DIRECTORY")
    state = state or Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "rimewatch")
    return Places(state, from_systemd("LOGS_DIRECTORY") or state, from_systemd("RUNTIME_DIRECTORY") or state)


def claim(places: Places) -> int:
    """Make the folders and lock them for as long as the returned descriptor is open. BlockingIOError if taken."""
    for folder in places:
        folder.mkdir(0o750, parents=True, exist_ok=True)
    descriptor = os.open(places.state, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
