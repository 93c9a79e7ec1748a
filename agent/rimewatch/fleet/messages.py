"""Reads what comes from the broker. Anyone there can write it, so each field is checked and each text is cut short."""

import re
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rimewatch.console_settings import Url
from rimewatch.incidents.headline import overall_headline
from rimewatch.output.importance import is_news
from rimewatch.output.site_report import (
    FORMAT,
    LIST_TOPIC,
    REPORT_TOPIC,
    Count,
    IncidentId,
    IncidentList,
    ListedIncident,
    Severity,
    SiteReport,
)

STATUS_TOPIC = "status"
STATE_TOPICS = (STATUS_TOPIC, REPORT_TOPIC, LIST_TOPIC)
MAX_BYTES = 256 << 10
MAX_NAME, MAX_TEXT = 100, 300
MAX_NAMED, MAX_LISTED = 10, 200
LAST_SECOND = 32_503_680_000  # the year 3000


class Unreadable(ValueError):
    """Its text names the cause, and quotes nothing of the message."""


class Status(NamedTuple):
    online: bool


class Alert(NamedTuple):
    incident: ListedIncident
    timestamp: str
    is_news: bool


class SignOfLife(NamedTuple):
    """An event that is no alert."""


Message = Status | Alert | SignOfLife | SiteReport | IncidentList


class _Versioned(Struct):
    format: int


class _Signature(Struct):
    severity: Severity
    signature_id: int
    signature: str = ""


class _Command(Struct):
    kind: str = msgspec.field(name="class")
    outcome: str
    action: str


class _Summary(Struct):
    pass


class _Ours(Struct, omit_defaults=True):
    """Those keys under `rimewatch` that a line in a list is made from."""

    test: bool = False
    incident: IncidentId | None = None
    state: str = ""
    family: str = ""
    start: str | None = None
    headline: str | None = None
    kind: str | None = msgspec.field(default=None, name="class")
    commands: list[_Command] = []
    src_name: str | None = None
    dest_name: str | None = None
    src_mac: str | None = None
    dest_mac: str | None = None
    sources: Count = 1
    targets: Count = 1
    folded: int | None = None
    news: bool = False
    previous_severity: int | None = None
    summary: _Summary | None = None


class _Event(Struct, omit_defaults=True):
    timestamp: str
    rimewatch: _Ours
    alert: _Signature | None = None
    src_ip: str | None = None
    dest_ip: str | None = None
    proto: str = ""


def read(below: str, payload: bytes) -> Message | None:
    """`below` is the topic's level under the site's, if it has one. None for what says nothing of the site."""
    if len(payload) > MAX_BYTES:
        raise Unreadable(f"it is larger than {MAX_BYTES >> 10} kB")
    if not payload:  # somebody has cleared a retained message
        return None
    if below == STATUS_TOPIC:
        if payload not in (b"online", b"offline"):
            raise Unreadable("a status is `online` or `offline`")
        return Status(payload == b"online")
    try:
        if not below:
            return _event(msgspec.json.decode(payload, type=_Event))
        if msgspec.json.decode(payload, type=_Versioned).format > FORMAT:
            raise Unreadable("it is from a newer release, so upgrade this console")
        if below == REPORT_TOPIC:
            return _report(msgspec.json.decode(payload, type=SiteReport))
        return _listing(msgspec.json.decode(payload, type=IncidentList))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise Unreadable("it is not what a sensor sends") from None


def seconds(timestamp: str) -> float:
    try:
        return min(max(datetime.fromisoformat(timestamp).timestamp(), 0), LAST_SECOND)
    except (ValueError, OverflowError):
        raise Unreadable("it has a time that is none") from None


def _event(event: _Event) -> Message | None:
    ours = event.rimewatch
    if ours.test:  # `rimewatch check --send` works while the sensor is dead
        return None
    if not (event.alert and ours.incident):
        return Status(online=False) if ours.state == "stopped" else SignOfLife()  # as a last heartbeat says
    plain = msgspec.to_builtins(event)
    incident = ListedIncident(
        ours.incident,
        ours.start or event.timestamp,
        "summary" if ours.summary else "closed" if ours.state == "close" else "open",
        event.alert.severity,
        ours.family,
        overall_headline(plain),
        handled=False,
    )
    return Alert(_clipped(incident), _checked(event.timestamp), is_news(plain))


def _report(report: SiteReport) -> SiteReport:
    try:
        console = msgspec.convert(report.console and report.console[:MAX_TEXT], Url).rstrip("/")
    except msgspec.ValidationError:  # such as `javascript:`, which must never become a link
        console = None
    return replace(
        report,
        **{field: getattr(report, field)[:MAX_NAME] for field in ("run", "name", "version", "model")},
        timestamp=_checked(report.timestamp),
        shadow=report.shadow and report.shadow[:MAX_NAME],
        console=console,
        troubles=[each[:MAX_TEXT] for each in report.troubles[:MAX_NAMED]],
        stopped=[each[:MAX_NAME] for each in report.stopped[:MAX_NAMED]],
    )


def _listing(listing: IncidentList) -> IncidentList:
    if len(listing.incidents) > MAX_LISTED:
        raise Unreadable(f"it lists more than {MAX_LISTED} incidents")
    incidents = list(map(_clipped, listing.incidents))
    return replace(listing, timestamp=_checked(listing.timestamp), run=listing.run[:MAX_NAME], incidents=incidents)


def _clipped(incident: ListedIncident) -> ListedIncident:
    family = re.sub(r"[^\w-]", "_", incident.family[:MAX_NAME])
    return replace(incident, start=_checked(incident.start), family=family, headline=incident.headline[:MAX_TEXT])


def _checked(timestamp: str) -> str:
    seconds(timestamp := timestamp[:MAX_NAME])
    return timestamp
