"""Notifications through Apprise: ntfy, mail, Telegram, webhooks and the rest. People read these, so they are few."""

import contextvars
import functools
import logging
import re
import sys
import time
from collections import deque
from typing import Any

from rimewatch.errors import InputError
from rimewatch.eve import Event
from rimewatch.output import notes
from rimewatch.output.importance import is_news
from rimewatch.output.notes import Note
from rimewatch.output.sink import Link, LowestSeverity, Sink, SinkSettings

QUIET_S, GATHER_S = 1.0, 3.0  # a message waits this long for another, and at most that long in all
SINGLES, DIGEST_S = 3, 600  # after so many incidents on one subject, the rest wait that long for a digest
MAX_CONTACTS = 64
_KINDS = {1: "failure", 2: "warning"}  # Apprise's names, which set a colour or an icon

_sending: contextvars.ContextVar["_AppriseLink | None"] = contextvars.ContextVar("sending", default=None)


class NotifySettings(SinkSettings, frozen=True, kw_only=True):
    lowest_severity: LowestSeverity = 2
    troubles: bool = True

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w{1,20}://.*", self.url):
            raise ValueError("a notification's URL opens with its service, as in ntfys://ntfy.sh/TOPIC")


class Notify(Sink):
    key = "notify"
    Settings = NotifySettings
    hears_of_itself = False
    retry_s = 1.0, 300.0  # public services lock out a client that keeps failing

    def __init__(self, settings: NotifySettings, hostname: str) -> None:
        super().__init__(settings, hostname)
        apprise = _load_apprise()
        # Left to itself, Apprise has phones and chat servers fetch its logo from its maker.
        asset = apprise.AppriseAsset(
            app_id="Rimewatch", app_desc="Rimewatch", image_url_mask="", image_url_logo="", async_mode=False
        )
        self.apprise = apprise.Apprise(asset=asset)
        if not self.apprise.add(settings.url):
            raise InputError(f"`output.notify`: Apprise does not accept the {self._scheme}:// URL; see its manual")
        self.contacted = deque(maxlen=MAX_CONTACTS)
        self._told: dict[str, tuple[int, float]] = {}  # by subject: how many incidents, and when last
        self._waiting, self._first_came, self._last_came = 0, 0.0, 0.0

    @property
    def name(self) -> str:
        return f"notify:{self._scheme}"  # in many of these URLs even the host is a token

    @property
    def _scheme(self) -> str:
        return self.settings.url.partition(":")[0].lower()

    def wants(self, event: Event) -> bool:
        ours = event["rimewatch"]
        if "alert" in event:
            return is_news(event) and ours.get("summary", {}).get("incidents") != 0 and super().wants(event)
        return event["event_type"] == "warning" and (self.settings.troubles or ours.get("kind") == "messages_lost")

    def format(self, event: Event, sequence: int) -> Note:
        return notes.note(event, self.hostname)

    def hold_s(self, messages: list[Note]) -> float:
        now = time.monotonic()
        if len(messages) != self._waiting:
            self._first_came = self._first_came if self._waiting else now
            self._waiting, self._last_came = len(messages), now
        gathered = min(self._last_came + QUIET_S, self._first_came + GATHER_S)
        told = (self._told.get(subject, (0, 0.0)) for subject in {note.subject for note in messages})
        return max(gathered, min(when + DIGEST_S if count >= SINGLES else now for count, when in told)) - now

    def connect(self, peer: None) -> Link:
        return _AppriseLink(self)

    def note_sent(self, messages: list[Note]) -> None:
        now, self._waiting = time.monotonic(), 0
        self._told = {subject: told for subject, told in self._told.items() if now - told[1] < DIGEST_S}
        for note in messages:
            self._told[note.subject] = self._told.get(note.subject, (0, 0.0))[0] + note.weight, now


class _AppriseLink(Link):
    batch = 10_000  # all that waits is one message

    def __init__(self, sink: Notify) -> None:
        self.sink = sink
        self.complaints: list[str] = []

    def deliver(self, messages: list[Note]) -> None:
        if not messages:
            return
        title, body = notes.message(messages, self.sink.hostname)
        kind = _KINDS.get(min(note.severity for note in messages), "info")
        _sending.set(self)
        if not self.sink.apprise.notify(title=title, body=body, notify_type=kind, body_format="text"):
            raise OSError(_cause(" ".join(self.complaints)))
        self.complaints.clear()
        self.sink.note_sent(messages)


def _cause(complaints: str) -> str:
    """Apprise's own words quote topics and tokens, so only the kind of failure is passed on."""
    if status := re.search(r"error=(\d{3})\b", complaints):
        return f"the service answered with HTTP status {status[1]}"
    if re.search(r"(?i)connection|socket", complaints):
        return "the service cannot be reached, or refused the connection or the login"
    return "the service did not take the message"


class _Complaints(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if link := _sending.get():
            link.complaints.append(record.getMessage())


def _note_contact(event: str, arguments: tuple[Any, ...]) -> None:
    """Only Apprise knows which hosts a URL stands for, so its connections are observed, to keep them from alerting."""
    if event == "socket.connect" and (link := _sending.get()) and isinstance(arguments[1], tuple):
        contacted, endpoint = link.sink.contacted, arguments[1][:2]
        if endpoint not in contacted:
            contacted.append(endpoint)


@functools.cache
def _load_apprise() -> Any:
    try:
        import apprise
    except ImportError:
        raise InputError(
            "`output.notify` needs Apprise: run `pip install apprise` in Rimewatch's environment"
        ) from None
    for name in ("apprise", "urllib3"):  # both write whole URLs into their logs
        logging.getLogger(name).propagate = False
        logging.getLogger(name).addHandler(_Complaints(logging.WARNING))
    sys.addaudithook(_note_contact)
    return apprise
