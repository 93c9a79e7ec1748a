"""Suricata's EVE conventions: timestamps, Community IDs and one JSON object a line."""

import base64
import hashlib
import json
import socket
import struct
import time
from datetime import datetime, timedelta
from typing import Any

Event = dict[str, Any]  # a Suricata EVE object; docs/reference/alerts.md lists the fields

_EPOCH = datetime(1970, 1, 1)
_LAST_STAMP = 253_402_300_799_999_999  # the end of the year 9999; a damaged capture can claim any time

_WITH_PORTS = {6, 17, 132}  # TCP, UDP and SCTP
_ICMP_PAIRS = {  # the types that ask and answer each other, for ICMP and ICMPv6
    1: [(8, 0), (13, 14), (15, 16), (10, 9), (17, 18)],
    58: [(128, 129), (133, 134), (135, 136), (130, 131), (139, 140), (144, 145)],
}
_COUNTERPART = {proto: dict(pairs) | {b: a for a, b in pairs} for proto, pairs in _ICMP_PAIRS.items()}


def timestamp(stamp_us: int) -> str:
    """Microseconds since 1970, written as Suricata does, in UTC."""
    moment = _EPOCH + timedelta(microseconds=min(max(int(stamp_us), 0), _LAST_STAMP))
    return moment.isoformat(timespec="microseconds") + "+0000"


def now() -> str:
    return timestamp(time.time_ns() // 1000)


def moment_of(event: Event) -> datetime:
    return datetime.fromisoformat(event["timestamp"])


def community_id(src_ip: str, dest_ip: str, proto: int, src_port: int = 0, dest_port: int = 0) -> str:
    """Community ID version 1 with seed 0. For ICMP, the ports are the type and the code."""
    one_way = False
    if proto in _COUNTERPART:
        one_way = src_port not in _COUNTERPART[proto]
        dest_port = _COUNTERPART[proto].get(src_port, dest_port)
    ends = [(_packed(src_ip), src_port), (_packed(dest_ip), dest_port)]
    (first, first_port), (second, second_port) = ends if one_way else sorted(ends)
    key = b"\0\0" + first + second + bytes([proto, 0])
    if proto in _WITH_PORTS or proto in _COUNTERPART:
        key += struct.pack("!HH", first_port, second_port)
    return "1:" + base64.b64encode(hashlib.sha1(key, usedforsecurity=False).digest()).decode()


def _packed(address: str) -> bytes:
    return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)


def to_json(event: Event) -> str:
    """One line of ASCII. JSON has no NaN or infinity, so those become null."""
    try:
        return _encode(event)
    except ValueError:
        return to_json(json.loads(json.dumps(event, default=_plain), parse_constant=lambda _: None))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)  # numpy's numbers, paths and addresses


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False, default=_plain).encode


def notice(event_type: str, message: str, **details: Any) -> Event:
    """An event that is not an alert: `stats`, `heartbeat` or `warning`."""
    return {"timestamp": now(), "event_type": event_type, "rimewatch": {"message": message, **details}}
