"""For each incident: what to do about it, and how to find its packets. The detectors declare both."""

import math
from collections.abc import Iterator

from rimewatch.detect.detector import Advice
from rimewatch.detect.registry import advice_for, advice_steps
from rimewatch.views.alert import Alert

MARGIN_S = 60  # an attack begins before its first evidence, and a minute's total is known only at its end


def advice_of(alert: Alert) -> Advice:
    return advice_for(alert.rimewatch.family, alert.alert.signature_id)


def steps(alert: Alert) -> list[str]:
    return advice_steps(alert.as_event())


def steps_without_sensor(alert: Alert) -> list[str]:
    """For a capture, whose incidents no command knows."""
    return [step for step in steps(alert) if "`sudo rimewatch" not in step]


def wireshark_filter(alert: Alert) -> str:
    advice = advice_of(alert)
    terms = [f"({advice.protocols})" if " " in advice.protocols else advice.protocols, *_who(alert, advice)]
    terms += [f"vlan.id == {tag}" for tag in alert.vlan]
    terms += [f"frame.time_epoch >= {math.floor(alert.start) - MARGIN_S}"]
    if alert.rimewatch.state == "close" and not advice.goes_on:
        terms += [f"frame.time_epoch <= {math.ceil(alert.end) + MARGIN_S}"]
    return " && ".join(filter(None, terms))


def _who(alert: Alert, advice: Advice) -> Iterator[str]:
    details = alert.rimewatch
    field = "ipv6.addr" if ":" in alert.src_ip else "ip.addr"
    source, target = f"{field} == {alert.src_ip}", f"{field} == {alert.dest_ip}"
    if advice.packets == "mac" or alert.proto == "Ethernet":
        if details.src_mac:
            field = "eth.addr" if alert.proto == "Ethernet" else "eth.src"
            yield f"({field} == {details.src_mac} || arp.src.hw_mac == {details.src_mac})"
    elif advice.packets == "source" or alert.proto == "ARP":
        yield source if ":" in alert.src_ip else f"({source} || arp.src.proto_ipv4 == {alert.src_ip})"
    elif advice.packets == "target":
        yield target
    else:
        if details.sources <= 1:
            yield source
        if details.targets <= 1 or details.sources > 1:
            yield target
        if advice.packets == "service" and alert.proto in ("TCP", "UDP") and alert.dest_port is not None:
            yield f"{alert.proto.lower()}.port == {alert.dest_port}"
