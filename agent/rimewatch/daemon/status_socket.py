"""The status socket: whoever connects is sent one JSON object. It reads nothing, so it obeys nothing."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from rimewatch.daemon.status import Status
from rimewatch.errors import InputError

MAX_PATH_BYTES = 100
MAX_WAITING = 8
ANSWER_TIMEOUT_S = 5

T = TypeVar("T")


class NoDaemon(InputError):
    pass


class StatusSocket:
    """Served from the capture loop, so that an answer also shows that the loop is turning."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._waiting: list[tuple[socket.socket, bytes]] = []  # clients that have not taken their whole answer
        self._accepted = 0.0
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        path.unlink(missing_ok=True)
        with _short_name(path) as name:
            self._socket.bind(name)
        path.chmod(0o660)  # before `listen`, so nobody gets in earlier
        self._socket.listen()
        self._socket.setblocking(False)

    def fileno(self) -> int:
        return self._socket.fileno()

    @property
    def answering(self) -> bool:
        """Whether a client is still taking its answer."""
        return bool(self._waiting) and time.monotonic() - self._accepted < ANSWER_TIMEOUT_S

    def serve(self, status: Callable[[], object]) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):
            client, _ = self._socket.accept()
            client.setblocking(False)
            self._accepted = time.monotonic()
            self._waiting.append((client, json.dumps(status()).encode()))
        if len(self._waiting) > MAX_WAITING:
            self._waiting.pop(0)[0].close()
        self._waiting = [(client, rest) for client, answer in self._waiting if (rest := _send(client, answer))]

    def close(self) -> None:
        for client, _ in self._waiting:
            client.close()
        self._socket.close()
        self._path.unlink(missing_ok=True)


def _send(client: socket.socket, answer: bytes) -> bytes:
    """Return what is left to send, and hang up if that is nothing."""
    try:
        answer = answer[client.send(answer) :]
    except BlockingIOError:
        pass
    except OSError:
        answer = b""
    if not answer:
        client.close()
    return answer


def ask(path: Path) -> Any:
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as sock, _short_name(path) as name:
        sock.settimeout(ANSWER_TIMEOUT_S)
        sock.connect(name)
        with sock.makefile("rb") as answer:
            return json.load(answer)


def fetch_status(path: Path) -> Status:
    """A daemon's status, or else an InputError that says why there is none."""
    return fetch(path, Status)


def fetch(path: Path, kind: type[T]) -> T:
    try:
        answer = ask(path)
        msgspec.convert(answer, kind)
    except (FileNotFoundError, ConnectionError):
        raise NoDaemon(f"{path}: no daemon is running (see `systemctl status rimewatch`)") from None
    except PermissionError:
        raise InputError(f"{path}: permission denied; use sudo, or join the group `rimewatch`") from None
    except msgspec.ValidationError:
        raise InputError(f"{path}: the daemon is of another release; restart it") from None
    except (TimeoutError, ValueError):
        raise InputError(f"{path}: the daemon does not answer") from None
    return answer


@contextlib.contextmanager
def _short_name(path: Path) -> Iterator[str]:
    """A socket's address holds about a hundred bytes; a deeper folder is reached through a descriptor."""
    if len(bytes(path)) <= MAX_PATH_BYTES:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
