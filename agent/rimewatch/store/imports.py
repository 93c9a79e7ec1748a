"""Takes a baseline file into the store, at first and whenever it changes: the configured one, or `baseline.json`."""

import contextlib
import os
from pathlib import Path
from zlib import crc32

import msgspec

from rimewatch.detect.baseline.baseline import Baseline
from rimewatch.detect.baseline.settings import BASELINE_NAME
from rimewatch.detect.detector import Site
from rimewatch.errors import InputError
from rimewatch.store import baseline_file, rows


class _Taken(msgspec.Struct):
    named: bool = False
    digests: dict[str, int] = {}  # of the file's rows. Only those that it changes outrank what was decided since.


class Imports:
    def __init__(self, folder: Path, state: bytes | None) -> None:
        self.trouble: str | None = None
        self._own = self._path = folder / BASELINE_NAME
        self._taken = msgspec.json.decode(state, type=_Taken) if state else _Taken()
        self._signature: tuple[object, ...] | None = None
        self._arrived: Baseline | None = None

    @property
    def state(self) -> bytes:
        return msgspec.json.encode(self._taken)

    def choose(self, site: Site, named: Path | None) -> None:
        """The sensor's own baseline waits in `baseline.json` while one that is named stands in for it."""
        if named and named.resolve(strict=True) == self._own.resolve():
            named = None
        if named and (named != self._path or self._signature is None):
            signature, given = _signature(named), baseline_file.read(named)
            if not self._taken.named and site.baseline and site.baseline.id != given.id:
                with contextlib.suppress(FileNotFoundError):
                    self._own.replace(f"{self._own}.older")
                baseline_file.write(self._own, site.baseline)
            self._arrived, self._signature = given, signature
        elif not named and self._taken.named:
            site.baseline, site.changes, self._taken = None, None, _Taken()
        self._path, self._taken.named = named or self._own, named is not None
        self.poll()
        self.take(site)

    def poll(self) -> None:
        """Read the file if it has changed. Between reloads, the writer's thread does this."""
        if (signature := _signature(self._path)) not in (self._signature, None):
            self._signature = signature
            try:
                self._arrived, self.trouble = baseline_file.read(self._path), None
            except (InputError, OSError) as error:
                self.trouble = f"{error}; keeping the baseline in use"

    def take(self, site: Site) -> bool:
        """Whether the site has been given another baseline."""
        given, self._arrived = self._arrived, None
        if given is None:
            return False
        theirs, before = rows.of_baseline(given), self._taken.digests
        self._taken.digests = digests = {key: crc32(value) for key, value in theirs.items()}
        if site.baseline and digests == before:
            return False
        if site.baseline and site.baseline.id == given.id:
            ours = {
                key: row for key, row in rows.of_baseline(site.baseline).items() if key in theirs or key not in before
            }
            edited = {key: row for key, row in theirs.items() if before and digests[key] != before.get(key)}
            given = msgspec.structs.replace(rows.baseline_in(ours | edited), site=given.site)
        site.baseline = given
        return True


def _signature(path: Path) -> tuple[object, ...] | None:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return path, status.st_ino, status.st_mtime_ns, status.st_size
    return None
