"""What was lately learned from each contact, and how to undo it."""

from collections.abc import Callable
from typing import Any

from rimewatch.detect.baseline.contacts import Contact

MOST = 1024


class Journal:
    def __init__(self) -> None:
        self._entries: dict[int, tuple[Contact, Callable[..., object], tuple[Any, ...]]] = {}  # by serial
        self._by_source: dict[str, list[int]] = {}
        self._oldest = self._next = 0

    def add(self, contact: Contact, undo: Callable[..., object], *arguments: Any) -> None:
        self._entries[self._next] = contact, undo, arguments
        self._by_source.setdefault(contact.src, []).append(self._next)
        self._next += 1
        while len(self._entries) > MOST:
            if self._oldest in self._entries:
                self._take(self._oldest)
            self._oldest += 1

    def undo(self, source: str, is_meant: Callable[[Contact], object]) -> list[Contact]:
        """Of one source, or with "" of all; the latest first."""
        undone = []
        for serial in list(self._by_source.get(source, ()) if source else self._entries)[::-1]:
            if is_meant(self._entries[serial][0]):
                contact, undo, arguments = self._take(serial)
                undo(*arguments)
                undone.append(contact)
        return undone

    def _take(self, serial: int) -> tuple[Contact, Callable[..., object], tuple[Any, ...]]:
        entry = self._entries.pop(serial)
        own = self._by_source[source := entry[0].src]
        own.remove(serial)
        if not own:
            del self._by_source[source]
        return entry
