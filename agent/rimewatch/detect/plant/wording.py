"""Findings about a client and a controller, in the operator's words."""

from rimewatch.detect.plant.families import FAMILIES
from rimewatch.incidents.finding import Finding, Reason, Severity
from rimewatch.meter.app.ics.requests import Request
from rimewatch.meter.layout import AppEvent, mac
from rimewatch.site.directory import Directory

OUTCOMES = {True: "it accepted", False: "it refused", None: "no answer was seen"}


def parties(devices: Directory, event: AppEvent) -> tuple[str, str]:
    """Such as "eng-pc" and "press-plc (Siemens, 10.1.0.21)"."""
    client, _ = devices.identify(event.segment, event.src_ip, event.src_mac, event.time, event.time)
    name, maker = devices.identify(event.segment, event.dest_ip, 0, event.time, event.time)
    details = ", ".join(filter(None, (maker, name and event.dest_ip)))
    return client or event.src_ip, (name or event.dest_ip) + (f" ({details})" if details else "")


def told(devices: Directory, kind: str, request: Request, accepted: bool | None) -> Reason:
    client, controller = parties(devices, request)
    action = (request.function.action or "write {}").format(request.target)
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
        flows=0,
        severity=severity,
        lasting=(reasons[0],),
        kind=kind,
    )
