"""Where the daemon keeps its files: in the folders that systemd names, or else in the user's own."""

import contextlib
import fcntl
import os
from pathlib import Path
from typing import NamedTuple

from rimewatch.errors import InputError

SERVICE_STATE = Path("/var/lib/rimewatch")
SERVICE_RUNTIME = Path("/run/rimewatch")
SERVICE_LOGS = Path("/var/log/rimewatch")
SOCKET_NAME = "status.sock"
DEVICES_SOCKET_NAME = "devices.sock"
INCIDENTS_SOCKET_NAME = "incidents.sock"
SOCKET_NAMES = SOCKET_NAME, DEVICES_SOCKET_NAME, INCIDENTS_SOCKET_NAME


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


def daemons_runtime() -> Path:
    """The service's if it runs, or else that of the user's own run."""
    return (
        SERVICE_RUNTIME if SERVICE_RUNTIME.is_dir() and not from_systemd("RUNTIME_DIRECTORY") else own_places().runtime
    )


def daemons_states() -> list[Path]:
    """Where the daemon's state may be, the likeliest first. A run by hand must not stand in for a running service."""
    if daemons_runtime() == SERVICE_RUNTIME and not from_systemd("STATE_DIRECTORY"):
        return [SERVICE_STATE]
    return [own_places().state, SERVICE_STATE]


def daemons_logs() -> Path:
    """The service's if it runs, or else the first folder that holds a daemon's logs."""
    folders = [own_places().logs, SERVICE_LOGS]
    if daemons_runtime() == SERVICE_RUNTIME:  # a run by hand, long ago, must not stand in for the service
        folders = [SERVICE_LOGS]
    for folder in folders:
        with contextlib.suppress(PermissionError):
            if any(folder.glob("eve.json*")) or any(folder.glob("stats.json*")):
                return folder
    if closed := [each for each in folders if os.path.exists(each) and not os.access(each, os.R_OK | os.X_OK)]:
        raise InputError(f"{closed[0]}: permission denied; use sudo, or join the group `rimewatch`")
    raise InputError(f"no daemon has left logs in {' or '.join(map(str, folders))} (see `systemctl status rimewatch`)")


def state_beside(logs: Path) -> Path:
    """The state folder of the daemon that wrote this folder of logs."""
    logs = logs.resolve()
    return {own_places().logs.resolve(): own_places().state, SERVICE_LOGS: SERVICE_STATE}.get(logs, logs)


def runtime_beside(logs: Path) -> Path:
    return SERVICE_RUNTIME if logs == SERVICE_LOGS else own_places().runtime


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
