"""The messages that one sink has yet to deliver: numbered, in order, capped, and kept on disk if given a path."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rimewatch.eve import Event
from rimewatch.output.journal import Journal, read_journal

LAST_FEW = 5  # sent again after any reconnect
RECENT, RECENT_S = 200, 600  # sent again after an abrupt one, when the collector may have left them unread
RETRY_DISK_S = 10
_SLACK_BYTES = 64 << 10

# What goes first when a spool is full has the highest rank. Opening alerts rank by severity, from 1 to 4.
URGENT, _WARNING, _CLOSE, _UPDATE, _ROUTINE, _REPEAT = 4, 2, 10, 20, 30, 40


def rank(event: Event) -> int:
    if "alert" not in event:
        return _WARNING if event["event_type"] == "warning" else _ROUTINE
    state = "open" if "summary" in event["rimewatch"] else event["rimewatch"]["state"]
    return event["alert"]["severity"] + {"open": 0, "close": _CLOSE, "update": _UPDATE}[state]


class Message(NamedTuple):
    sequence: int
    rank: int
    body: bytes  # EVE JSON, whatever the sink's format, so that a reload may change that

    def record(self) -> bytes:
        return b"add %d %d %s" % self


class Spool:
    """One thread may add while a second delivers and a third looks after the file."""

    def __init__(self, max_bytes: int, path: Path | None = None) -> None:
        self.max_bytes = max_bytes
        self.sent = self.resent = self.lost = 0
        self._lock = threading.RLock()
        self._waiting: dict[int, Message] = {}
        self._bytes = 0
        self._in_flight: set[int] = set()
        self._recent: deque[tuple[float, Message]] = deque(maxlen=RECENT)
        self._next = 1
        self._unreported = 0
        self._unsynced = False
        self._retry_at = 0.0
        self._journal: Journal | None = None
        if path:
            self._load(path)
            self._journal = Journal(path, self._lock)
            self._journal.rewrite(self._snapshot)

    @property
    def disk_error(self) -> str | None:
        return self._journal.error if self._journal else None

    @property
    def on_disk(self) -> bool:
        return self._journal is not None and not self._journal.error

    def undelivered(self) -> list[Message]:
        with self._lock:
            return [message for message in self._waiting.values() if message.rank != _REPEAT]

    def add(self, message_rank: int, body: bytes) -> None:
        with self._lock:
            self._next += 1
            self._put(Message(self._next - 1, message_rank, body))
            self._unsynced |= message_rank <= URGENT
            if self._bytes > self.max_bytes:
                self._make_room()

    def take(self, count: int) -> list[Message]:
        """The oldest messages. They stay in the spool, safe from being dropped, until `confirm` or `release`."""
        with self._lock:
            batch: list[Message] = []
            room = self.max_bytes // 4  # so that a stalled batch cannot crowd out what matters more
            for message in self._waiting.values():
                room -= len(message.body)
                if len(batch) == count or (batch and room < 0):
                    break
                batch.append(message)
            self._in_flight = {message.sequence for message in batch}
            return batch

    def confirm(self, batch: list[Message]) -> None:
        with self._lock:
            repeats = sum(message.rank == _REPEAT for message in batch)
            self.resent += repeats
            self.sent += len(batch) - repeats
            self._recent.extend((time.monotonic(), message) for message in batch)
            self._remove(b"sent", batch)
            self.release()

    def release(self) -> None:
        with self._lock:
            self._in_flight = set()

    def rewind(self, abrupt: bool) -> None:
        """A connection has ended, and nothing says how much the collector had read: queue the last messages again."""
        with self._lock:
            since = time.monotonic() - RECENT_S
            for age, (when, message) in enumerate(reversed(self._recent)):
                if age < LAST_FEW or (abrupt and when > since):
                    self._put(message._replace(rank=_REPEAT))
            self._recent.clear()
            self._waiting = dict(sorted(self._waiting.items()))

    def take_losses(self) -> int:
        """How many messages were lost since the last call, also by a process that was killed before it asked."""
        with self._lock:
            losses, self._unreported = self._unreported, 0
            if losses:
                self._write(self._totals())
            return losses

    def maintain(self) -> None:
        """The slow work on the file. Call it about once a second, from one thread."""
        if not (journal := self._journal):
            return
        bloated = journal.size > 2 * self._bytes + _SLACK_BYTES
        if (journal.error or bloated) and time.monotonic() >= self._retry_at:
            journal.rewrite(self._snapshot)
            self._retry_at = time.monotonic() + RETRY_DISK_S if journal.error else 0
        elif self._unsynced and not journal.error:
            self._unsynced = False
            if self._waiting:  # what has been delivered already is not worth a write to the card
                journal.sync()

    def close(self) -> None:
        if self._journal:
            self._retry_at = 0
            with self._lock:
                self._write(b"closed")
            self.maintain()
            self._journal.close()

    def delete(self) -> None:
        journal, self._journal = self._journal, None
        if journal:
            journal.close()
            with contextlib.suppress(OSError):
                journal.path.unlink()

    def _put(self, message: Message) -> None:
        self._forget(message.sequence)
        self._waiting[message.sequence] = message
        self._bytes += len(message.body)
        self._write(message.record())

    def _forget(self, sequence: int) -> Message | None:
        message = self._waiting.pop(sequence, None)
        self._bytes -= len(message.body) if message else 0
        return message

    def _remove(self, why: bytes, messages: list[Message]) -> None:
        for message in messages:
            self._forget(message.sequence)
        if messages:
            self._write(b" ".join([why, *(b"%d" % message.sequence for message in messages)]))

    def _make_room(self) -> None:
        """Drop the least important, and among equals the newest: how trouble began is the evidence to keep."""
        excess = self._bytes - self.max_bytes * 0.95  # a little extra, so that the sort is rare
        dropped = []
        for message in sorted(self._waiting.values(), key=lambda each: (each.rank, each.sequence), reverse=True):
            if excess > 0 and message.sequence not in self._in_flight:
                dropped.append(message)
                excess -= len(message.body)
        self._remove(b"dropped", dropped)
        self._count_lost(sum(message.rank != _REPEAT for message in dropped))

    def _count_lost(self, count: int) -> None:
        self.lost += count
        self._unreported += count
        self._write(self._totals())

    def _totals(self) -> bytes:
        return b"totals %d %d" % (self._next, self._unreported)

    def _write(self, record: bytes) -> None:
        if self._journal:
            self._journal.append(record)

    def _snapshot(self) -> Iterator[bytes]:
        yield self._totals()
        yield from (message.record() for message in self._waiting.values())

    def _load(self, path: Path) -> None:
        records, damaged = read_journal(path)
        for record in records:
            kind, *words = record.split(b" ", 3 if record.startswith(b"add") else -1)
            if kind == b"add":
                self._put(Message(int(words[0]), int(words[1]), words[2]))
                self._next = max(self._next, int(words[0]) + 1)
            elif kind == b"totals":
                self._next, self._unreported = max(self._next, int(words[0])), int(words[1])
            elif kind == b"closed":
                self._recent.clear()
            else:
                for sequence in map(int, words):
                    self._next = max(self._next, sequence + 1)
                    if (message := self._forget(sequence)) and kind == b"sent":
                        self._recent.append((0, message))
        self.rewind(abrupt=False)
        self._count_lost(damaged)
