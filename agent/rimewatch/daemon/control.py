"""The control socket: a line of JSON in, and one out. It imports nothing of the packet path, for the console's sake."""

import contextlib
import os
import pwd
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from rimewatch.daemon.places import Places
from rimewatch.daemon.status import Status
from rimewatch.decisions.actions import Action
from rimewatch.errors import InputError
from rimewatch.eve import to_json
from rimewatch.store.queries import Decision

CONSOLE_USER = "rimewatch-console"
MAX_PATH_BYTES = 100
MAX_REQUEST_BYTES = 4 << 20
MAX_CLIENTS = 8  # of one user, at once
STATUS_TIMEOUT_S, WORK_TIMEOUT_S = 5, 60


class Request(msgspec.Struct, omit_defaults=True):
    ask: Literal["status", "preview", "decide", "test", "traffic"]
    action: Action | None = None
    by: Annotated[str, msgspec.Meta(max_length=100)] = ""


class NoDaemon(InputError):
    pass


def status(places: Places) -> Status:
    return status_at(places.socket)


def status_at(path: Path) -> Status:
    """A daemon's status, or else an InputError that says why there is none."""
    answer = ask(path, Request("status"))
    try:
        msgspec.convert(answer, Status)
    except msgspec.ValidationError:
        raise InputError(f"{path}: the daemon is of another release; restart it") from None
    return answer


def send_test(places: Places) -> list[dict[str, Any]]:
    """Have the daemon send a test alert to every destination. Returns how each fared, as `sinks` in its status."""
    return ask(places.socket, Request("test"))


def freshen_traffic(places: Places) -> None:
    """Have a daemon, if one runs, write what it has counted since its last save."""
    with contextlib.suppress(InputError):
        ask(places.socket, Request("traffic"))


def decide(places: Places, action: Action, by: str, *, preview: bool = False) -> Decision:
    """Have a decision applied and saved, by the daemon if one runs. A `preview` only says what it would change."""
    try:  # a struct is checked when it is decoded, and not when it is made
        request = Request("preview" if preview else "decide", action, by)
        request = msgspec.json.decode(msgspec.json.encode(request), type=Request)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(str(error).replace("$.action.", "")) from None
    with contextlib.suppress(NoDaemon):
        return msgspec.convert(ask(places.socket, request), Decision)
    from rimewatch.daemon import offline

    return offline.decide(places, [action], by, preview)[0]


def ask(path: Path, request: Request) -> Any:
    try:
        with socket.socket(socket.AF_UNIX) as sock:
            sock.settimeout(STATUS_TIMEOUT_S if request.ask == "status" else WORK_TIMEOUT_S)
            try:
                with _short_name(path) as name:
                    sock.connect(name)
            except (FileNotFoundError, NotADirectoryError, ConnectionError):
                raise NoDaemon(f"{path}: no daemon is running (see `systemctl status rimewatch`)") from None
            with contextlib.suppress(BrokenPipeError):  # it may have refused already
                sock.sendall(msgspec.json.encode(request) + b"\n")
            with sock.makefile("rb") as stream:
                reply = msgspec.json.decode(stream.readline(), type=dict[str, Any])
    except PermissionError:
        raise InputError(f"{path}: permission denied; use sudo, or join the group `rimewatch`") from None
    except (OSError, msgspec.DecodeError):
        check = "; `rimewatch decisions` shows whether it took this one" * (request.ask == "decide")
        raise InputError(f"{path}: the daemon does not answer{check}") from None
    if "error" in reply:
        raise InputError(reply["error"])
    return reply.get("result")


class ControlSocket:
    """Any client may ask for the status, or fresh traffic. Only root, the daemon's user and the console's may do more.

    Each client gets a thread, so that none can hold up the capture loop or another.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._clients = path, list[int]()
        self._socket = socket.socket(socket.AF_UNIX)
        path.unlink(missing_ok=True)
        with _short_name(path) as name:
            self._socket.bind(name)
        path.chmod(0o660)  # before `listen`, so nobody gets in earlier
        self._socket.listen()

    def serve(self, answer: Callable[[Request], object]) -> None:
        threading.Thread(target=self._accept, args=(answer,), name="control", daemon=True).start()

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _accept(self, answer: Callable[[Request], object]) -> None:
        with contextlib.suppress(OSError):  # it has been closed
            while True:
                client, _ = self._socket.accept()
                if self._clients.count(uid := _peer(client)) >= MAX_CLIENTS:
                    client.close()
                else:
                    self._clients.append(uid)
                    threading.Thread(target=self._reply, args=(client, uid, answer), daemon=True).start()

    def _reply(self, client: socket.socket, uid: int, answer: Callable[[Request], object]) -> None:
        try:
            with client, client.makefile("rb") as stream, contextlib.suppress(OSError):
                client.settimeout(STATUS_TIMEOUT_S)
                may_decide = uid in (0, os.geteuid(), _console_uid())
                try:
                    line = stream.readline(MAX_REQUEST_BYTES if may_decide else 1 << 16)
                    request = msgspec.json.decode(line, type=Request)
                    if request.ask not in ("status", "traffic") and not may_decide:
                        raise InputError("this user may read the sensor's state, but not decide; use sudo")
                    reply = {"result": answer(request)}
                except (InputError, msgspec.DecodeError, UnicodeError) as error:
                    reply = {"error": str(error)}
                client.sendall(to_json(reply).encode() + b"\n")
        finally:
            self._clients.remove(uid)


def _peer(client: socket.socket) -> int:
    """The user at the other end, as the kernel knows it."""
    if hasattr(socket, "SO_PEERCRED"):
        return struct.unpack("iII", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[1]
    return struct.unpack_from("II", client.getsockopt(0, 1, 76))[1]  # LOCAL_PEERCRED, on macOS and the BSDs


def _console_uid() -> int:
    with contextlib.suppress(KeyError):
        return pwd.getpwnam(CONSOLE_USER).pw_uid
    return 0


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
