"""Apprise's services: one for each recipient, with a priority, a size limit, and a failure that shows no secret."""

import contextvars
import copy
import functools
import logging
import re
import sys
from collections import deque
from typing import Any
from urllib.parse import parse_qs

from rimewatch.errors import InputError
from rimewatch.output import notes
from rimewatch.output.notes import Note

# Apprise's plugins keep their recipients in lists of these names.
RECIPIENTS = ("targets", "topics", "channels", "rooms", "users", "groups", "devices", "phone", "notify_contacts")
KINDS = {1: "failure", 2: "warning"}  # Apprise's names, which set a colour or an icon
# By severity, in the words of ntfy and of the others. Pushover's `emergency` would ring until it is answered.
PRIORITIES = (("max", "high", "default", "low"), ("high", "normal", "moderate", "low"))
TOO_MANY_REQUESTS = 429

_sending: contextvars.ContextVar["Service | None"] = contextvars.ContextVar("sending", default=None)


class Refused(OSError):
    """The service answered, and may have objected to this one message."""


class Service:
    """`contacted` is given each address and port that it connects to."""

    def __init__(self, plugin: Any, url: str, contacted: deque[tuple[str, int]]) -> None:
        self.contacted = contacted
        self.complaints: list[str] = []
        self._plugin, self._options = plugin, parse_qs(url.lower().partition("?")[2])
        self._apprise = _load_apprise().Apprise([plugin])
        if "overflow" not in self._options:  # converting to the service's markup may lengthen what was made to fit
            plugin.overflow_mode = _load_apprise().OverflowMode.TRUNCATE

    def send(self, note: Note) -> None:
        """Raises OSError unless it was taken."""
        plugin, title = self._plugin, note.title
        self._set_priority(note.severity)
        if hasattr(plugin, "click") and "click" not in self._options:
            plugin.click = note.link
        shares_room = plugin.title_maxlen <= 0 or getattr(plugin, "overflow_amalgamate_title", False)
        room = max(plugin.body_maxlen - (len(title.encode()) + 2) * shares_room, 1)
        body = notes.body(note, sys.maxsize if "overflow" in self._options else room)
        self.complaints.clear()
        _sending.set(self)
        kind = KINDS.get(note.severity, "info")
        if not self._apprise.notify(title=title, body=body or ".", notify_type=kind, body_format="text"):
            raise self._failure(" ".join(self.complaints))

    def _set_priority(self, severity: int) -> None:
        values = self._plugin.template_args.get("priority", {}).get("values", ())
        by_name = {name: key for key, name in values.items()} if isinstance(values, dict) else {v: v for v in values}
        names = next((names for names in PRIORITIES if by_name.keys() >= set(names)), None)
        if names and "priority" not in self._options and hasattr(self._plugin, "priority"):
            self._plugin.priority = by_name[names[severity - 1]]

    def _failure(self, complaints: str) -> OSError:
        """Apprise's own words quote topics and tokens, so only the kind of failure is passed on."""
        if status := re.search(r"error=(\d{3})\d{0,2}\b", complaints):  # ntfy adds two digits of its own
            kind = OSError if int(status[1]) == TOO_MANY_REQUESTS else Refused
            return kind(f"the service answered with HTTP status {status[1]}")
        if re.search(r"(?i)connection|socket", complaints):
            kind = Refused if hasattr(self._plugin, "smtp_host") else OSError  # for mail, Apprise words both alike
            return kind("the service cannot be reached, or refused the connection or the login")
        return Refused("the service did not take the message")


def plugins_of(url: str) -> dict[str, Any]:
    """One plugin for each recipient of a URL, so that one who refuses neither holds up another nor repeats for them.

    Each key tells a recipient from the others, and is empty if there is only one.
    """
    apprise = _load_apprise()
    # Left to itself, Apprise has phones and chat servers fetch its logo from its maker.
    asset = apprise.AppriseAsset(
        app_id="Rimewatch", app_desc="Rimewatch", image_url_mask="", image_url_logo="", async_mode=False
    )
    listed = apprise.Apprise(asset=asset)
    if not listed.add(url):
        scheme = url.partition(":")[0].lower()
        raise InputError(f"`output.notify`: Apprise does not accept the {scheme}:// URL; see its manual")
    found = {f"{place} {key}": each for place, whole in enumerate(listed) for key, each in _split(whole).items()}
    return found if len(found) > 1 else {"": listed[0]}


def _split(plugin: Any) -> dict[str, Any]:
    lists = {name: value for name in RECIPIENTS if isinstance(value := vars(plugin).get(name), list)}
    if len(plugin) < 2 or sum(map(len, lists.values())) < 2:
        return {"": plugin}
    parts = {}
    for name, recipients in lists.items():
        for recipient in recipients:
            part = parts[repr(recipient)] = copy.copy(plugin)
            vars(part).update({other: [] for other in lists} | {name: [recipient]})
    return parts


class _Complaints(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if service := _sending.get():
            service.complaints.append(record.getMessage())


def _note_contact(event: str, arguments: tuple[Any, ...]) -> None:
    """Only Apprise knows which hosts a URL stands for, so its connections are observed, to keep them from alerting."""
    if event == "socket.connect" and (service := _sending.get()) and isinstance(arguments[1], tuple):
        contacted, endpoint = service.contacted, arguments[1][:2]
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
