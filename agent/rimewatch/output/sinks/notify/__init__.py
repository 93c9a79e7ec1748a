"""Notifications through Apprise: ntfy, mail, Telegram, webhooks and the rest. People read these, so they are few."""

import re
import time
from collections import deque
from typing import Any

from rimewatch.eve import Event
from rimewatch.output import notes
from rimewatch.output.importance import is_news
from rimewatch.output.notes import COMMAND, Note
from rimewatch.output.sink import Link, LowestSeverity, Sink, SinkSettings
from rimewatch.output.sinks.notify.services import Refused, Service, plugins_of

QUIET_S, GATHER_S = 1.0, 3.0  # a message waits this long for another, and at most that long in all
SINGLES, DIGEST_S = 3, 600  # after so many incidents on one subject, the rest wait that long for a digest
# Commands to controllers wait for nothing. They go one by one, in order, unless many wait or have gone lately.
COMMAND_SINGLES, COMMAND_DIGEST_S, IN_A_ROW = 20, 60, 5
MAX_CONTACTS = 64
ALWAYS = ("messages_lost", "maintenance", *notes.FLEET_TITLES)  # warnings that are about incidents, or other sites


class NotifySettings(SinkSettings, frozen=True, kw_only=True):
    lowest_severity: LowestSeverity = 2
    troubles: bool = True
    digest: bool = True

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w{1,20}://.*", self.url):
            raise ValueError("a notification's URL opens with its service, as in ntfys://ntfy.sh/TOPIC")


class Notify(Sink):
    key = "notify"
    Settings = NotifySettings
    hears_of_itself = False
    retry_s = 1.0, 300.0  # public services lock out a client that keeps failing

    def __init__(self, settings: NotifySettings, hostname: str, recipient: tuple[str, Any] | None = None) -> None:
        super().__init__(settings, hostname)
        self._plugins = dict([recipient]) if recipient else plugins_of(settings.url)
        self._recipient, plugin = next(iter(self._plugins.items()))
        self.contacted = deque(maxlen=MAX_CONTACTS)
        self._service = Service(plugin, settings.url, self.contacted)
        self._refusals = 0  # in a row
        self._told: dict[str, tuple[int, float]] = {}  # by subject: how many incidents, and when last
        self._waiting, self._first_came, self._last_came = 0, 0.0, 0.0

    def parts(self) -> list[Sink]:
        return [Notify(self.settings, self.hostname, recipient) for recipient in self._plugins.items()]

    @property
    def name(self) -> str:
        return f"notify:{self.settings.url.partition(':')[0].lower()}"  # in many of these URLs even the host is a token

    @property
    def identity(self) -> str:
        return self.settings.identity + self._recipient

    def wants(self, event: Event) -> bool:
        ours = event["rimewatch"]
        if "alert" in event:
            return is_news(event) and ours.get("summary", {}).get("incidents") != 0 and super().wants(event)
        if event["event_type"] == "digest":
            return self.settings.digest
        return event["event_type"] == "warning" and (self.settings.troubles or ours.get("kind") in ALWAYS)

    def format(self, event: Event, sequence: int) -> Note:
        return notes.note(event, self.origin)

    def hold_s(self, messages: list[Note]) -> float:
        now = time.monotonic()
        if len(messages) != self._waiting:
            self._first_came = self._first_came if self._waiting else now
            self._waiting, self._last_came = len(messages), now
        gathered = min(self._last_came + QUIET_S, self._first_came + GATHER_S)
        due = {subject: self._allowed_at(subject) for subject in {note.subject for note in messages}}
        return min(at if subject == COMMAND else max(at, gathered) for subject, at in due.items()) - now

    def portion(self, messages: list[Note]) -> int:
        in_turn = len(messages) <= IN_A_ROW and all(note.subject == COMMAND for note in messages)
        return 1 if in_turn and not self._allowed_at(COMMAND) else len(messages)

    def connect(self, peer: None) -> Link:
        return _AppriseLink(self)

    def send(self, messages: list[Note]) -> None:
        """What is refused twice in a row is tried with less in it, so that one message cannot block the later ones."""
        self._service.contacted = self.contacted
        try:
            self._service.send(notes.merged(messages))
        except Refused:
            self._refusals += 1
            if self._refusals < 2:
                raise
            self._service.send(notes.stand_in(messages, self.origin, with_titles=self._refusals % 2 == 0))
            self.truncated += len(messages)
        now, self._waiting, self._refusals = time.monotonic(), 0, 0
        self._told = {subject: told for subject, told in self._told.items() if now - told[1] < DIGEST_S}
        for note in messages:
            self._told[note.subject] = self._told.get(note.subject, (0, 0.0))[0] + note.weight, now

    def _allowed_at(self, subject: str) -> float:
        """When the next message on a subject may go, or 0 if at once."""
        singles, pause_s = (COMMAND_SINGLES, COMMAND_DIGEST_S) if subject == COMMAND else (SINGLES, DIGEST_S)
        count, latest = self._told.get(subject, (0, 0.0))
        return latest + pause_s if count >= singles and time.monotonic() - latest < DIGEST_S else 0


class _AppriseLink(Link):
    batch = 10_000  # all that waits is one message

    def __init__(self, sink: Notify) -> None:
        self._sink = sink

    def deliver(self, messages: list[Note]) -> None:
        if messages:
            self._sink.send(messages)
