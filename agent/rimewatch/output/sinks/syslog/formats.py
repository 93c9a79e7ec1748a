"""An event as a syslog message: the header, a body in JSON, CEF or words, and the cuts that make it fit."""

import os
import time
from collections.abc import Callable
from typing import Any

from rimewatch import __version__
from rimewatch.eve import Event, moment_of, to_json
from rimewatch.output import readable
from rimewatch.output.importance import is_news
from rimewatch.output.shorten import ever_shorter
from rimewatch.output.sinks.syslog.settings import SyslogSettings
from rimewatch.text import printable

APP = "rimewatch"
UDP_BYTES = 1400  # unfragmented on Ethernet and PPPoE, over IPv4 or IPv6
STREAM_BYTES = 8000  # within rsyslog's default limit

_FACILITIES = {"user": 1, "daemon": 3, "auth": 4, "authpriv": 10} | {f"local{n}": 16 + n for n in range(8)}
_CRITICAL, _ERROR, _WARNING, _NOTICE, _INFO = range(2, 7)
_SYSLOG_LEVELS = {1: _CRITICAL, 2: _ERROR, 3: _WARNING, 4: _NOTICE}
_CEF_LEVELS = {_CRITICAL: 9, _ERROR: 7, _WARNING: 5, _NOTICE: 3, _INFO: 1}


def level(event: Event) -> int:
    """The syslog severity. An incident is loud only when it is news."""
    if "alert" not in event:
        return _WARNING if event["event_type"] == "warning" else _INFO
    if is_news(event):
        return _SYSLOG_LEVELS[event["alert"]["severity"]]
    return _INFO


class Formatter:
    """Writes the messages of one destination, in ASCII and without line breaks."""

    def __init__(self, settings: SyslogSettings, hostname: str) -> None:
        scheme = settings.address.scheme
        self._local = scheme == "local"
        self._body = _BODIES[settings.format or ("text" if self._local else "json")]
        self._limit = settings.max_bytes or (UDP_BYTES if scheme == "udp" else STREAM_BYTES)
        self._facility = _FACILITIES[settings.facility]
        self._hostname = hostname

    def message(self, event: Event, sequence: int) -> tuple[bytes, bool]:
        """The message, and whether anything was cut from it."""
        event = {**event, "rimewatch": {**event["rimewatch"], "sequence": sequence}}
        header = self._header(event, sequence)
        for version in ever_shorter(event):
            message = (header + self._body(version)).encode("ascii", "backslashreplace")
            if len(message) <= self._limit:
                break
        return message, version is not event

    def _header(self, event: Event, sequence: int) -> str:
        priority = f"<{self._facility * 8 + level(event)}>"
        if self._local:  # journald understands only the BSD form, without a host name
            month, day, clock = time.asctime().split()[1:4]
            return f"{priority}{month} {day:>2} {clock} {APP}[{os.getpid()}]: "
        moment = moment_of(event).isoformat(timespec="microseconds").replace("+00:00", "Z")
        meta = f'[meta sequenceId="{(sequence - 1) % (2**31 - 1) + 1}"]'  # RFC 5424 wraps it there
        return f"{priority}1 {moment} {self._hostname} {APP} {os.getpid()} {event['event_type']} {meta} "


def _text(event: Event) -> str:
    ours = event["rimewatch"]
    return f"{readable.line(event)} ({event['timestamp']} seq {ours['sequence']}{', cut' * ('truncated' in ours)})"


def _cef(event: Event) -> str:
    alert, kind = event.get("alert", {}), event["event_type"]
    name = "TEST " * ("test" in event["rimewatch"]) + alert.get("signature", kind)
    header = ["Rimewatch", "Rimewatch", __version__, alert.get("signature_id", kind), name, _CEF_LEVELS[level(event)]]
    fields = (
        f"{key}={_cef_escape(value, '=')}" for key, value in _cef_fields(event).items() if value not in (None, "")
    )
    return "|".join(["CEF:0", *(_cef_escape(part, "|") for part in header), " ".join(fields)])


def _cef_fields(event: Event) -> dict[str, Any]:
    ours = event["rimewatch"]
    fields = {
        "rt": int(moment_of(event).timestamp() * 1000),
        "externalId": ours["sequence"],
        "cat": ours.get("family"),
        "proto": event.get("proto"),
        "spt": event.get("src_port"),
        "dpt": event.get("dest_port"),
        "smac": ours.get("src_mac"),
        "shost": ours.get("src_name"),
        "dhost": ours.get("dest_name"),
        "dvchost": event.get("host"),
        "deviceInboundInterface": event.get("in_iface"),
        "fname": ours.get("evidence"),
        "cnt": ours.get("flows"),
    }
    custom = {
        "cs1": ("incident", ours.get("incident")),
        "cs2": ("state", "summary" if "summary" in ours else ours.get("state")),
        "cs3": ("communityId", event.get("community_id")),
        "cs4": ("vlan", ".".join(map(str, event.get("vlan", []))) or None),
        "cs5": ("tunnel", ours.get("tunnel")),
        "cs6": ("flags", ",".join(flag for flag in ("test", "truncated", "news") if flag in ours) or None),
        "flexString1": ("sourceVendor", ours.get("src_vendor")),
        "cn1": ("sources", ours.get("sources")),
        "cn2": ("targets", ours.get("targets")),
        "cfp1": ("score", ours.get("score")),
    }
    for ours_name, v4_key, v6_key, label in ("src_ip", "src", "c6a2", "source"), ("dest_ip", "dst", "c6a3", "target"):
        if ":" in event.get(ours_name, ""):  # `src` and `dst` are IPv4 only in CEF:0
            custom[v6_key] = label, event[ours_name]
        else:
            fields[v4_key] = event.get(ours_name)
    for key, (label, value) in custom.items():
        if value is not None:
            fields |= {key: value, f"{key}Label": label}
    return fields | {"msg": ours.get("message") or "; ".join(readable.reasons(event))}


def _cef_escape(value: object, separator: str) -> str:
    plain = printable(str(value)).encode("ascii", "backslashreplace").decode()
    return plain.replace("\\", "\\\\").replace(separator, "\\" + separator)


_BODIES: dict[str, Callable[[Event], str]] = {"json": to_json, "cef": _cef, "text": _text}
