"""The messages that one sink has yet to deliver: numbered, in order, capped, and kept on disk if given a path."""

import json
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rimewatch.output.importance import LOSSES, URGENT
from rimewatch.output.journal import Journal, Shortfall, read_journal

RETRY_DISK_S = 10
_SLACK_BYTES = 64 << 10


class Message(NamedTuple):
    sequence: int
    rank: int
    body: bytes  # EVE JSON, whatever the sink's format, so that a reload may change that
    repeat: bool = False

    def record(self) -> bytes:
        return b"add %d %d %s" % self[:3]

    def weight(self) -> int:
        """What to count if it is lost. A count that it carries must not be lost with it."""
        if self.rank == LOSSES:
            return json.loads(self.body)["rimewatch"]["lost"]
        if b'"summary":{' in self.body:
            return max(json.loads(self.body)["rimewatch"]["summary"]["incidents"], 1)
        return 1


class Spool:
    """One thread may add while a second delivers and a third looks after the file.

    A message waits, and is then either done or, if its link gives no receipts, *unconfirmed*: kept to be sent again
    after a break or a restart, until `settle`. Each of the two sets may hold `max_bytes`.
    """

    def __init__(self, max_bytes: int, path: Path | None = None) -> None:
        self.max_bytes = max_bytes
        self.sent = self.resent = self.lost = 0
        self._lock = threading.RLock()
        self._waiting: OrderedDict[int, Message] = OrderedDict()
        self._unconfirmed: OrderedDict[int, tuple[float, Message]] = OrderedDict()  # with the time of writing
        self._bytes = self._unconfirmed_bytes = 0
        self._in_flight: set[int] = set()
        self._next = 1
        self._unreported = 0  # losses
        self._overflow = 0  # unconfirmed messages for which there was no room: lost, if their link breaks
        self._unsaved: dict[int, int] = {}  # the weights of the messages that the file could not take
        self._unsynced = False
        self._retry_at = 0.0
        self._journal: Journal | None = None
        if path:
            journal = Journal(path, self._lock)
            self._load(journal)
            self._journal = journal
            self._rewrite(journal)

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def disk_error(self) -> str | None:
        return self._journal.error if self._journal else None

    @property
    def on_disk(self) -> bool:
        return self._journal is not None and not self._journal.error

    def undelivered(self) -> list[Message]:
        with self._lock:
            return list(self._waiting.values())

    def add(self, rank: int, body: bytes) -> Message:
        with self._lock:
            message = Message(self._next, rank, body)
            self._next += 1
            self._put(message)
            self._write(message.record())
            if self.disk_error:
                self._unsaved[message.sequence] = message.weight()
                self._note_shortfall()
            self._unsynced |= rank <= URGENT
            self._make_room()
            return message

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

    def confirm(self, batch: list[Message], for_certain: bool = True) -> None:
        with self._lock:
            repeats = sum(message.repeat for message in batch)
            self.resent += repeats
            self.sent += len(batch) - repeats
            self.release()
            if for_certain:
                self._remove(batch)
                return
            for message in batch:
                self._forget(message.sequence)
                self._unconfirmed[message.sequence] = time.monotonic(), message
                self._unconfirmed_bytes += len(message.body)
            self._write_list(b"sent", batch)
            while self._unconfirmed_bytes > self.max_bytes:
                _, oldest = next(iter(self._unconfirmed.values()))
                self._overflow += oldest.weight()
                self._write(self._totals())
                self._remove([oldest])

    def release(self) -> None:
        with self._lock:
            self._in_flight = set()

    def oldest_unconfirmed(self) -> tuple[float, Message] | None:
        with self._lock:
            return next(iter(self._unconfirmed.values()), None)

    def settle(self, before: float) -> None:
        """What was written up to this monotonic time has been read."""
        with self._lock:
            self._overflow = 0
            self._write(self._totals())
            self._remove([message for written, message in self._unconfirmed.values() if written <= before])

    def rewind(self) -> None:
        """A link has ended, and nothing says how much of it was read: queue what is unconfirmed again."""
        with self._lock:
            self.release()
            if not self._unconfirmed and not self._overflow:
                return
            for _, message in list(self._unconfirmed.values()):
                self._put(message._replace(repeat=True))
            self._waiting = OrderedDict(sorted(self._waiting.items()))
            overflow, self._overflow = self._overflow, 0
            self.count_lost(overflow)
            self._make_room()

    def count_lost(self, count: int) -> None:
        with self._lock:
            self.lost += count
            self._unreported += count
            self._write(self._totals())
            self._note_shortfall()

    @property
    def unreported(self) -> int:
        """The losses that no warning has given yet, also those of a process that was killed."""
        return self._unreported

    def reported(self, count: int) -> None:
        with self._lock:
            self._unreported -= count
            self.count_lost(0)

    def maintain(self) -> None:
        """The slow work on the file. Call it about once a second, from one thread."""
        if (journal := self._journal) is None:
            return
        bloated = journal.size > 2 * (self._bytes + self._unconfirmed_bytes) + _SLACK_BYTES
        if (journal.error or bloated) and time.monotonic() >= self._retry_at:
            self._rewrite(journal)
        elif self._unsynced and not journal.error:
            self._unsynced = False
            if self._waiting:  # what has been delivered already is not worth a write to the card
                journal.sync()

    def close(self) -> None:
        if self._journal:
            self._retry_at = 0
            self.maintain()
            self._journal.close()

    def delete(self) -> None:
        journal, self._journal = self._journal, None
        if journal:
            journal.delete()

    def _put(self, message: Message) -> None:
        self._forget(message.sequence)
        self._waiting[message.sequence] = message
        self._bytes += len(message.body)

    def _forget(self, sequence: int) -> Message | None:
        if message := self._waiting.pop(sequence, None):
            self._bytes -= len(message.body)
        elif sequence in self._unconfirmed:
            self._unconfirmed_bytes -= len(self._unconfirmed.pop(sequence)[1].body)
        return message

    def _remove(self, messages: list[Message]) -> None:
        for message in messages:
            self._forget(message.sequence)
            self._unsaved.pop(message.sequence, None)
        self._write_list(b"done", messages)
        self._note_shortfall()

    def _make_room(self) -> None:
        """Drop the least important, and among equals the newest: how trouble began is the evidence to keep."""
        if self._bytes <= self.max_bytes:
            return
        excess = self._bytes - self.max_bytes * 0.95  # a little extra, so that the sort is rare
        dropped = []
        for message in sorted(self._waiting.values(), key=lambda m: (m.rank, m.repeat, m.sequence), reverse=True):
            if excess > 0 and message.sequence not in self._in_flight:
                dropped.append(message)
                excess -= len(message.body)
        self.count_lost(sum(message.weight() for message in dropped))
        self._remove(dropped)

    def _totals(self) -> bytes:
        return b"totals %d %d" % (self._next, self._unreported + self._overflow)

    def _write(self, record: bytes) -> None:
        if self._journal:
            self._journal.append(record)

    def _write_list(self, kind: bytes, messages: list[Message]) -> None:
        if messages:
            self._write(b" ".join([kind, *(b"%d" % message.sequence for message in messages)]))

    def _note_shortfall(self) -> None:
        """While the file is behind, leave word of what the next start would have lost."""
        if self._journal and self._journal.error:
            self._journal.note(Shortfall(self._next, self._unreported + self._overflow + sum(self._unsaved.values())))

    def _rewrite(self, journal: Journal) -> None:
        journal.rewrite(self._snapshot)
        with self._lock:
            self._retry_at = time.monotonic() + RETRY_DISK_S if journal.error else 0
            if journal.error:
                self._note_shortfall()
            else:
                self._unsaved.clear()
                journal.note(None)

    def _snapshot(self) -> Iterator[bytes]:
        yield self._totals()
        for _, message in self._unconfirmed.values():
            yield from (message.record(), b"sent %d" % message.sequence)
        yield from (message.record() for message in self._waiting.values())

    def _load(self, journal: Journal) -> None:
        records, damaged = read_journal(journal.path)
        for record in records:
            kind, *words = record.split(b" ", 3 if record.startswith(b"add") else -1)
            if kind == b"add":
                self._put(Message(int(words[0]), int(words[1]), words[2]))
                self._next = max(self._next, int(words[0]) + 1)
            elif kind == b"totals":
                self._next, self._unreported = max(self._next, int(words[0])), int(words[1])
            elif kind == b"closed":  # nothing that was sent before it is to be repeated
                self._remove([message for message in self._waiting.values() if message.repeat])
            else:
                for sequence in map(int, words):
                    self._next = max(self._next, sequence + 1)
                    if (message := self._forget(sequence)) and kind == b"sent":
                        self._put(message._replace(repeat=True))
        self._waiting = OrderedDict(sorted(self._waiting.items()))
        if shortfall := journal.shortfall:
            self._next, self._unreported = max(self._next, shortfall.next_sequence), shortfall.lost
        self._unreported += damaged
        self.lost = self._unreported
