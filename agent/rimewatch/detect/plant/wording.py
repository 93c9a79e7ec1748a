"""Findings about a client and a controller, in the operator's words."""

import re
from typing import Literal, TypeVar

from msgspec.structs import replace

from rimewatch.detect.plant.families import FAMILIES
from rimewatch.incidents.finding import Finding, Reason, Severity
from rimewatch.incidents.headline import COPY
from rimewatch.meter.app.ics.requests import Request
from rimewatch.meter.layout import LINK, AppEvent, halves, mac
from rimewatch.site.directory import Directory

E = TypeVar("E", bound=AppEvent)
TOKEN = re.compile(r"(?=(?:[a-z]*\d){2})(?=\d*[a-z])[a-z\d]{6,}([a-z\d]{4})", re.IGNORECASE)  # mixed, and ten or more

NO_ADDRESS = "0.0.0.0"
OUTCOMES = {True: "it accepted", False: "it refused", None: "no answer was seen"}


MODES: dict[str, Literal["run", "stop"]] = {"start": "run", "stop": "stop"}
DONE = {"stop": "stopped", "start": "started", "restart": "restarted", "reset": "reset"}
HEADLINES = {  # by class
    "program": "Program of {target} changed by {source}",
    "copy": "Program of {target} copied by {source}",
    "write": "Unexpected write to {target} by {source}",
    "read": "{source} subscribed to many topics at {target}",
    "walk": "{target} probed by {source}",
    "operate": "Many outputs of {target} operated by {source}",
}
ATTEMPTS = {  # where it was refused, or not answered
    "program": "{source} tried to change the program of {target}",
    "copy": "{source} tried to copy the program of {target}",
    "write": "{source} tried to write to {target}",
    "read": "{source} tried to subscribe to many topics at {target}",
}
REFUSED = ", which refused"


def with_addresses(devices: Directory, event: E) -> E:
    """The event of a protocol without IP, with the addresses that its two MACs are known by, if any."""
    (src_hi, src_lo), (dst_hi, dst_lo) = (
        halves(next(iter(devices.held_by(devices.by_mac(each), event.segment, event.time)), NO_ADDRESS))
        for each in (event.src_mac, event.dst_mac)
    )
    return replace(event, src_hi=src_hi, src_lo=src_lo, dst_hi=dst_hi, dst_lo=dst_lo)


def address_of(ip: str, its_mac: int) -> str:
    return ip if ip != NO_ADDRESS else mac(its_mac) or ip


def parties(devices: Directory, event: AppEvent) -> tuple[str, str]:
    """Such as "eng-pc" and "press-plc (Siemens, 10.1.0.21)"."""
    client, _ = devices.identify(event.segment, event.src_ip, event.src_mac, event.time, event.time)
    own_mac = event.dst_mac if event.proto == LINK else 0
    name, maker = devices.identify(event.segment, event.dest_ip, own_mac, event.time, event.time)
    address = address_of(event.dest_ip, own_mac)
    details = ", ".join(filter(None, (maker, name and address)))
    return client or address_of(event.src_ip, event.src_mac), (name or address) + (f" ({details})" if details else "")


def quotable(request: Request, place: str) -> str:
    """Some services want their key in an MQTT topic, so what looks like one is given by its end alone."""
    return TOKEN.sub(r"…\1", place) if request.protocol == "MQTT" else place


def action_of(request: Request) -> str:
    return (request.function.action or "write {}").format(quotable(request, request.target))


def is_copy(request: Request) -> bool:
    return request.function.action.startswith(COPY)


def headline_of(kind: str, request: Request, accepted: bool | None) -> str:
    """It leaves out the target of the action, which is text off the wire."""
    if kind != "control" and not request.function.is_setting:
        kind = "copy" if is_copy(request) else kind
        return HEADLINES[kind] if accepted or not request.key else f"{ATTEMPTS[kind]}{REFUSED * (accepted is False)}"
    action = request.function.action.format("an object")
    if request.function.is_setting:  # "take the name {}"
        action = action.removesuffix(" an object").replace(" the ", " another ")
    if accepted and action in DONE:
        return f"{{target}} {DONE[action]} by {{source}}"
    return f"{{target}} told to {action} by {{source}}{', and refused' * (accepted is False)}"


def told(devices: Directory, kind: str, request: Request, accepted: bool | None) -> Reason:
    client, controller = parties(devices, request)
    client += f", through {request.via}," if request.via else ""
    action = action_of(request)
    outcome = f", and {OUTCOMES[accepted]}" if request.key else ""
    return Reason(
        kind, action, f"{client} told {controller} to {action}{outcome} [{request.protocol} {request.function.name}]"
    )


def finding(kind: str, event: AppEvent, time: int, reasons: list[Reason], severity: Severity | None = None) -> Finding:
    """The first reason stays with the incident."""
    return Finding(
        FAMILIES[kind],
        time,
        event.stamp + time - event.time,
        event.src_ip,
        event.dest_ip,
        event.proto,
        1.0,
        reasons.copy,
        "plant",
        src_port=event.src_port,
        dest_port=event.dst_port,
        segment=event.segment,
        src_mac=mac(event.src_mac),
        dest_mac=mac(event.dst_mac) if event.proto == LINK else None,
        flows=0,
        severity=severity,
        lasting=(reasons[0],),
        kind=kind,
        headline=HEADLINES.get(kind, ""),
    )
