"""Reading and replacing a baseline's files, whichever release wrote them."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from rimewatch.detect.baseline.baseline import FORMAT, Baseline
from rimewatch.detect.baseline.old_formats import upgrade, upgrade_log
from rimewatch.errors import InputError
from rimewatch.files import write_atomically
from rimewatch.site.record import mac_text

MAX_FILE_BYTES = 16 << 20
T = TypeVar("T")


class DamagedError(InputError):
    """A file that is not what it should be, as opposed to one from a newer release."""


class _Versioned(msgspec.Struct):
    format: int


def decode(path: Path, kind: type[T], what: str) -> T:
    with open(path, "rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise DamagedError(f"{path}: larger than {MAX_FILE_BYTES >> 20} MB, so not {what}")
    try:
        text = data.decode("utf-8-sig")
        version = msgspec.json.decode(text, type=_Versioned).format
        if version > FORMAT:
            raise InputError(f"{path}: has format {version}, from a newer Rimewatch; this one reads format {FORMAT}")
        if version < FORMAT:
            return msgspec.convert((upgrade if kind is Baseline else upgrade_log)(msgspec.json.decode(text)), kind)
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise DamagedError(f"{path}: damaged, or not {what}: {error}") from None


def read(path: Path) -> Baseline:
    return decode(path, Baseline, "a baseline file")


def to_json(content: Any) -> bytes:
    """A baseline's devices get their name, MAC and addresses for whoever reads the file. We read only `site`."""
    plain = msgspec.to_builtins(content)
    records = {record.id: record for record in getattr(content, "site", ())}
    for place, device in enumerate(plain.get("devices", ())):
        if record := records.get(device["id"]):
            who = {"name": record.shown_name, "mac": mac_text(record.mac), "via": mac_text(record.via)}
            known = {"id": record.id} | {key: text for key, text in who.items() if text}
            addresses = [each.address for each in record.addresses]
            plain["devices"][place] = known | {"verdict": "too little seen", "addresses": addresses} | device
    return msgspec.json.format(msgspec.json.encode(plain), indent=1) + b"\n"


def write(path: Path, content: Any) -> None:
    """Keeps the file's owner and mode, so that root's `accept` does not lock the daemon out."""
    before = path.stat() if path.is_file() else None
    write_atomically(path, to_json(content))
    if before:
        with contextlib.suppress(PermissionError):
            os.chmod(path, before.st_mode)
            os.chown(path, before.st_uid, before.st_gid)


def previous(path: Path) -> Path:
    return path.with_name(f"{path.name}.previous")


def keep_previous(path: Path) -> None:
    """SD cards can lose a write that they have confirmed, so the version before stays too."""
    with contextlib.suppress(OSError):
        previous(path).unlink(missing_ok=True)
        os.link(path, previous(path))


@contextlib.contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold off other writers between reading a file and replacing it. BlockingIOError if taken and not `wait`."""
    while path.is_file():
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # else it was replaced while we waited
                yield
                return
    yield
