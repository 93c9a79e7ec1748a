"""Reading and replacing a baseline's files, whichever release wrote them."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from rimewatch.detect.baseline.baseline import FORMAT, Baseline, Profile
from rimewatch.errors import InputError
from rimewatch.files import write_atomically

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
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DamagedError(f"{path}: damaged, or not {what}: {error}") from None


def read(path: Path) -> Baseline:
    baseline = decode(path, Baseline, "a baseline file")
    if baseline.format < 2:
        _upgrade(baseline)
    return baseline


def _upgrade(baseline: Baseline) -> None:
    """Format 1 knew a MAC once for each VLAN, cut every domain to two labels, and had neither pauses nor sections."""
    baseline.format, baseline.top_up_s = FORMAT, baseline.relearning_s()
    for profile in baseline.devices:
        profile.wide_domains = True
        if len(profile.addresses) == 1:  # at worst, its idle minutes came in a row
            profile.longest_pause_s = max(profile.last_s - profile.first_s - 60 * (profile.active_minutes - 2), 60)
    for profile in list(baseline.devices):
        if (id := upgraded_id(profile)) != profile.id:
            baseline.rename(profile, id)


def upgraded_id(profile: Profile) -> str:
    """Its id since format 2, in which `mac` is only ever the device's own."""
    if profile.mac and profile.id.startswith(profile.mac):
        return profile.mac
    profile.mac, profile.via = None, profile.mac
    return profile.id


def write(path: Path, content: Any) -> None:
    """Keeps the file's owner and mode, so that root's `accept` does not lock the daemon out."""
    before = path.stat() if path.is_file() else None
    write_atomically(path, msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n")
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
