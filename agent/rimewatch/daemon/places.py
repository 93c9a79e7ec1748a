"""Where the daemon keeps its files: in the folders that systemd names, or else in the user's own."""

import argparse
import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

SERVICE_STATE = Path("/var/lib/rimewatch")
SERVICE_RUNTIME = Path("/run/rimewatch")
SERVICE_LOGS = Path("/var/log/rimewatch")
SOCKET_NAME = "control.sock"
CLAIM_WAIT_S = 2  # a command holds the lock for a moment


class Places(NamedTuple):
    state: Path
    logs: Path
    runtime: Path

    @property
    def socket(self) -> Path:
        return self.runtime / SOCKET_NAME


SERVICE = Places(SERVICE_STATE, SERVICE_LOGS, SERVICE_RUNTIME)


def from_systemd(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value.partition(":")[0]) if value else None


def own_places() -> Places:
    state = from_systemd("STATE_DIRECTORY")
    state = state or Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "rimewatch")
    return Places(state, from_systemd("LOGS_DIRECTORY") or state, from_systemd("RUNTIME_DIRECTORY") or state)


def add_option(parser: argparse.ArgumentParser, job: str = "use this state in place of the service's") -> None:
    parser.add_argument("--state", type=Path, metavar="DIR", help=job)


def find(state: Path | None = None) -> Places:
    """The folders that go with `--state`. With none, the service's if it runs, or else those that hold a state."""
    own = own_places()
    if state:
        known = {own.state.resolve(): own, SERVICE.state: SERVICE}
        link = state / SOCKET_NAME  # a daemon whose socket is elsewhere leaves this
        runtime = link.readlink().parent if os.path.islink(link) else state
        return known.get(state.resolve(), Places(state, state, runtime))
    if from_systemd("STATE_DIRECTORY") or from_systemd("RUNTIME_DIRECTORY"):
        return own
    # A run by hand, long ago, must not stand in for the service.
    return SERVICE if SERVICE.runtime.is_dir() or (SERVICE.state.exists() and not own.state.exists()) else own


@contextlib.contextmanager
def claim(state: Path) -> Iterator[None]:
    """Be the one writer of a state folder. BlockingIOError if another is."""
    descriptor, deadline = os.open(state, os.O_RDONLY), time.monotonic() + CLAIM_WAIT_S
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError as error:
                if time.monotonic() > deadline:
                    raise BlockingIOError(error.errno, "in use by another `rimewatch`", str(state)) from None
                time.sleep(0.05)
        yield
    finally:
        os.close(descriptor)
