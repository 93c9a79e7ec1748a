"""The file behind a spool: a version line, then records of one line each under a checksum."""

import contextlib
import os
import re
import zlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from rimewatch.errors import InputError
from rimewatch.files import create, sync_folder, write_all

FORMAT = 1
_HEADER = b"rimewatch spool %d\n" % FORMAT
_SHORTFALL = re.compile(r"(.+)\.behind-(\d+)-(\d+)")


class Shortfall(NamedTuple):
    """What a journal that is behind does not show. It is kept in the name of an empty file, which a full disk takes."""

    next_sequence: int
    lost: int


def journals_in(folder: Path, suffix: str) -> list[Path]:
    """Also those of which a full disk left only the shortfall."""
    names = {match[1] if (match := _SHORTFALL.fullmatch(path.name)) else path.name for path in folder.glob("*")}
    return [folder / name for name in sorted(names) if name.endswith(suffix)]


def _line(record: bytes) -> bytes:
    return b"%08x %s\n" % (zlib.crc32(record), record)


def read_journal(path: Path) -> tuple[list[bytes], int]:
    """The intact records, and the number of damaged lines. Damage costs only the records that it touches."""
    try:
        content = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return [], 0
    except OSError:
        return [], 1
    if header := re.match(rb"rimewatch spool (\d{1,9})\n", content):
        if int(header[1]) != FORMAT:
            raise InputError(f"{path}: spool format {int(header[1])}; this release reads format {FORMAT}")
        content = content[header.end() :]
    records, damaged = [], 0
    for line in content.splitlines():
        _, zeros, rest = line.rpartition(b"\0")  # a power cut leaves runs of zeros, which may end where a record starts
        intact = _line(rest[9:]) == rest + b"\n"
        if intact:
            records.append(rest[9:])
        damaged += bool(zeros) or not intact
    return records, damaged


class Journal:
    """Appends reach the kernel at once, so they outlive the process. Only `sync` and `rewrite` wait for the disk.

    After a failed write the file is behind: appends are skipped until `rewrite` has succeeded.
    """

    def __init__(self, path: Path, lock: AbstractContextManager[object]) -> None:
        self.path = path
        self.size = 0
        self.error: str | None = None
        self._lock = lock  # the spool's, which it holds when it appends
        self._descriptor = -1
        self._during_rewrite: list[bytes] | None = None
        self._closed = False
        notes = filter(None, (_SHORTFALL.fullmatch(each.name) for each in path.parent.glob(f"{path.name}.*")))
        self.shortfall = max((Shortfall(int(note[2]), int(note[3])) for note in notes), default=None)

    def note(self, shortfall: Shortfall | None) -> None:
        """Record how far the file is behind, or that it no longer is."""
        if shortfall == self.shortfall or self._closed:
            return
        old, new = (f"{self.path}.behind-{s.next_sequence}-{s.lost}" if s else "" for s in (self.shortfall, shortfall))
        with contextlib.suppress(OSError):  # a disk that takes not even this is reported through `error`
            if old and os.path.exists(old):
                os.rename(old, new) if new else os.unlink(old)
            elif new:
                os.close(create(Path(new)))
            self.shortfall = shortfall

    def append(self, record: bytes) -> None:
        line = _line(record)
        if self._during_rewrite is not None:
            self._during_rewrite.append(line)
        if self._descriptor >= 0 and not self.error:
            try:
                write_all(self._descriptor, line)
                self.size += len(line)
            except OSError as error:
                self._fail(error)
                with contextlib.suppress(OSError):
                    os.ftruncate(self._descriptor, self.size)

    def sync(self) -> None:
        try:
            os.fsync(self._descriptor)
        except OSError as error:
            self._fail(error)

    def rewrite(self, snapshot: Callable[[], Iterable[bytes]]) -> None:
        """Replace the file with the records of `snapshot`, without holding the lock while the disk works."""
        draft = self.path.with_suffix(".new")
        with self._lock:
            records = list(snapshot())
            self._during_rewrite = []
        spare = -1
        try:
            self.path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
            spare = create(draft)
            write_all(spare, _HEADER + b"".join(map(_line, records)))
            os.fsync(spare)
            with self._lock:
                write_all(spare, b"".join(self._during_rewrite))
                os.replace(draft, self.path)
                self._descriptor, spare = spare, self._descriptor
                self.size, self.error = os.fstat(self._descriptor).st_size, None
            sync_folder(self.path.parent)
        except OSError as error:
            self._fail(error)
            with contextlib.suppress(OSError):
                draft.unlink()
        finally:
            with self._lock:
                self._during_rewrite = None
            if spare >= 0:
                os.close(spare)

    def close(self) -> None:
        with self._lock:
            descriptor, self._descriptor, self._closed = self._descriptor, -1, True
        if descriptor >= 0:
            os.close(descriptor)

    def delete(self) -> None:
        with self._lock:
            self.note(None)
        self.close()
        with contextlib.suppress(OSError):
            self.path.unlink()

    def _fail(self, error: OSError) -> None:
        self.error = f"{self.path}: {error.strerror}"
