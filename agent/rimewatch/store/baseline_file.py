"""A baseline as a JSON file, the form in which it is imported and exported."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from rimewatch.detect.baseline.baseline import FORMAT, Baseline
from rimewatch.errors import InputError
from rimewatch.files import write_atomically
from rimewatch.site.record import mac_text

MAX_FILE_BYTES = 128 << 20  # above what full tables come to


class DamagedError(InputError):
    """A file that is not what it should be, as opposed to one from a newer release."""


class _Versioned(msgspec.Struct):
    format: int


def read(path: Path) -> Baseline:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise DamagedError(f"{path}: larger than {MAX_FILE_BYTES >> 20} MB, so not a baseline file")
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES)
        version = msgspec.json.decode(text, type=_Versioned).format
        if version > FORMAT:
            raise InputError(f"{path}: has format {version}, from a newer Rimewatch; this one reads format {FORMAT}")
        if version < FORMAT:
            from rimewatch.store import migration

            return migration.old_baseline(msgspec.json.decode(text))
        return msgspec.json.decode(text, type=Baseline)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise DamagedError(f"{path}: damaged, or not a baseline file: {error}") from None


def write(path: Path, baseline: Baseline) -> None:
    """It keeps the file's owner and mode, so that root's `accept` does not lock the daemon out."""
    before = path.stat() if path.is_file() else None
    write_atomically(path, _to_json(baseline))
    if before:
        with contextlib.suppress(PermissionError):
            os.chmod(path, before.st_mode)
            os.chown(path, before.st_uid, before.st_gid)


def _to_json(baseline: Baseline) -> bytes:
    """Each device gets its name, MAC and addresses for whoever reads the file. We read only `site`."""
    ids = {profile.id for profile in baseline.devices}
    records = {each.id: msgspec.structs.replace(each, known=None, facts={}) for each in baseline.site if each.id in ids}
    names = {each.id: each.shown_name for each in baseline.site}
    plain = msgspec.to_builtins(msgspec.structs.replace(baseline, site=list(records.values())))
    for place, device in enumerate(plain["devices"]):
        if record := records.get(device["id"]):
            who = {"name": names[record.id], "mac": mac_text(record.mac), "via": mac_text(record.via)}
            known = {"id": record.id} | {key: text for key, text in who.items() if text}
            addresses = [each.address for each in record.addresses]
            plain["devices"][place] = known | {"verdict": "too little seen", "addresses": addresses} | device
    return msgspec.json.format(msgspec.json.encode(plain), indent=1) + b"\n"


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold off other writers between reading a file and replacing it."""
    while path.is_file():
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # else it was replaced while we waited
                yield
                return
    yield
