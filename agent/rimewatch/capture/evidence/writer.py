"""Writes evidence on a thread of its own, since an SD card may stall for seconds and capture must not."""

import errno
import threading
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass

from rimewatch.capture.evidence.store import Store

MAX_WAITING = 8 << 20  # bytes; one family's may be half of them
LINGER_S = 60  # for which the thread waits for more


@dataclass
class File:
    name: str
    family: str
    size: int = 0  # with what still waits
    has_failed: bool = False  # nothing more is added then, as it might lack a header that later blocks refer to


class Writer:
    """Without `background`, as in a replay, each write is done at once and none is lost to a slow disk."""

    def __init__(self, store: Store, *, background: bool) -> None:
        self._store, self._background = store, background
        self._waiting: deque[tuple[File, bytes, bool]] = deque()  # the first is being written
        self._held: Counter[str] = Counter()  # bytes of those, by family
        self._changed = threading.Condition()  # guards both, and is never held during a write
        self._errors: deque[OSError] = deque()
        self._has_thread = False

    def append(self, file: File, data: bytes) -> None:
        """Raises OSError if it is refused. What the disk then makes of it comes from `errors`."""
        with self._changed:
            if self._held[file.family] >= MAX_WAITING // 2 or self._held.total() >= MAX_WAITING:
                raise OSError(errno.EBUSY, "the disk is too slow")
        self._store.spend(file.name, file.size, len(data))
        new, file.size = not file.size, file.size + len(data)
        if not self._background:
            self._write(file, data, new)
            return
        with self._changed:
            self._held[file.family] += len(data)
            self._waiting.append((file, data, new))
            self._changed.notify_all()
            if not self._has_thread:
                threading.Thread(target=self._drain, name="evidence", daemon=True).start()
                self._has_thread = True

    def errors(self) -> Iterator[OSError]:
        """One for each file that has failed since the last call."""
        while self._errors:
            yield self._errors.popleft()

    def wait(self, seconds: float) -> None:
        """Until all is written, or for so long."""
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, seconds)

    def _drain(self) -> None:
        while True:
            file, data, new = self._waiting[0]
            self._write(file, data, new)
            with self._changed:
                self._waiting.popleft()
                self._held[file.family] -= len(data)
                if not self._waiting:
                    self._changed.notify_all()
                if not self._changed.wait_for(lambda: self._waiting, LINGER_S):
                    self._has_thread = False
                    return

    def _write(self, file: File, data: bytes, new: bool) -> None:
        if file.has_failed:
            return
        try:
            self._store.write(file.name, data, new=new)
        except OSError as error:
            file.has_failed = True
            if new or not isinstance(error, FileNotFoundError):  # else deleted to make room, or by the operator
                self._errors.append(error)
