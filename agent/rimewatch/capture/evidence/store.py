"""The folder of evidence files: its cap, and how much may be written to it in a day."""

import contextlib
import errno
import os
import re
import time
from collections import Counter, defaultdict
from pathlib import Path

from rimewatch.files import create, write_all

BLOCK = 4096  # a file takes whole blocks of the disk
DAY_S = 86400
NAME = re.compile(r"\d{8}T\d{6}Z-(?P<family>\w+)-[0-9a-f]+\.pcapng")


def file_name(start: str, family: str, incident: str) -> str:
    """`start` is an EVE timestamp. A family's name may be any text."""
    return f"{re.sub('[-:]', '', start[:19])}Z-{re.sub(r'[^A-Za-z0-9]', '_', family)[:32]}-{incident}.pcapng"


class Store:
    """Both limits are shared out by family, so that a plague of scans costs no other family its evidence.

    A daemon's store `rotates`: old files make room for new ones, and each family may write `max_bytes` in a day.
    A replay's deletes nothing, and stops at `max_bytes` in all.

    Only `write` touches the disk after the start. In a daemon it shares nothing with `allowance` and `spend`, so it may
    run on another thread.
    """

    def __init__(self, folder: Path, max_bytes: int, *, rotates: bool) -> None:
        self.folder, self.max_bytes, self._rotates = folder, max_bytes, rotates
        self.used = 0
        self._sizes: dict[str, dict[str, int]] = defaultdict(dict)  # by family and name, oldest first
        self._held: Counter[str] = Counter()  # bytes on the disk, by family
        self._spent: dict[str, float] = {}  # bytes lately written, by family; they are forgiven over a day
        self._forgiven_at = time.monotonic()
        if rotates:
            with contextlib.suppress(OSError):
                for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                    if NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                        self._grow(entry.name, entry.stat().st_size)

    def allowance(self, name: str) -> float:
        """The bytes that this file's family may still write."""
        if not self._rotates:
            return self.max_bytes - self.used
        now = time.monotonic()
        forgiven, self._forgiven_at = self.max_bytes * (now - self._forgiven_at) / DAY_S, now
        self._spent = {family: spent - forgiven for family, spent in self._spent.items() if spent > forgiven}
        return self.max_bytes - self._spent.get(_family(name), 0)

    def spend(self, name: str, size: int, more: int) -> None:
        """Take from the allowance what a file of `size` bytes is about to grow by, or raise OSError."""
        if self.allowance(name) < more + BLOCK:
            raise OSError(errno.EDQUOT, "as much has been written as `evidence.max_mb` allows")
        family = _family(name)
        self._spent[family] = self._spent.get(family, 0) + _on_disk(size + more) - _on_disk(size)

    def write(self, name: str, data: bytes, *, new: bool) -> None:
        """Raises OSError, and leaves no part of `data` behind. FileNotFoundError means that the file was deleted."""
        family, path = _family(name), self.folder / name
        size = self._sizes[family].get(name, 0)
        growth = _on_disk(size + len(data)) - _on_disk(size)
        self._make_room(growth)
        if new:
            self.folder.mkdir(0o750, exist_ok=True)
        descriptor = create(path) if new else os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
        try:
            write_all(descriptor, data)
        except OSError:
            if new:
                path.unlink()
            else:
                os.ftruncate(descriptor, size)
            raise
        finally:
            os.close(descriptor)
        self._grow(name, len(data))

    def _grow(self, name: str, by: int) -> None:
        family = _family(name)
        size = self._sizes[family].get(name, 0)
        self._sizes[family][name] = size + by
        growth = _on_disk(size + by) - _on_disk(size)
        self._held[family] += growth
        self.used += growth

    def _make_room(self, needed: int) -> None:
        """The oldest files of the family that holds most go first."""
        while self._rotates and self.used and self.used + needed > self.max_bytes:
            [(family, _)] = self._held.most_common(1)
            name = next(iter(self._sizes[family]))
            (self.folder / name).unlink(missing_ok=True)
            freed = _on_disk(self._sizes[family].pop(name))
            self._held[family] -= freed
            self.used -= freed


def _family(name: str) -> str:
    return name.split("-")[1]


def _on_disk(size: int) -> int:
    return size + -size % BLOCK
